"""Unpacks archives from strangers: nothing is written outside the destination, and size is limited.

Every entry is listed and checked before the first is written, so an archive bomb costs neither disk nor memory.
"""

from __future__ import annotations

import hashlib
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import IO, Any

from msgspec import Struct

from berm.diagnostics import BermError, error

MAX_UNPACKED_BYTES = 1 << 30
MAX_PROVIDER_BYTES = 8 << 30
MAX_ENTRIES = 100_000
FORMATS = ("zip", "tar", "tar.gz", "tgz", "tar.bz2", "tbz2", "tar.tbz2", "tar.xz", "txz")
_CHUNK_BYTES = 1 << 20
_MAX_NAME_BYTES = 4096
# Both libraries keep a whole listing in memory. An entry's header takes 1,536 bytes in a tar, and 200 in a zip.
_MAX_LISTING_BYTES = {"zip": 32 << 20, "tar": 192 << 20}
_MAX_TAR_HEADER_BYTES = 1 << 20
_MAX_TAR_FIELDS = 64
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}


class _Entry(Struct):
    """A file if it has content or is a copy, a symbolic link if it has a target, and otherwise a folder."""

    name: str
    content: Callable[[], Any] | None = None
    size: int = 0
    mode: int = 0
    target: str = ""
    copy_of: str = ""


def format_of(name: str) -> str:
    """Empty if the name is not an archive's."""
    return next((extension for extension in FORMATS if name.endswith(f".{extension}")), "")


def confined_name(name: str) -> str:
    if len(name) > _MAX_NAME_BYTES:
        raise _refusal(f"An entry has a name of over {_MAX_NAME_BYTES:,} characters.")
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise _refusal(f"The entry {name!r} would be written outside its folder.")
    return str(path)


def unpack(archive: Path, extension: str, destination: Path, max_bytes: int = 0) -> dict[str, str]:
    """Unpack into a new folder. Returns each file's SHA-256, which saves reading it again."""
    destination.mkdir()
    digests = {}
    links = {}
    with _entries(archive, extension, max_bytes or MAX_UNPACKED_BYTES) as entries:
        for entry in entries:
            path = destination / entry.name
            # Going back for a hard link's content would mean decompressing from the start.
            content = partial(FileIO, destination / entry.copy_of) if entry.copy_of else entry.content
            if entry.target:
                links[path] = entry.target
            elif content is None:
                path.mkdir(parents=True, exist_ok=True)
            elif entry.copy_of != entry.name:
                path.parent.mkdir(parents=True, exist_ok=True)
                mode = 0o777 if entry.mode & 0o111 else 0o666
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
                    digests[entry.name] = _digest(content(), file)
        _make_links(links, Path(os.path.realpath(destination)))
    return digests


def zip_digests(archive: Path) -> dict[str, str]:
    """What `unpack` would return for a provider, without writing anything."""
    with _entries(archive, "zip", MAX_PROVIDER_BYTES) as entries:
        return {entry.name: _digest(entry.content(), None) for entry in entries if entry.content}


def _digest(content: IO[bytes], copy: IO[bytes] | None) -> str:
    digest = hashlib.sha256()
    with content:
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
def _entries(archive: Path, extension: str, max_bytes: int) -> Iterator[list[_Entry]]:
    damage = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
    try:
        with archive.open("rb") as file:
            yield _within_limits(_zip_entries(file) if extension == "zip" else _tar_entries(file), max_bytes)
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as cause:
        raise _refusal("Two of its entries claim the same place.") from cause
    except (*damage, MemoryError, OverflowError, OSError) as cause:
        # gzip and bz2 report damage with an OSError, which unlike the system's has no number.
        if isinstance(cause, OSError) and cause.errno:
            raise
        raise _refusal(f"It is damaged, or is not a {extension} file.") from cause


def _within_limits(entries: Iterator[_Entry], max_bytes: int) -> list[_Entry]:
    """Both readers stop at an entry's declared size, so the declared sizes bound what is written."""
    listed: list[_Entry] = []
    paths = {""}
    total = 0
    for entry in entries:
        total += entry.size
        path = entry.name = confined_name(entry.name)
        while path not in paths:
            paths.add(path)
            path = path.rpartition("/")[0]
        listed.append(entry)
        if total > max_bytes or max(len(listed), len(paths) - 1) > MAX_ENTRIES:
            size = f"{max_bytes >> 30} GB" if max_bytes >> 30 else f"{max_bytes >> 20} MB"
            raise _refusal(f"It unpacks to over {size} or {MAX_ENTRIES:,} files.")
    return listed


class _Rationed:
    """A file that gives only so many bytes to the code that lists its entries."""

    def __init__(self, file: IO[bytes], ration: int) -> None:
        self._file = file
        self.ration = ration
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size if 0 <= size <= self.ration else self.ration + 1)
        self.ration -= len(data)
        if self.ration < 0:
            raise _refusal(f"Its list of entries is larger than {MAX_ENTRIES:,} files need.")
        return data


def _zip_entries(file: IO[bytes]) -> Iterator[_Entry]:
    source: Any = _Rationed(file, _MAX_LISTING_BYTES["zip"])
    listing = zipfile.ZipFile(source)
    source.read = file.read
    for member in listing.infolist():
        mode = member.external_attr >> 16
        # The peers read no other method, and zipfile would decompress those with no limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _refusal(f"The entry {member.filename!r} is compressed with another method than deflate.")
        if stat.S_ISLNK(mode):
            with listing.open(member) as content:
                yield _Entry(member.filename, target=os.fsdecode(content.read(_MAX_NAME_BYTES)))
        elif member.is_dir():
            yield _Entry(member.filename)
        else:
            yield _Entry(member.filename, partial(listing.open, member), member.file_size, mode)


def _tar_entries(file: IO[bytes]) -> Iterator[_Entry]:
    start = file.read(8)
    file.seek(0)
    compression = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
    plain = import_module(compression).open(file) if compression else file
    source: Any = _Rationed(plain, _MAX_TAR_HEADER_BYTES)
    listing = tarfile.TarFile(fileobj=source)
    left = _MAX_LISTING_BYTES["tar"]
    sizes: dict[str, int] = {}
    for member in listing:
        left -= _MAX_TAR_HEADER_BYTES - source.ration
        source.ration = _MAX_TAR_HEADER_BYTES
        if left < 0 or len(member.pax_headers) > _MAX_TAR_FIELDS or member.size < 0 or member.issparse():
            raise _refusal("It has headers that no package of files needs.")
        if member.issym():
            yield _Entry(member.name, target=member.linkname)
        elif member.isdir():
            yield _Entry(member.name)
        elif member.isreg():
            sizes[confined_name(member.name)] = member.size
            yield _Entry(member.name, partial(listing.extractfile, member), member.size, member.mode)
        elif member.islnk() and (original := confined_name(member.linkname)) in sizes:
            yield _Entry(member.name, None, sizes[original], member.mode, copy_of=original)
        else:
            raise _refusal(f"The entry {member.name!r} is not a file, a folder or a link to one.")
    source.read = plain.read


def _refusal(problem: str) -> BermError:
    return error("Invalid archive", f"The archive was not unpacked. {problem} Check where it came from.")
