"""The peers' lock on a local state file, kept across atomic replacement of that file.

The peers take an fcntl lock on the file's inode and write in place. Berm renames a new file over it, so it locks the
new file first, and checks after taking a lock that the path still leads to the file it locked.
"""

from __future__ import annotations

import fcntl
import os
import struct
import time
from contextlib import suppress
from pathlib import Path

from berm.store.files import PRIVATE, make_folder, staged, sync, temporary_name, write_all

_SUPERSEDED = b"This state file was replaced while its lock was awaited. Run the command again.\n"


class FileLock:
    def __init__(self, path: Path, descriptor: int, created: bool) -> None:
        self._path = path
        self._descriptor = descriptor
        self.created = created
        """The file is empty, and exists only to be locked."""

    @classmethod
    def acquire(cls, path: Path) -> FileLock | None:
        """None if someone else has the lock."""
        while True:
            make_folder(path.parent)
            try:
                lock = cls(path, os.open(path, os.O_RDWR), created=False)
            except FileNotFoundError:
                lock = cls(path, os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE), created=True)
            try:
                _lock(lock._descriptor)
            except OSError as cause:
                os.close(lock._descriptor)
                if isinstance(cause, BlockingIOError | PermissionError):
                    return None
                raise
            if lock.is_held():
                lock.created = lock.created and not os.fstat(lock._descriptor).st_size
                return lock
            os.close(lock._descriptor)

    def is_held(self) -> bool:
        """False once something else has removed or replaced the file."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

    def replace(self, data: bytes) -> None:
        """At every moment the path leads to a whole state, which is locked."""
        spare = temporary_name(self._path)
        with suppress(OSError):
            os.link(self._path, spare)
        try:
            retired = self._rename_over(data)
            try:
                if _is_open_elsewhere(retired) is not False:
                    retired = self._reinstate(retired, spare, data)
                    # Whoever waits on a file that is gone must fail on it, and not work from a stale state.
                    if _is_open_elsewhere(retired) is not False and not os.fstat(retired).st_nlink:
                        _overwrite(retired, _SUPERSEDED)
            finally:
                os.close(retired)
        finally:
            spare.unlink(missing_ok=True)

    def release(self) -> None:
        try:
            if self.created and self.is_held() and not _is_open_elsewhere(self._descriptor):
                self._path.unlink()
        finally:
            os.close(self._descriptor)

    def _rename_over(self, data: bytes) -> int:
        """Returns the descriptor of the file that was replaced."""
        with staged(self._path, data) as (temporary, descriptor):
            try:
                _lock(descriptor)
                temporary.replace(self._path)
            except BaseException:
                os.close(descriptor)
                raise
            retired, self._descriptor, self.created = self._descriptor, descriptor, False
        return retired

    def _reinstate(self, retired: int, spare: Path, data: bytes) -> int:
        """Bring the replaced file up to date and put it back. Returns the descriptor that is now not in use.

        A peer under -lock-timeout opens the file once and retries the lock on that descriptor. Left with a replaced
        file, it would go on to read an old state and write its own changes to a file with no name.
        """
        try:
            os.fchmod(retired, PRIVATE)
            _overwrite(retired, data)
            sync(retired)
            spare.replace(self._path)
        except OSError:
            spare.unlink(missing_ok=True)
            return retired
        retired, self._descriptor = self._descriptor, retired
        return retired


def _lock(descriptor: int) -> None:
    # Both kinds conflict with the peers' POSIX lock. Unlike it they belong to the descriptor: they exclude other
    # threads too, and are not dropped when some other part of this process closes the same file.
    if command := getattr(fcntl, "F_OFD_SETLK", None):
        fcntl.fcntl(descriptor, command, struct.pack("hhqqi0q", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    else:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_open_elsewhere(descriptor: int) -> bool | None:
    """Whether the file stays open somewhere for longer than reading it takes. None if the system cannot tell."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return None
    import signal

    for pause in (0, 0.002, 0.01, 0.05, 0.2):
        if pause:
            time.sleep(pause)
        try:
            # Linux grants a write lease only to a file's sole opener. Its default signal would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            continue
        except OSError:
            return None
        return False
    return True


def _overwrite(descriptor: int, data: bytes) -> None:
    os.lseek(descriptor, 0, os.SEEK_SET)
    write_all(descriptor, data)
    os.ftruncate(descriptor, len(data))
