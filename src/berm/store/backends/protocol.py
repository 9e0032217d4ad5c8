"""What a place must offer to hold state. Journals, history, encryption and lock waiting are built on this, once.

Calls block, and may come from any thread, several at once. Every failure is a `BermError` that names the place and
holds no credential. A backend retries passing network faults itself, and never waits for a lock.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError

DEFAULT_WORKSPACE = "default"


class LockInfo(Struct, frozen=True, kw_only=True, rename="pascal"):
    """Who holds a lock, in the JSON that the peers write."""

    id: str = msgspec.field(default="", name="ID")
    operation: str = ""
    info: str = ""
    """Free text. Berm names the holding process here, so a backend must store it unchanged."""
    who: str = ""
    version: str = ""
    created: str = ""
    """RFC 3339."""
    path: str = ""

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, data: bytes | str) -> LockInfo:
        """A lock that cannot be understood is still a lock: it comes back with every field empty."""
        try:
            return msgspec.json.decode(data, type=cls)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return cls()


class LockHeld(Exception):
    """Someone else has the lock. `holder` has empty fields where the backend cannot tell."""

    def __init__(self, holder: LockInfo) -> None:
        self.holder = holder


class SideDenied(BermError):
    """The credentials do not reach side objects (HTTP 403, missing privilege). Never raised for a passing fault."""


class Side(Protocol):
    """Objects beside one workspace's state, which no peer lists as workspaces. Any call may raise `SideDenied`.

    A name is at most 100 characters of `[a-z0-9-]`, in parts joined by `/`, such as `journal/RUN/00000001`.
    """

    def names(self) -> list[str]:
        """All of them, in any order. Creates nothing: a missing table or folder means none."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, data: bytes) -> None:
        """Create or replace, atomically and durably."""

    def delete(self, names: Sequence[str]) -> None:
        """In any order. A missing one is not an error."""


class Slot(Protocol):
    """One workspace's state and lock, laid out as the peers lay them out."""

    @property
    def location(self) -> str:
        """For messages and `LockInfo.path`. The same in every run, different for each state, and free of secrets."""

    @property
    def side(self) -> Side | None:
        """None where side objects are impossible."""

    def read(self) -> bytes | None:
        """None if nothing is stored. Creates nothing."""

    def write(self, data: bytes) -> None:
        """Replace the state, atomically and durably. Also called without the lock, under `-lock=false`."""

    def lock(self, info: LockInfo) -> str:
        """Try once, raising `LockHeld`. Returns the id that `holds` and `unlock` take, usually `info.id`.

        Works for a workspace that has no state yet. Where locking is not configured, it always succeeds.
        """

    def holds(self, lock_id: str) -> bool:
        """Whether the lock that this slot took is still its own. True where the backend cannot tell."""

    def unlock(self, lock_id: str) -> None:
        """Release the lock with this id, whoever took it; with no lock, do nothing.

        Raises `LockHeld`, and releases nothing, if the lock has another id.
        """

    def holder(self) -> LockInfo | None:
        """None if the state is not locked, or the backend cannot tell. Its `id` is the one `unlock` takes."""


@runtime_checkable
class KeepsBackup(Protocol):
    """A `Slot` whose place has no versions of its own, so that the state from before a command is kept beside it."""

    @property
    def backup_location(self) -> str: ...

    def read_backup(self) -> bytes | None: ...

    def write_backup(self, data: bytes) -> None: ...


class Backend(Protocol):
    def slot(self, workspace: str) -> Slot:
        """Touches nothing: a workspace comes to exist when its state is first written."""

    def workspaces(self) -> list[str]:
        """`default` first, always, and then the others, sorted."""

    def delete_workspace(self, workspace: str) -> None:
        """Remove the state. The caller has already removed the side objects and released the lock."""

    def close(self) -> None:
        """Drop connections."""
