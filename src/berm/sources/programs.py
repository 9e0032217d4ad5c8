"""Starts the program of a format's makers, such as `helm` or `bicep`."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence

from berm.diagnostics import Span, error
from berm.model.host import Host

_SECONDS = 600


def finished(
    host: Host, arguments: Sequence[str], span: Span | None, given: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Runs it in the root module's directory. Its exit status is for the caller to judge."""
    name = arguments[0]
    try:
        return subprocess.run(
            arguments, cwd=host.root, env=host.environment, input=given, capture_output=True, timeout=_SECONDS
        )
    except FileNotFoundError:
        raise error(f"{name} is not installed", f'This source needs the program "{name}" on the PATH.', span) from None
    except (OSError, ValueError, subprocess.TimeoutExpired) as cause:
        reason = f"it took over {_SECONDS} seconds" if isinstance(cause, subprocess.TimeoutExpired) else cause
        raise error(f"{name} failed", f"It could not be run: {reason}.", span) from None
