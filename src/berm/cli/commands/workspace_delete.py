"""Deletes a workspace's state, journal and history. No real object is deleted."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import LOCKING, VARIABLES

OPERANDS = "NAME"
FLAGS = (Flag("-force", "Delete it even if it tracks objects, which nothing tracks afterwards."), *LOCKING, *VARIABLES)


def run(call: Call) -> int:
    call.workspace().names.delete(call.operands[0], force=call.flags["force"])
    call.terminal.success(f'Deleted workspace "{call.operands[0]}"!')
    return 0
