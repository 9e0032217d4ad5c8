"""Runs the makers' own `helm` and `kustomize`."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence

from berm.diagnostics import SourceFile, Span, error
from berm.model.host import Host

_SECONDS = 600


def run_program(host: Host, arguments: Sequence[str], span: Span, given: bytes = b"") -> SourceFile:
    """What it prints, in the root module's directory. Values go in `given`, where no other process can see them."""
    name = arguments[0]
    try:
        done = subprocess.run(
            arguments, cwd=host.root, env=host.environment, input=given, capture_output=True, timeout=_SECONDS
        )
    except FileNotFoundError:
        raise error(f"{name} is not installed", f'This source needs the program "{name}" on the PATH.', span) from None
    except (OSError, ValueError, subprocess.TimeoutExpired) as cause:
        reason = f"it took over {_SECONDS} seconds" if isinstance(cause, subprocess.TimeoutExpired) else cause
        raise error(f"{name} failed", f"It could not be run: {reason}.", span) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        said = "\n".join(
            line for line in lines if line and not line.startswith(("level=", "# Warning", "walk.go:", "Use --debug"))
        )
        raise error(f"{name} failed", said.removeprefix("Error: ")[:4000], span)
    return SourceFile.decode(f"the output of {name}", done.stdout)
