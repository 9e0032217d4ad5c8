"""Finds a provisioner by the name in its block."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from berm.model.provisioners import Provisioner
from berm.providers.provisioners.file import File
from berm.providers.provisioners.local_exec import LocalExec
from berm.providers.provisioners.remote_exec import RemoteExec

_KINDS: dict[str, Callable[[str, Mapping[str, str]], Provisioner]] = {
    "file": File,
    "local-exec": LocalExec,
    "remote-exec": RemoteExec,
}


def find(
    name: str, directory: str | os.PathLike[str] = ".", environment: Mapping[str, str] = os.environ
) -> Provisioner | None:
    """Relative local paths start at `directory`. Commands inherit `environment`, which also names the SSH agent."""
    kind = _KINDS.get(name)
    return kind(os.path.abspath(directory), environment) if kind else None
