"""Releases the state's lock. Use it only when the holder is certainly gone; the error about the lock gives its id."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import VARIABLES

OPERANDS = "LOCK_ID"
FLAGS = (Flag("-force", "Do not ask for approval."), *VARIABLES)


def run(call: Call) -> int:
    risk = "If its holder is still running, two runs can then change the state at once."
    if not call.flags["force"] and not call.confirm("Do you really want to force-unlock?", risk, "-force"):
        call.terminal.line("force-unlock cancelled.")
        return 1
    call.workspace().editor.force_unlock(call.operands[0])
    call.terminal.success("The state has been successfully unlocked!")
    return 0
