"""Marks an object as damaged, so that the next apply replaces it. "berm apply -replace" does that in one step."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import WRITING_STATE
from berm.diagnostics import warning
from berm.model.address_parsing import parse_address

OPERANDS = "ADDRESS"
FLAGS = (Flag("-allow-missing", "Succeed even if the state has no such object."), *WRITING_STATE)


def run(call: Call, tainted: bool = True) -> int:
    address = parse_address(call.operands[0])
    if call.workspace().editor.taint(address, tainted=tainted, allow_missing=call.flags["allow-missing"]):
        outcome = "marked as tainted" if tainted else "successfully untainted"
        call.terminal.line(f"Resource instance {address} has been {outcome}.")
    else:
        call.view.diagnostics([warning("No such resource instance", f"The state has no {address}.")])
    return 0
