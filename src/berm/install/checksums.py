"""The lock file's two checksums: `h1:` covers a package's files, `zh:` the zip that they came in.

A provider can exceed a gigabyte, so a package's checksums are computed once and remembered by file identity.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from berm.diagnostics import error
from berm.install.files import write_record
from berm.install.layout import identity, package_files, record_path, remembered_hashes

_CLOCK_TICK_SECONDS = 0.02
_CHUNK_BYTES = 4 << 20
_READ_AHEAD_BYTES = 128 << 20


def file_digest(path: Path) -> str:
    """SHA-256 cannot be split between cores, but reading a large file's next part can overlap with hashing this one."""
    import hashlib

    if path.stat().st_size < _READ_AHEAD_BYTES:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    from concurrent.futures import ThreadPoolExecutor

    digest = hashlib.sha256()
    current, ahead = memoryview(bytearray(_CHUNK_BYTES)), memoryview(bytearray(_CHUNK_BYTES))
    with path.open("rb") as file, ThreadPoolExecutor(1) as reader:
        size = file.readinto(current)
        while size:
            reading = reader.submit(file.readinto, ahead)
            digest.update(current[:size])
            size, current, ahead = reading.result(), ahead, current
    return digest.hexdigest()


def content_hash(digests: Mapping[str, str]) -> str:
    """Go's directory hash, from each file's name and SHA-256."""
    import hashlib
    from binascii import b2a_base64

    listing = b"".join(b"%s  %s\n" % (digests[name].encode(), os.fsencode(name)) for name in sorted(digests))
    return "h1:" + b2a_base64(hashlib.sha256(listing).digest(), newline=False).decode()


def package_hashes(package: Path, cache_directory: Path) -> list[str]:
    """An unpacked package's `h1:`, followed by its `zh:` if Berm unpacked it."""
    files = package_files(package)
    if hashes := remembered_hashes(cache_directory, files):
        return hashes
    if not all(stat.S_ISREG(status.st_mode) for _, status in files):
        raise error("Invalid provider package", f"{package} holds something that is not a file. Remove the package.")
    _outwait_clock_tick(files)
    hashes = [content_hash({name: file_digest(package / name) for name, _ in files})]
    if identity(package_files(package)) != identity(files):
        raise error("Provider package changed", f"{package} changed while it was being verified. Try again.")
    _record(files, hashes, cache_directory)
    return hashes


def remember(package: Path, hashes: Sequence[str], cache_directory: Path) -> None:
    """Record the checksums of a package that was just unpacked, before anything else can see it."""
    files = package_files(package)
    _outwait_clock_tick(files)
    _record(files, hashes, cache_directory)


def _outwait_clock_tick(files: list[tuple[str, os.stat_result]]) -> None:
    """File times advance in ticks, so a write in the same tick as the last one would leave the identity as it is."""
    age = time.time() - max((status.st_ctime for _, status in files), default=0)
    if 0 <= age < _CLOCK_TICK_SECONDS:
        time.sleep(_CLOCK_TICK_SECONDS - age)


def _record(files: list[tuple[str, os.stat_result]], hashes: Sequence[str], cache_directory: Path) -> None:
    if files:
        write_record(Path(record_path(cache_directory, files)), [identity(files), *hashes])
