"""Encrypts the state of every workspace, with its backups and history. If no key is configured, makes one."""

from berm.cli.call import Call
from berm.cli.shared_flags import LOCK_TIMEOUT, VARIABLES

OPERANDS = ""
FLAGS = (LOCK_TIMEOUT, *VARIABLES)


def run(call: Call) -> int:
    key_text = call.workspace().editor.encrypt()
    call.terminal.success("The state is encrypted.")
    if key_text:
        call.terminal.line(f"\nBack up this key now. Without it the state cannot be read.\n\n{key_text.rstrip()}")
    return 0
