"""Creates a workspace, which has a state of its own, and selects it."""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import LOCKING, VARIABLES
from berm.workspace.named_files import read_named

OPERANDS = "NAME"
FLAGS = (Flag("-state=FILE", "Start it with a copy of this state file."), *LOCKING, *VARIABLES)


def run(call: Call) -> int:
    name, state_file = call.operands[0], call.flags["state"]
    call.workspace(state_path="").names.create(name, read_named(Path(), state_file) if state_file else None)
    call.terminal.success(f'Created and switched to workspace "{name}"!')
    return 0
