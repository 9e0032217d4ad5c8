"""What must outlast a reconciler: its memory of rollbacks, a suspension, and an approval.

They are side objects of the state, so a replaced container finds them, and so does a person at another checkout. None
holds a secret or needs the state's key or lock, and the configuration is not read: suspending must work in an incident.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import ClassVar, TypeVar

import msgspec
from msgspec import Struct

from berm.diagnostics import error
from berm.store.sides import Sides
from berm.workspace.backend_settings import BackendSettings, recorded
from berm.workspace.directory import Directory
from berm.workspace.storage import Storage

FORMAT_VERSION = 1


class Record(Struct, kw_only=True):
    name: ClassVar[str]
    version: int = FORMAT_VERSION


class Step(Struct, frozen=True, omit_defaults=True):
    address: str
    action: str
    attributes: list[str] = []
    pet: bool = False


class Pending(Struct, frozen=True):
    """A plan that waits for a person. It names attributes, and holds no value."""

    id: str
    revision: str
    reason: str
    summary: str
    steps: list[Step]


class Memory(Record, kw_only=True):
    """Written under the state's lock. Configurations are named by their fingerprints."""

    name = "reconcile/memory"
    applied: str = ""
    applied_revision: str = ""
    attempted: str = ""
    attempted_after: str = ""
    """The newest entry in the history when that attempt began."""
    attempts: int = 0
    rolled_back: list[str] = []
    pending: Pending | None = None


class Suspension(Record, kw_only=True):
    name = "reconcile/suspension"
    since: str
    reason: str


class Approval(Record, kw_only=True):
    name = "reconcile/approval"
    plan: str


R = TypeVar("R", bound=Record)


class Records:
    def __init__(self, storage: Storage) -> None:
        directory = storage.directory
        self._slot = storage.backend.slot(directory.workspace_name)
        self._sides = Sides(self._slot, directory.home)

    @property
    def place(self) -> str:
        return self._sides.describe(self._sides.writable)

    def get(self, kind: type[R]) -> R | None:
        for side, _ in self._sides.named(kind.name):
            try:
                record = msgspec.json.decode(data, type=kind) if (data := side.get(kind.name)) is not None else None
                if record is None or record.version == FORMAT_VERSION:
                    return record
            except (msgspec.DecodeError, UnicodeError):
                pass
            detail = f"{kind.name} {self._sides.describe(side)} is damaged or of a newer format. Upgrade, or delete it."
            raise error("Cannot read the reconciler's record", detail)
        return None

    def put(self, record: Record) -> None:
        self._sides.writable.put(record.name, msgspec.json.encode(record))

    def drop(self, kind: type[Record]) -> None:
        for side, names in self._sides.named(kind.name):
            side.delete(names)

    def require_reconciler(self) -> Memory:
        """Guards against suspending, in the wrong directory, a state that nothing reconciles."""
        if memory := self.get(Memory):
            return memory
        detail = f'"berm reconcile" has not yet planned {self._slot.location}. Run this where it runs.'
        raise error("No reconciler", detail)


@contextmanager
def open_records(directory: Directory) -> Iterator[Records]:
    is_local = any(directory.home.glob("terraform.tfstate*"))
    with closing(Storage(directory, recorded(directory) or (BackendSettings() if is_local else None))) as storage:
        yield Records(storage)
