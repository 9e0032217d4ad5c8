"""Where the peers keep each workspace in a bucket, and how they lock and verify it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from hashlib import md5
from pathlib import Path
from typing import Any

from berm.diagnostics import BermError, error
from berm.store.backends import lock_records
from berm.store.backends.objects import ABSENT, GuardedState, ObjectSide, workspace_list
from berm.store.backends.protocol import DEFAULT_WORKSPACE, Backend, LockHeld, LockInfo, SideDenied
from berm.store.backends.s3.account import Account
from berm.store.backends.s3.bucket import Bucket
from berm.store.backends.s3.settings import S3Settings, read_s3_settings
from berm.store.backends.s3.table import TableItems

# A reader with no lock may come between a peer's write of the state and of its digest.
_DIGEST_PAUSES = (0, 0.1, 0.4, 1.5)


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    chosen = read_s3_settings(settings, environment)
    return S3Backend(Account(chosen, directory, environment), chosen)


class S3Backend:
    def __init__(self, account: Account, settings: S3Settings) -> None:
        self._account = account
        self._settings = settings
        self._bucket = Bucket(account, settings)
        self._prefix = settings.workspace_key_prefix and f"{settings.workspace_key_prefix}/"

    def slot(self, workspace: str) -> S3Slot:
        key = self._settings.key
        key = key if workspace == DEFAULT_WORKSPACE else f"{self._prefix}{workspace}/{key}"
        return S3Slot(self._account, self._bucket, self._settings, key)

    def workspaces(self) -> list[str]:
        try:
            keys = self._bucket.keys(self._prefix)
        except SideDenied:
            # A policy for one state need not allow this list, as long as nothing shows that workspaces are in use.
            if self._prefix != "env:/":
                raise
            keys = []
        parts = (key.removeprefix(self._prefix).partition("/") for key in keys)
        return workspace_list(name for name, _, rest in parts if rest == self._settings.key)

    def delete_workspace(self, workspace: str) -> None:
        self.slot(workspace).delete()

    def close(self) -> None:
        self._account.close()


class S3Slot:
    def __init__(self, account: Account, bucket: Bucket, settings: S3Settings, key: str) -> None:
        path = f"{settings.bucket}/{key}"
        self.location = f"s3://{path}"
        self.side = ObjectSide(bucket, f"{key}.berm/")
        self._bucket = bucket
        self._key = key
        self._state = GuardedState(self.location, partial(bucket.get, key), partial(bucket.replace, key))
        self._items = TableItems(account, settings.dynamodb_table, path) if settings.dynamodb_table else None
        self._locks: list[lock_records.LockRecord] = []
        if settings.use_lockfile:
            self._locks.append(_LockFile(bucket, f"{key}.tflock", settings.lock_tags))
        if self._items:
            self._locks.append(self._items)

    def read(self) -> bytes | None:
        if self._items is None:
            return self._state.read()
        for pause in _DIGEST_PAUSES:
            time.sleep(pause)
            data = self._state.read()
            if self._items.digest() in ("", _digest(data)):
                return data
        remedy = f"set its Digest to {_digest(data)}" if data else "delete that item"
        raise error(
            "State data in S3 does not have the expected content",
            f'{self.location} does not match the item "{self._items.digest_id}" in DynamoDB. It was changed or '
            f"removed without the table, or a write was cut short. If what S3 holds is right, {remedy}.",
        )

    def write(self, data: bytes) -> None:
        # Every tool accepts a state with no digest, and none a wrong one. So a crash in between must leave none.
        if self._items:
            self._items.drop_digest()
        self._state.write(data)
        if self._items:
            self._items.set_digest(_digest(data))

    def delete(self) -> None:
        if self._items:
            self._items.drop_digest()
        self._bucket.remove(self._key)

    def lock(self, info: LockInfo) -> str:
        for taken, record in enumerate(self._locks):
            try:
                lock_records.take(record, info)
            except BaseException:
                for earlier in self._locks[:taken]:
                    with suppress(BermError, LockHeld):
                        lock_records.release(earlier, info.id)
                raise
        return info.id

    def holds(self, lock_id: str) -> bool:
        return all((found := record.find()) and found[0].id == lock_id for record in self._locks)

    def unlock(self, lock_id: str) -> None:
        # The two locks may have different holders, so trouble with one must not keep the other in place.
        problems: list[Exception] = []
        for record in reversed(self._locks):
            try:
                lock_records.release(record, lock_id)
            except (BermError, LockHeld) as problem:
                problems.append(problem)
        if problems:
            raise problems[0]

    def holder(self) -> LockInfo | None:
        return next((found[0] for record in self._locks if (found := record.find())), None)


class _LockFile:
    def __init__(self, bucket: Bucket, key: str, tags: Mapping[str, str]) -> None:
        self._bucket = bucket
        self._key = key
        self._tags = tags

    def create(self, info: LockInfo) -> str:
        return self._bucket.put(self._key, info.encode(), ABSENT, self._tags)

    def find(self) -> tuple[LockInfo, str] | None:
        stored = self._bucket.get(self._key)
        return None if stored.version == ABSENT else (LockInfo.decode(stored.data), stored.version)

    def remove(self, version: str) -> None:
        self._bucket.remove(self._key, version)


def _digest(data: bytes | None) -> str:
    return md5(data, usedforsecurity=False).hexdigest() if data else ""
