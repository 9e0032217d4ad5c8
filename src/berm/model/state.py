"""What Berm remembers between runs, the journal's records, and the engine's view of where they are kept."""

from __future__ import annotations

from typing import Any, Literal, Protocol

from msgspec import Struct

from berm.model.addresses import Address, ProviderAddress
from berm.values.core import Value


class StoredObject(Struct, frozen=True, kw_only=True, gc=False):
    """An object as the state file holds it. Only its provider can say what `attributes` means."""

    provider: ProviderAddress
    attributes: bytes
    """JSON, in any layout. Empty when a very old state has `flat_attributes` instead."""
    schema_version: int = 0
    sensitive_attributes: bytes = b"[]"
    """JSON, as in the state file; see `berm.model.sensitive_paths`."""
    private: bytes = b""
    identity: bytes = b""
    """JSON, or empty."""
    identity_version: int = 0
    dependencies: tuple[str, ...] = ()
    tainted: bool = False
    create_before_destroy: bool = False
    flat_attributes: dict[str, str] | None = None
    skip_destroy: bool = False
    """OpenTofu's record of `lifecycle { destroy = false }`: the object is to be forgotten, never deleted."""


class StoredOutput(Struct, frozen=True):
    value: Value
    """Without marks."""
    sensitive: bool = False


class Intent(Struct, frozen=True, kw_only=True, gc=False):
    """Journalled before a provider call that changes something."""

    id: str
    """Unique across runs."""
    address: Address
    action: Literal["create", "update", "delete"]
    before: StoredObject | None = None
    planned: StoredObject | None = None
    """Unknown values are null."""
    absent_before: bool = False
    """A lookup just before this create found nothing."""


class Outcome(Struct, frozen=True, gc=False):
    """Journalled after a provider call, or alone for a change that touches only the state."""

    writes: tuple[tuple[Address, StoredObject | None], ...]
    """What each address now holds; None removes it."""
    settles: str = ""
    """The id of the intent that this answers."""


class State(Struct, kw_only=True):
    lineage: str = ""
    """Empty, with serial 0, when nothing was ever stored."""
    serial: int = 0
    objects: dict[Address, StoredObject] = {}
    outputs: dict[str, StoredOutput] = {}
    check_results: Any = None
    """Plain data, as in the state file."""
    doubts: dict[str, Intent] = {}
    """Intents with no outcome, by id. They are kept with the state until something settles them."""

    def copy(self) -> State:
        return State(
            lineage=self.lineage,
            serial=self.serial,
            objects=dict(self.objects),
            outputs=dict(self.outputs),
            check_results=self.check_results,
            doubts=dict(self.doubts),
        )

    def take(self, record: Intent | Outcome) -> None:
        """Apply one journal record, during a run and when replaying one alike."""
        if isinstance(record, Intent):
            self.doubts[record.id] = record
            return
        self.doubts.pop(record.settles, None)
        for address, stored in record.writes:
            if stored is None:
                self.objects.pop(address, None)
            else:
                self.objects[address] = stored


class Recording(Protocol):
    """One run's changes to a state, made durable as they happen. Each record is `take`n by `state` at once."""

    @property
    def id(self) -> str:
        """Sorts by time."""

    @property
    def state(self) -> State: ...

    async def intend(self, intent: Intent) -> None:
        """Returns once the intent is durable. Raises `BermError` if it cannot be, or if the lock was lost."""

    def record(self, outcome: Outcome) -> None:
        """Never fails or blocks: the outcome is written at once in the background, or else by `finish`."""

    async def finish(self) -> None:
        """Write `state` and drop the journal, keeping its doubts. Raises `BermError`, having saved a copy."""


class Store(Protocol):
    """One workspace's state. Writing needs the lock, which the caller holds."""

    def read(self) -> State:
        """With any leftover journal replayed in memory."""

    def write(self, state: State) -> None:
        """Replace the state, if it differs, setting `state.lineage` and `state.serial`; then drop the journal."""

    async def begin(self, state: State) -> Recording:
        """Start a run from `state`, which is what `read` gave with the plan's refresh and moves applied."""

    def add_history(self, run_id: str, document: bytes) -> None:
        """Replaces an entry with the same id."""

    def history_ids(self) -> list[str]:
        """Oldest first."""

    def read_history(self, run_id: str) -> bytes: ...
