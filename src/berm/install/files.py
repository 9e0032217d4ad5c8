"""Changes files and folders in whole steps, so that a failed or parallel run never leaves half of one behind."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from berm.diagnostics import SourceFile, error
from berm.install.layout import record_content
from berm.lang.regular_files import open_regular

MAX_DOCUMENT_BYTES = 32 << 20
_LOCK_POLL_SECONDS = 0.02


@contextmanager
def explaining(summary: str) -> Iterator[None]:
    """Turn a refusal by the operating system into an error for the user."""
    try:
        yield
    except OSError as cause:
        place = f"{cause.filename}: " if cause.filename else ""
        advice = "Check the path, its permissions and the free space."
        raise error(summary, f"{place}{cause.strerror or cause}. {advice}") from cause


def read_source(path: Path, name: str = "") -> SourceFile | None:
    """None if there is no such file."""
    with explaining(f"Failed to read {path.name}"):
        try:
            with open_regular(path) as file:
                content = file.read(MAX_DOCUMENT_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            return None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise error("File too large", f"{path} is over {MAX_DOCUMENT_BYTES >> 20} MB, the limit for such a file.")
    return SourceFile.decode(name or str(path), content)


def with_line_feeds(source: SourceFile) -> SourceFile:
    """Where lines end with a lone CR, an opening comment would swallow every setting after it."""
    if "\r" in source.text.replace("\r\n", ""):
        raise error("Invalid line endings", f"{source.name} ends lines with a lone CR. Save it with LF or CRLF.")
    return source


def write_atomically(path: Path, content: bytes, mode: int = 0o666, durable: bool = True) -> None:
    """Write through a symbolic link, as an editor would."""
    path = Path(os.path.realpath(path))
    with staging(path) as staged:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        staged.replace(path)


def write_record(path: Path, lines: Sequence[str]) -> None:
    """For `layout.read_record`. Without a writable cache, the work is only done again."""
    with suppress(OSError):
        write_atomically(path, record_content(lines), 0o600, durable=False)


@contextmanager
def staging(destination: Path) -> Iterator[Path]:
    """An unused name beside `destination`. Whatever is still there when the block ends is removed."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    staged = destination.with_name(f".berm-{os.urandom(8).hex()}")
    try:
        yield staged
    finally:
        remove(staged)


def publish(staged: Path, destination: Path) -> None:
    """Put a finished folder or link in the place of whatever is at `destination`."""
    with staging(destination) as previous:
        if os.path.lexists(destination):
            destination.rename(previous)
        staged.rename(destination)


def link(target: Path, destination: Path) -> None:
    with staging(destination) as staged:
        staged.symlink_to(target.absolute())
        publish(staged, destination)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        import shutil

        shutil.rmtree(path)


@contextmanager
def locked(path: Path, take: Callable[[int, int], object] = fcntl.flock) -> Iterator[None]:
    """Wait for, and hold, the lock that guards `path`. The system releases it if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("ab") as file:
        # Polled: a blocking wait for a POSIX lock reports false deadlocks between processes that have threads.
        while True:
            try:
                take(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                time.sleep(_LOCK_POLL_SECONDS)
        yield
