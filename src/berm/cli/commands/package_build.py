"""Verifies a package and packs it as NAME-APPVERSION_VERSION.tgz. The same files always give the same archive."""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.runbook.packaging import build

OPERANDS = "[DIR]"
FLAGS = (Flag("-out=DIR", "Write the archive in this folder, and not in the current one.", default="."),)


def run(call: Call) -> int:
    path, digest = build(Path(*call.operands), Path(call.flags["out"]))
    call.view.say(f"{digest}  {path}")
    return 0
