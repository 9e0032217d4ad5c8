"""Shows the attributes of one object in the state."""

from berm.cli.call import Call
from berm.cli.shared_flags import READING_STATE, SHOW_SENSITIVE
from berm.model.address_parsing import parse_address
from berm.model.state import State
from berm.report.state_views import render_object
from berm.workspace import surgery

OPERANDS = "ADDRESS"
FLAGS = (SHOW_SENSITIVE, *READING_STATE)


def run(call: Call) -> int:
    address = parse_address(call.operands[0])
    workspace = call.workspace()
    state = surgery.existing(workspace.state())
    stored = state.objects.get(address)
    if stored is None:
        raise surgery.absent(state, address)
    schemas = workspace.schemas(State(objects={address: stored}))
    call.terminal.write(render_object(address, stored, schemas, call.terminal.color, call.flags["show-sensitive"]))
    return 0
