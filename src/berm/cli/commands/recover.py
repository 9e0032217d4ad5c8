"""Settles a create that a crash left in doubt: adopts its object by ID, or declares it absent. Alone, lists them."""

from berm.cli.call import Call
from berm.cli.flags import Flag, usage_error
from berm.cli.shared_flags import INPUT, WRITING_STATE
from berm.model.address_parsing import parse_address

OPERANDS = "[ADDRESS] [ID]"
FLAGS = (Flag("-absent", "Declare that the object was never made."), INPUT, *WRITING_STATE)


def run(call: Call) -> int:
    operands, absent = call.operands, call.flags["absent"]
    if not operands and not absent:
        doubts = call.workspace().doubts()
        call.view.diagnostics(doubts)
        if not doubts:
            call.view.success("Nothing is in doubt.")
        return 0
    if len(operands) != (1 if absent else 2):
        raise usage_error("Invalid arguments", "Give an address and the ID of its object, or -absent and an address.")
    address = parse_address(operands[0])
    call.workspace().recover(address, None if absent else operands[1])
    call.view.success(f"{address} will be created by the next apply." if absent else f"{address} is now tracked.")
    return 0
