"""Files that the user named: one to read has to exist, and one to create must not."""

from __future__ import annotations

import os
from pathlib import Path

from berm.diagnostics import error
from berm.store.files import reporting

MAX_BYTES = 1 << 30
_PIECE = 1 << 24


def read_named(root: Path, name: str) -> bytes:
    path = root / name
    if path.is_dir():
        raise error("Failed to read file", f'{name} is a directory. To work in it, use "berm -chdir={name}".')
    if not os.path.exists(path):
        raise error("Failed to read file", f"{name} does not exist.")
    with reporting("read", path), open(path, "rb") as file:
        size, pieces = os.fstat(file.fileno()).st_size, []
        # A pipe or a device has no size until it has been read.
        while size <= MAX_BYTES and (piece := file.read(_PIECE)):
            pieces.append(piece)
            size = max(size, (len(pieces) - 1) * _PIECE + len(piece))
    if size > MAX_BYTES:
        raise error("File too large", f"{name} is over {MAX_BYTES >> 30} GiB, the most that a plan or state can be.")
    return b"".join(pieces)


def create_named(root: Path, name: str, text: str) -> None:
    with reporting("create", root / name), open(root / name, "xb") as file:
        file.write(text.encode())
