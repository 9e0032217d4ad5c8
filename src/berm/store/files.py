"""Local files that survive a power cut and that only their owner can read, and a folder of side objects."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from berm.diagnostics import error
from berm.lang.regular_files import open_regular

PRIVATE = 0o600
_TEMPORARY = ".berm-tmp-"


@contextmanager
def reporting(verb: str, path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `BermError`."""
    try:
        yield
    except OSError as cause:
        raise error(f"Failed to {verb} a file", f"Cannot {verb} {path}: {cause.strerror}.") from cause


def read_file(path: Path) -> bytes | None:
    with reporting("read", path):
        try:
            with open_regular(path) as file:
                return file.read()
        except FileNotFoundError:
            return None


def write_file(path: Path, data: bytes) -> None:
    """Atomically and durably."""
    with reporting("write", path), staged(path, data) as (temporary, descriptor):
        os.close(descriptor)
        temporary.replace(path)


@contextmanager
def staged(path: Path, data: bytes) -> Iterator[tuple[Path, int]]:
    """A durable file beside `path` for the block to rename, and its descriptor for the block to close."""
    make_folder(path.parent)
    temporary = temporary_name(path)
    descriptor = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, PRIVATE)
    try:
        try:
            write_all(descriptor, data)
            sync(descriptor)
        except BaseException:
            os.close(descriptor)
            raise
        yield temporary, descriptor
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    sync_path(path.parent)


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}{_TEMPORARY}{os.urandom(4).hex()}")


def remove_temporaries(folder: Path, names: Sequence[str] = ()) -> None:
    """Remove what a killed process left half written, for the named files or for all."""
    prefixes = tuple(f".{name}{_TEMPORARY}" for name in names) or "."
    for name in os.listdir(folder):
        if _TEMPORARY in name and name.startswith(prefixes):
            (folder / name).unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_path(folder.parent)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync(descriptor: int) -> None:
    # On macOS, fsync stops at the drive's cache. Some of its file systems refuse the stronger call.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def sync_path(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    """Side objects as the files of one folder, which exists only while it has some."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        with reporting("read", self.path):
            try:
                return [name.replace(".", "/") for name in os.listdir(self.path) if not name.startswith(".")]
            except FileNotFoundError:
                return []

    def get(self, name: str) -> bytes | None:
        return read_file(Path(self._file(name)))

    def put(self, name: str, data: bytes) -> None:
        write_file(Path(self._file(name)), data)

    def delete(self, names: Sequence[str]) -> None:
        with reporting("clean", self.path), suppress(FileNotFoundError):
            for name in names:
                Path(self._file(name)).unlink(missing_ok=True)
            remove_temporaries(self.path)
            sync_path(self.path)
            with suppress(OSError):
                self.path.rmdir()

    def append(self, name: str, data: bytes, durable: bool) -> None:
        with reporting("write", self.path):
            descriptor = os.open(self._file(name), os.O_WRONLY)
            size = os.lseek(descriptor, 0, os.SEEK_END)
            try:
                write_all(descriptor, data)
                if durable:
                    sync(descriptor)
            except OSError:
                # A later append must not land after half of this one.
                os.ftruncate(descriptor, size)
                raise
            finally:
                os.close(descriptor)

    def _file(self, name: str) -> str:
        return f"{self.path}/{name.replace('/', '.')}"
