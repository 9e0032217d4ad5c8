"""Where the peers keep each workspace in a bucket, and their lock file, whose generation is the lock's id."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from berm.store.backends import lock_records
from berm.store.backends.gcs.bucket import Bucket
from berm.store.backends.gcs.settings import read_gcs_settings
from berm.store.backends.objects import ABSENT, GuardedState, ObjectSide, workspace_list
from berm.store.backends.protocol import Backend, LockHeld, LockInfo
from berm.store.backends.web import Web

_STATE = ".tfstate"


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    chosen = read_gcs_settings(settings, environment)
    web = Web(environment)
    return GcsBackend(Bucket(chosen, directory, environment, web), web, chosen.bucket, chosen.prefix)


class GcsBackend:
    def __init__(self, bucket: Bucket, web: Web, name: str, prefix: str) -> None:
        self._bucket = bucket
        self._web = web
        self._name = name
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part not in ("", "."))

    def slot(self, workspace: str) -> GcsSlot:
        stem = self._prefix + workspace
        return GcsSlot(self._bucket, stem, f"gs://{self._name}/{stem}{_STATE}")

    def workspaces(self) -> list[str]:
        keys = self._bucket.keys(self._prefix, delimiter="/")
        return workspace_list(key[len(self._prefix) : -len(_STATE)] for key in keys if key.endswith(_STATE))

    def delete_workspace(self, workspace: str) -> None:
        self._bucket.remove(self._prefix + workspace + _STATE)

    def close(self) -> None:
        self._web.close()


class GcsSlot:
    def __init__(self, bucket: Bucket, stem: str, location: str) -> None:
        key = stem + _STATE
        self.location = location
        self.side = ObjectSide(bucket, f"{key}.berm/")
        self._state = GuardedState(location, partial(bucket.get, key), partial(bucket.put, key))
        self._lock = _LockFile(bucket, f"{stem}.tflock")

    def read(self) -> bytes | None:
        return self._state.read()

    def write(self, data: bytes) -> None:
        self._state.write(data)

    def lock(self, info: LockInfo) -> str:
        try:
            return lock_records.take(self._lock, info)
        except LockHeld as held:
            # A lock whose reply was lost comes back under its generation, and so does not look like this one.
            if self._lock.written_id(held.holder.id) == info.id:
                return held.holder.id
            raise

    def holds(self, lock_id: str) -> bool:
        return (holder := self.holder()) is not None and holder.id == lock_id

    def unlock(self, lock_id: str) -> None:
        lock_records.release(self._lock, lock_id)

    def holder(self) -> LockInfo | None:
        found = self._lock.find()
        return found[0] if found else None


class _LockFile:
    """The peers write it without the state's encryption key."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key

    def create(self, info: LockInfo) -> str:
        return self._bucket.put(self._key, info.encode(), ABSENT, with_key=False)

    def find(self) -> tuple[LockInfo, str] | None:
        stored = self._bucket.get(self._key, with_key=False)
        if stored.version == ABSENT:
            return None
        return replace(LockInfo.decode(stored.data), id=stored.version), stored.version

    def written_id(self, version: str) -> str:
        stored = self._bucket.get(self._key, with_key=False)
        return LockInfo.decode(stored.data).id if stored.version == version else ""

    def remove(self, version: str) -> None:
        self._bucket.remove(self._key, version)
