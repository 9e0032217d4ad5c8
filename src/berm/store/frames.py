"""The checksummed, versioned frames that journals and history are made of (docs/formats.md)."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from zlib import crc32

from berm.diagnostics import BermError, error

_MAGIC = b"BERM"
_VERSION = 1
_FIELDS = struct.Struct(">4sBII")
_HEADER_SIZE = _FIELDS.size + 4
_END = b"\n"


def frame(payload: bytes) -> bytes:
    fields = _FIELDS.pack(_MAGIC, _VERSION, len(payload), crc32(payload))
    return b"".join((fields, crc32(fields).to_bytes(4), payload, _END))


def payloads(data: bytes, name: str) -> Iterator[bytes]:
    """A last frame that a crash cut short, or left padded with zeros, is dropped. Any other damage is an error."""
    data = data.rstrip(b"\0")
    offset = 0
    while (start := offset + _HEADER_SIZE) <= len(data):
        fields = data[offset : offset + _FIELDS.size]
        magic, version, size, checksum = _FIELDS.unpack(fields)
        if magic != _MAGIC or crc32(fields).to_bytes(4) != data[start - 4 : start]:
            raise damaged(name)
        if version != _VERSION:
            raise error("Unsupported file format", f"{name} has format {version}, from a newer Berm. Upgrade Berm.")
        offset = start + size + len(_END)
        if offset > len(data):
            return
        payload = data[start : start + size]
        if crc32(payload) != checksum:
            raise damaged(name)
        yield payload


def damaged(name: str) -> BermError:
    return error(
        "Damaged record of an apply",
        f"{name} is incomplete or fails its checksum. Restore it, or else delete it and check by hand for objects "
        "that its apply created and the state does not list.",
    )
