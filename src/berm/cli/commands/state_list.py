"""Lists the objects in the state, or only those of the given resources and modules."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import READING_STATE
from berm.model.address_parsing import parse_target
from berm.workspace import surgery

OPERANDS = "[ADDRESS...]"
FLAGS = (Flag("-id=ID", 'List only the objects with this "id" attribute.'), *READING_STATE)


def run(call: Call) -> int:
    targets = [parse_target(text) for text in call.operands]
    state = surgery.existing(call.workspace().state())
    addresses = surgery.matching(state, targets)
    if wanted := call.flags["id"]:
        addresses = [address for address in addresses if surgery.id_of(state.objects[address]) == wanted]
    call.terminal.write("".join(dict.fromkeys([f"{address.instance}\n" for address in addresses])))
    return 0
