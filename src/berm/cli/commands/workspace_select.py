"""Selects the workspace that later commands in this directory use."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import VARIABLES

OPERANDS = "NAME"
FLAGS = (Flag("-or-create", "Create it if it does not exist."), *VARIABLES)


def run(call: Call) -> int:
    name, names = call.operands[0], call.workspace().names
    if call.flags["or-create"] and name not in names.list():
        names.create(name)
        call.terminal.success(f'Created and switched to workspace "{name}"!')
    else:
        names.select(name)
        call.terminal.success(f'Switched to workspace "{name}".')
    return 0
