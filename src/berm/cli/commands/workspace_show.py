"""Shows the name of the selected workspace."""

from berm.cli.call import Call
from berm.cli.shared_flags import VARIABLES

OPERANDS = ""
FLAGS = VARIABLES


def run(call: Call) -> int:
    call.terminal.line(call.workspace().names.selected)
    return 0
