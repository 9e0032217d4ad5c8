"""What an apply did, in enough detail to undo it, and what came of undoing it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from berm.diagnostics import Diagnostic
from berm.model.addresses import Address
from berm.model.plans import Action, Undo
from berm.model.state import State, StoredObject


class Effect(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One planned change, and as much as is known of how it went."""

    address: Address
    action: Action
    before: StoredObject | None = None
    """As the plan's refresh found it live."""
    after: StoredObject | None = None
    planned: StoredObject | None = None
    """Only for a create or update that failed, whose `after` need not show all that it changed."""
    started: bool = False
    failed: bool = False
    seconds: float = 0
    """That its create took."""
    deposed: str = ""
    """The key that a create-first replacement gives the old object."""
    absent_before: bool = False
    """A lookup just before the create found nothing."""
    overwrote: StoredObject | None = None
    """What that lookup found instead."""
    provisioned: bool = False
    write_only: bool = False
    imported: bool = False
    stage: int = 0
    pet_parts: bool = False
    """It creates, deletes or replaces a part that holds data."""


class Move(Struct, frozen=True):
    source: Address
    destination: Address
    original: StoredObject | None = None
    """Only when the move changed the object's type."""


class Counts(Struct):
    added: int = 0
    changed: int = 0
    destroyed: int = 0
    imported: int = 0
    forgotten: int = 0


class Run(Struct, kw_only=True):
    """An entry in the history. It is written before the first change, and again with the outcome."""

    id: str
    started: str
    lineage: str = ""
    """Of the state that it changed."""
    kind: Literal["apply", "destroy", "rollback"]
    status: Literal["unfinished", "succeeded", "failed", "interrupted", "rolled back", "partly rolled back"] = (
        "unfinished"
    )
    counts: Counts
    effects: list[Effect] = []
    moves: list[Move] = []
    reads: dict[str, dict[str, list[str]]] = {}
    """For each changed resource, the attributes that it reads of each updated one; "" stands for all of them."""
    outputs_before: bytes = b"{}"
    """JSON."""
    outputs_after: bytes = b""
    """Empty if the apply did not end, or was undone at once."""
    undoes: str = ""
    """For a rollback, the id of the apply."""


class UndoStep(Struct, kw_only=True):
    """What a rollback will do about one effect. With `how` "leave", `undo.reason` says why."""

    effect: Effect
    how: Literal["revert", "remove", "recreate", "replace", "restore", "leave"]
    current: StoredObject | None
    undo: Undo
    pet: bool = False
    can_delete: bool = False
    """It is kept only by default: a later rollback deletes it if asked to."""


class RollbackPlan(Struct, kw_only=True):
    run: Run
    base: State
    steps: list[UndoStep]


class Undone(Struct, frozen=True):
    address: Address
    result: Literal["restored", "removed", "partial", "kept", "left"]
    """`kept` is by design; `left` could not be put back; `partial` was put back with a difference."""
    reason: str = ""


class Applied(Struct, kw_only=True):
    state: State
    counts: Counts
    diagnostics: list[Diagnostic]
    run_id: str = ""
    """Empty if nothing changed, so that there is no history entry."""
    rollback: list[Undone] | None = None
    """None if no rollback ran."""

    @property
    def failed(self) -> bool:
        return any(item.severity == "error" for item in self.diagnostics)
