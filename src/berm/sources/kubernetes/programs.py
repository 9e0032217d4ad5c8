"""Runs the makers' own `helm` and `kustomize`."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import SourceFile, Span, error
from berm.model.host import Host
from berm.sources.programs import finished


def run_program(host: Host, arguments: Sequence[str], span: Span, given: bytes = b"") -> SourceFile:
    """What it prints, in the root module's directory. Values go in `given`, where no other process can see them."""
    name = arguments[0]
    done = finished(host, arguments, span, given)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        said = "\n".join(
            line for line in lines if line and not line.startswith(("level=", "# Warning", "walk.go:", "Use --debug"))
        )
        raise error(f"{name} failed", said.removeprefix("Error: ")[:4000], span)
    return SourceFile.decode(f"the output of {name}", done.stdout)
