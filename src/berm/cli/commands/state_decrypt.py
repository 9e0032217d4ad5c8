"""Stores the state of every workspace in plaintext again, so that Terraform can read it."""

from berm.cli.call import Call
from berm.cli.shared_flags import LOCK_TIMEOUT, VARIABLES

OPERANDS = ""
FLAGS = (LOCK_TIMEOUT, *VARIABLES)


def run(call: Call) -> int:
    call.view.diagnostics(call.workspace().editor.decrypt())
    call.terminal.success("The state is in plaintext.")
    return 0
