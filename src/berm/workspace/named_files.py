"""Files that the user named: one to read has to exist, and one to create must not."""

from __future__ import annotations

from pathlib import Path

from berm.diagnostics import error
from berm.store.files import read_file, reporting


def read_named(root: Path, name: str) -> bytes:
    path = root / name
    if path.is_dir():
        raise error("Failed to read file", f'{name} is a directory. To work in it, use "berm -chdir={name}".')
    data = read_file(path)
    if data is None:
        raise error("Failed to read file", f"{name} does not exist.")
    return data


def create_named(root: Path, name: str, text: str) -> None:
    with reporting("create", root / name), open(root / name, "xb") as file:
        file.write(text.encode())
