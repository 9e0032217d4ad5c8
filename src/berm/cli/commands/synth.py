"""Prints what the directory's manifests, charts and templates render to, with secrets masked. It needs no state."""

from berm.cli.call import Call
from berm.cli.shared_flags import VARIABLES

OPERANDS = ""
FLAGS = VARIABLES


def run(call: Call) -> int:
    workspace = call.workspace()
    call.terminal.write(workspace.synth())
    call.view.diagnostics(workspace.directory.take_warnings())
    return 0
