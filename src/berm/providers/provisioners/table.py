"""Finds a provisioner by the name in its block, importing only that one."""

from __future__ import annotations

import os
from collections.abc import Mapping

from berm.model.provisioners import Provisioner


def find(
    name: str, directory: str | os.PathLike[str] = ".", environment: Mapping[str, str] = os.environ
) -> Provisioner | None:
    """Relative local paths start at `directory`. Local commands inherit `environment`, which also names the SSH agent."""
    if name == "local-exec":
        from berm.providers.provisioners.local_exec import LocalExec

        return LocalExec(os.path.abspath(directory), environment)
    return None
