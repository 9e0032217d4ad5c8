"""Prints what the directory's stack, manifests, charts or templates render to. It needs no state."""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag, usage_error
from berm.cli.shared_flags import VARIABLES
from berm.install.files import explaining, write_atomically

OPERANDS = "[PROVIDER...]"
FLAGS = (
    Flag("-out=FILE", "Write it to this file."),
    Flag("-bindings", "Write the Python classes of the providers named, as SOURCE[@CONSTRAINT], or of those in use."),
    *VARIABLES,
)


def run(call: Call) -> int:
    workspace = call.workspace()
    if call.flags["bindings"]:
        from berm.workspace.bindings import write_bindings

        call.view.success(f"berm_providers now has {', '.join(write_bindings(workspace, call.operands))}.")
        return 0
    if call.operands:
        raise usage_error("Too many arguments", "Providers are named only with -bindings.")
    text = workspace.synth()
    if out := call.flags["out"]:
        with explaining(f"Failed to write {out}"):
            write_atomically(Path(out), text.encode())
    else:
        call.terminal.write(text)
    call.view.diagnostics(workspace.directory.take_warnings())
    return 0
