"""Schemas on disk, by the identity of the binary that gave them. Any doubt about an entry makes it a miss.

An entry is a version line, a CRC-32 of the rest, and the identity and `PackedSchema` as MessagePack.
"""

from __future__ import annotations

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from berm.providers.plugin.schemas import PackedSchema

_HEADER = b"berm provider schema 1\n"
_SAMPLE = 1 << 16
_GO_BUILD_ID = re.compile(rb'Go(?:\0\0| build ID: ")([\w-]{20}(?:/[\w-]{20}){3})')


def binary_identity(executable: Path) -> str | None:
    """Text that changes whenever the program does, or None if there is no telling.

    Hashing a large provider takes longer than asking it. Go's linker has already done so and left the hash in the build
    ID, which copies and links share. Any other binary is known by its file's identity and change time.
    """
    try:
        with executable.open("rb") as file:
            status = os.fstat(file.fileno())
            head = file.read(_SAMPLE)
    except OSError:
        return None
    if head.startswith(b"#!"):
        return None  # A script can start anything.
    if build := _GO_BUILD_ID.search(head):
        return f"{executable.name} {status.st_size} {build[1].decode()} {zlib.crc32(head)}"
    return f"{executable.name} {status.st_size} {status.st_dev} {status.st_ino} {status.st_ctime_ns}"


class SchemaCache:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _path(self, identity: str) -> Path:
        return self._directory / f"{zlib.crc32(os.fsencode(identity)):08x}.schema"

    def load(self, identity: str) -> PackedSchema | None:
        with suppress(OSError, msgspec.DecodeError):
            content = self._path(identity).read_bytes()
            body = memoryview(content)[len(_HEADER) + 4 :]
            if content.startswith(_seal(body)):
                owner, schema = msgspec.msgpack.decode(body, type=tuple[bytes, PackedSchema])
                return schema if owner == os.fsencode(identity) else None
        return None

    def save(self, identity: str, schema: PackedSchema) -> None:
        """A cache that cannot be written only costs time."""
        body = msgspec.msgpack.encode((os.fsencode(identity), schema))
        partial = self._directory / f"{os.urandom(8).hex()}.partial"
        try:
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.write_bytes(_seal(body) + body)
            partial.replace(self._path(identity))
        except OSError:
            with suppress(OSError):
                partial.unlink()


def _seal(body: bytes | memoryview) -> bytes:
    return _HEADER + zlib.crc32(body).to_bytes(4)
