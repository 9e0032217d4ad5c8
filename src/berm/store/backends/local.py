"""State in local files, laid out and locked as the peers do it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from msgspec import Struct

from berm.store.backends.file_lock import FileLock
from berm.store.backends.protocol import DEFAULT_WORKSPACE, Backend, LockHeld, LockInfo
from berm.store.files import PRIVATE, Folder, read_file, remove_temporaries, reporting, write_file
from berm.store.settings import read_settings

_STATE_FILE = "terraform.tfstate"


class _Settings(Struct):
    path: str = ""
    workspace_dir: str = ""


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    chosen = read_settings(_Settings, settings, 'the "local" backend')
    workspaces = chosen.workspace_dir or f"{_STATE_FILE}.d"
    return LocalBackend(directory / (chosen.path or _STATE_FILE), directory / workspaces)


class LocalBackend:
    def __init__(self, default_state: Path, workspace_folder: Path) -> None:
        self._default_state = default_state
        self._workspace_folder = workspace_folder

    def slot(self, workspace: str) -> LocalSlot:
        is_default = workspace == DEFAULT_WORKSPACE
        return LocalSlot(self._default_state if is_default else self._workspace_folder / workspace / _STATE_FILE)

    def workspaces(self) -> list[str]:
        folder = self._workspace_folder
        with reporting("read", folder):
            names = {path.name for path in folder.iterdir() if path.is_dir()} if folder.exists() else set()
        return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE})]

    def delete_workspace(self, workspace: str) -> None:
        import shutil

        folder = self._workspace_folder / workspace
        with reporting("remove", folder), suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def close(self) -> None:
        pass


class LocalSlot:
    def __init__(self, path: Path) -> None:
        # A symbolic link stays one: it is its target that is replaced.
        self._file = Path(os.path.realpath(path))
        self._backup = Path(f"{path}.backup")
        self._lock_info = path.parent / f".{path.name.removeprefix('.')}.lock.info"
        self._lock: FileLock | None = None
        self._lock_id = ""
        self._replacing = Lock()
        self.location = str(path)
        self.backup_location = str(self._backup)
        self.side = Folder(Path(f"{self._file}.berm"))

    def read(self) -> bytes | None:
        return None if self._lock and self._lock.created and self.holds(self._lock_id) else read_file(self._file)

    def write(self, data: bytes) -> None:
        with self._replacing, reporting("write", self._file):
            if self._lock:
                self._lock.replace(data)
            else:
                write_file(self._file, data)

    def read_backup(self) -> bytes | None:
        return read_file(self._backup)

    def write_backup(self, data: bytes) -> None:
        write_file(Path(os.path.realpath(self._backup)), data)

    def lock(self, info: LockInfo) -> str:
        with reporting("lock", self._file):
            lock = self._acquire()
            try:
                remove_temporaries(self._file.parent, [self._file.name, self._backup.name])
                with open(self._lock_info, "wb", opener=lambda path, flags: os.open(path, flags, PRIVATE)) as file:
                    file.write(info.encode())
            except BaseException:
                self._release(lock)
                raise
        self._lock, self._lock_id = lock, info.id
        return info.id

    def holds(self, lock_id: str) -> bool:
        with self._replacing:
            return self._lock is not None and lock_id == self._lock_id and self._lock.is_held()

    def unlock(self, lock_id: str) -> None:
        """Only its holder can release the lock, and the system does so when the holder ends."""
        with self._replacing, reporting("unlock", self._file):
            if self._lock and lock_id == self._lock_id:
                lock, self._lock = self._lock, None
                self._release(lock)
            else:
                self._release(self._acquire())

    def holder(self) -> LockInfo | None:
        if not self._file.exists():
            return None
        try:
            with reporting("lock", self._file):
                self._acquire().release()
        except LockHeld as held:
            return held.holder
        return None

    def _acquire(self) -> FileLock:
        lock = FileLock.acquire(self._file)
        if lock is None:
            raise LockHeld(LockInfo.decode(read_file(self._lock_info) or b""))
        return lock

    def _release(self, lock: FileLock) -> None:
        try:
            if lock.is_held():
                self._lock_info.unlink(missing_ok=True)
        finally:
            lock.release()
