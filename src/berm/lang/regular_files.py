"""Opens a file that a configuration leads to. A pipe or a device in its place would make the run wait or never end."""

from __future__ import annotations

import errno
import os
import stat
from io import BufferedReader


def open_regular(path: str | os.PathLike[str]) -> BufferedReader:
    """Raises `OSError`. The null device passes, since modules name it to mean an empty file."""
    found = os.stat(path)
    if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode) or os.path.samestat(found, os.stat(os.devnull))):
        raise OSError(errno.EINVAL, "It is a pipe or a device, not a regular file", os.fspath(path))
    return open(path, "rb")
