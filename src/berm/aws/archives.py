"""Local code as the bytes that are uploaded. The same files give the same archive, whatever their times and owners."""

from __future__ import annotations

import hashlib
import os
import shutil
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

ARTIFACT_BUCKET = "berm-artifacts-${AWS::AccountId}-${AWS::Region}"
"""Where uploads go unless a stack names a bucket. It is the only one that Berm creates."""
LEFT_OUT = (".git", ".berm", ".terraform*", ".aws-sam", "__pycache__", "*.tfstate*", "*.tfvars*", "*tfplan", "*.plan")
"""From code that Berm packages, which may be the very directory that holds the state and its secrets."""
_ARCHIVES = (".zip", ".jar", ".war")


def needs_zipping(path: Path) -> bool:
    return path.is_dir() or path.suffix not in _ARCHIVES


def digest(path: Path) -> str:
    """Of names, executable bits and content; not of the archive, whose bytes depend on the version of zlib."""
    total = hashlib.sha256()
    for name, file in _members(path, LEFT_OUT):
        with open(file, "rb") as content:
            total.update(os.fsencode(f"{name}\0{_mode(file):o}\0") + hashlib.file_digest(content, "sha256").digest())
    return total.hexdigest()


def write_zip(path: Path, into: IO[bytes], left_out: tuple[str, ...]) -> None:
    with zipfile.ZipFile(into, "w") as archive:
        for name, file in _members(path, left_out):
            entry = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
            entry.create_system, entry.external_attr = 3, _mode(file) << 16
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, file.stat().st_size
            with open(file, "rb") as content, archive.open(entry, "w") as member:
                shutil.copyfileobj(content, member)


def _mode(file: Path) -> int:
    return 0o100755 if file.stat().st_mode & 0o100 else 0o100644


def _members(path: Path, left_out: tuple[str, ...]) -> list[tuple[str, Path]]:
    if not path.is_dir():
        return [(path.name, path)]
    return sorted((file.relative_to(path).as_posix(), file) for file in _files(path, left_out, frozenset()))


def _files(directory: Path, left_out: tuple[str, ...], above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, unless they lead back to a directory that is being walked."""
    if (real := directory.resolve()) in above:
        return
    for entry in directory.iterdir():
        if any(fnmatchcase(entry.name, pattern) for pattern in left_out):
            continue
        if entry.is_dir():
            yield from _files(entry, left_out, above | {real})
        elif entry.is_file():
            yield entry
