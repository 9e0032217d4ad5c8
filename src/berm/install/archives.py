"""Unpacks archives from strangers: nothing is written outside the destination, and size is limited."""

from __future__ import annotations

import hashlib
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from msgspec import Struct

from berm.diagnostics import BermError, error

MAX_UNPACKED_BYTES = 8 << 30
MAX_ENTRIES = 200_000
FORMATS = ("zip", "tar", "tar.gz", "tgz", "tar.bz2", "tbz2", "tar.tbz2", "tar.xz", "txz")
_CHUNK_BYTES = 1 << 20
_MAX_LINK_BYTES = 4096


class _Entry(Struct):
    """A file if it has content, a symbolic link if it has a target, and otherwise a folder."""

    name: str
    content: IO[bytes] | None = None
    size: int = 0
    mode: int = 0
    target: str = ""


def format_of(name: str) -> str:
    """Empty if the name is not an archive's."""
    return next((extension for extension in FORMATS if name.endswith(f".{extension}")), "")


def confined_name(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise _refusal(f"The entry {name!r} would be written outside its folder.")
    return str(path)


def unpack(archive: Path, extension: str, destination: Path, max_bytes: int = 0) -> dict[str, str]:
    """Unpack into a new folder. Returns each file's SHA-256, which saves reading it again."""
    destination.mkdir()
    digests = {}
    links = {}
    with _entries(archive, extension, max_bytes) as entries:
        for entry in entries:
            path = destination / entry.name
            if entry.target:
                links[path] = entry.target
            elif entry.content is None:
                path.mkdir(parents=True, exist_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                mode = 0o777 if entry.mode & 0o111 else 0o666
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
                    digests[entry.name] = _digest(entry.content, file)
        _make_links(links, Path(os.path.realpath(destination)))
    return digests


def zip_digests(archive: Path) -> dict[str, str]:
    """What `unpack` would return, without writing anything."""
    with _entries(archive, "zip") as entries:
        return {entry.name: _digest(entry.content, None) for entry in entries if entry.content}


def _digest(content: IO[bytes], copy: IO[bytes] | None) -> str:
    digest = hashlib.sha256()
    while chunk := content.read(_CHUNK_BYTES):
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return digest.hexdigest()


def _make_links(links: dict[Path, str], destination: Path) -> None:
    """Links come last, so that no file is written through one, and are judged together, since one can bend another."""

    def confine(path: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(destination):
            raise _refusal(f'The link "{path.name}" leads outside the archive.')

    for path, target in links.items():
        confine(path.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    for path in links:
        confine(path)


@contextmanager
def _entries(archive: Path, extension: str, max_bytes: int = 0) -> Iterator[Iterator[_Entry]]:
    damage = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
    try:
        with closing(_zip_entries(archive) if extension == "zip" else _tar_entries(archive)) as entries:
            yield _within_limits(entries, max_bytes or MAX_UNPACKED_BYTES)
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as cause:
        raise _refusal("Two of its entries claim the same place.") from cause
    except (*damage, KeyError) as cause:
        raise _refusal(f"It is damaged, or is not a {extension} file.") from cause


def _within_limits(entries: Iterator[_Entry], max_bytes: int) -> Iterator[_Entry]:
    """Both readers stop at an entry's declared size, so the declared sizes bound what is written."""
    total = 0
    for count, entry in enumerate(entries, 1):
        total += entry.size
        if total > max_bytes or count > MAX_ENTRIES:
            size = f"{max_bytes >> 30} GB" if max_bytes >> 30 else f"{max_bytes >> 20} MB"
            raise _refusal(f"It unpacks to over {size} or {MAX_ENTRIES:,} files.")
        entry.name = confined_name(entry.name)
        yield entry


def _zip_entries(archive: Path) -> Generator[_Entry]:
    with zipfile.ZipFile(archive) as file:
        for member in file.infolist():
            mode = member.external_attr >> 16
            with file.open(member) as content:
                if stat.S_ISLNK(mode):
                    yield _Entry(member.filename, target=os.fsdecode(content.read(_MAX_LINK_BYTES)))
                else:
                    yield _Entry(member.filename, None if member.is_dir() else content, member.file_size, mode)


def _tar_entries(archive: Path) -> Generator[_Entry]:
    with tarfile.open(archive) as file:
        for member in file:
            if member.issym():
                yield _Entry(member.name, target=member.linkname)
            elif member.isdir():
                yield _Entry(member.name)
            elif member.isreg() or member.islnk():
                size = file.getmember(member.linkname).size if member.islnk() else member.size
                if member.islnk() and not file.getmember(member.linkname).isreg():
                    raise _refusal(f"The hard link {member.name!r} does not lead to a file.")
                yield _Entry(member.name, file.extractfile(member), size, member.mode)
            else:
                raise _refusal(f"The entry {member.name!r} is not a file, a folder or a link.")


def _refusal(problem: str) -> BermError:
    return error("Invalid archive", f"The archive was not unpacked. {problem} Check where it came from.")
