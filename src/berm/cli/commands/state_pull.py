"""Prints the state, in plaintext and with its secrets, from whichever backend holds it."""

from berm.cli.call import Call
from berm.cli.shared_flags import VARIABLES

OPERANDS = ""
FLAGS = VARIABLES


def run(call: Call) -> int:
    call.terminal.write(call.workspace().editor.pull())
    return 0
