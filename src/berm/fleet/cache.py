"""Remembers each directory's reading, so that a repeated search only hashes files.

One file per searched directory holds `BERMFLEET`, a format version, a SHA-256 and MessagePack. The hash covers the
payload and the identity of the code that made it. A file that does not check out is ignored and later replaced, and a
reading is used only if every directory that it was made from still has the same content.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec

from berm.fleet.records import Reading
from berm.install.files import write_atomically
from berm.version import VERSION

_HEADER = b"BERMFLEET\x01"
_PAYLOAD = len(_HEADER) + 32
_READING_PACKAGES = ("fleet", "hcl", "lang", "sources", "values")


def load(cache_directory: str, root: str) -> dict[str, Reading]:
    with suppress(OSError, msgspec.DecodeError):
        content = _file(cache_directory, root).read_bytes()
        payload = memoryview(content)[_PAYLOAD:]
        if content[:_PAYLOAD] == _HEADER + _checksum(payload):
            return msgspec.msgpack.decode(payload, type=dict[str, Reading])
    return {}


def save(cache_directory: str, root: str, readings: dict[str, Reading]) -> None:
    """A cache that cannot be written costs time only. Of concurrent runs, the last one's file stays."""
    payload = msgspec.msgpack.encode(readings)
    with suppress(OSError):
        write_atomically(_file(cache_directory, root), _HEADER + _checksum(payload) + payload, 0o600)


def _file(cache_directory: str, root: str) -> Path:
    return Path(cache_directory, "fleet", sha256(os.fsencode(root)).hexdigest()[:32])


def _checksum(payload: bytes | memoryview) -> bytes:
    total = sha256(_code_identity())
    total.update(payload)
    return total.digest()


@cache
def _code_identity() -> bytes:
    """A version number alone would miss changes to an editable install."""
    package = os.path.dirname(os.path.dirname(__file__))
    files = sorted(
        (name, (status := os.stat(f"{folder}/{name}")).st_size, status.st_mtime_ns)
        for part in _READING_PACKAGES
        for folder, _, names in os.walk(f"{package}/{part}")
        for name in names
        if name.endswith(".py")
    )
    return repr((VERSION, sys.version, files)).encode()
