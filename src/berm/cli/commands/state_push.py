"""Replaces the state with a file, or with the standard input if FILE is "-". It must continue the stored state."""

import sys
from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import LOCKING, VARIABLES
from berm.workspace.named_files import read_named

OPERANDS = "FILE"
FLAGS = (Flag("-force", "Also push a state that is older or of another lineage."), *LOCKING, *VARIABLES)


def run(call: Call) -> int:
    name = call.operands[0]
    data = sys.stdin.buffer.read() if name == "-" else read_named(Path(), name)
    call.workspace().editor.push(data, force=call.flags["force"], name="The standard input" if name == "-" else name)
    return 0
