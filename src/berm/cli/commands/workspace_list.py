"""Lists the backend's workspaces, with a star before the selected one."""

from berm.cli.call import Call
from berm.cli.shared_flags import VARIABLES

OPERANDS = ""
FLAGS = VARIABLES


def run(call: Call) -> int:
    names = call.workspace().names
    call.terminal.line("".join(f"{'*' if name == names.selected else ' '} {name}\n" for name in names.list()))
    return 0
