"""A lock that is a record created only if absent: an S3 or GCS object, or a DynamoDB item."""

from __future__ import annotations

from contextlib import suppress
from typing import Protocol

from berm.store.backends.faults import Conflict
from berm.store.backends.protocol import LockHeld, LockInfo

_ATTEMPTS = 3


class LockRecord(Protocol):
    def create(self, info: LockInfo) -> str:
        """Returns the record's version. Raises `Conflict` if there is a record already."""

    def find(self) -> tuple[LockInfo, str] | None:
        """The holder, and the record's version."""

    def remove(self, version: str) -> None:
        """Raises `Conflict`, or does nothing, if the record is no longer that version."""


def take(record: LockRecord, info: LockInfo) -> str:
    """Returns the record's version."""
    for _ in range(_ATTEMPTS):
        try:
            return record.create(info)
        except Conflict:
            found = record.find()
        if found:
            holder, version = found
            # The record is this very one if its reply was lost, and the request was sent again.
            if holder == info:
                return version
            raise LockHeld(holder)
    raise LockHeld(LockInfo())


def release(record: LockRecord, lock_id: str) -> None:
    for _ in range(_ATTEMPTS):
        found = record.find()
        if found is None:
            return
        holder, version = found
        if holder.id != lock_id:
            raise LockHeld(holder)
        with suppress(Conflict):
            record.remove(version)
            return
    raise LockHeld(LockInfo())
