"""An object's conditions, in the convention that Flux and `kubectl wait` read: Ready, Reconciling and Stalled."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from berm.engine.execution import now
from berm.operator.objects import Condition

LONGEST_MESSAGE = 4000


class Phase(Struct, frozen=True):
    kind: Literal["Ready", "Reconciling", "Stalled"]
    """Stalled waits for a person, and Reconciling for the operator."""
    reason: str
    message: str = ""
    keeps_ready: bool = False
    """What exists is as it was, so that dependents may go on using it."""


_AFTER_RUN = {
    "in sync": Phase("Ready", "InSync"),
    "applied": Phase("Ready", "Applied"),
    "waiting": Phase("Stalled", "AwaitingApproval"),
    "suspended": Phase("Stalled", "Suspended"),
    "rolled back": Phase("Stalled", "RolledBack"),
    "deleted": Phase("Reconciling", "Deleted"),
}


def phase_after(result: str, message: str) -> Phase:
    return replace(_AFTER_RUN.get(result, Phase("Reconciling", "RunFailed")), message=message)


def conditions_for(phase: Phase, earlier: list[Condition]) -> list[Condition]:
    before = {each.type: each for each in earlier}

    def condition(kind: str) -> Condition:
        status, old = str(kind == phase.kind), before.get(kind)
        since = old.last_transition_time if old and old.status == status else now()
        message = phase.message[:LONGEST_MESSAGE]
        return Condition(type=kind, status=status, reason=phase.reason, message=message, last_transition_time=since)

    ready = before["Ready"] if phase.keeps_ready and "Ready" in before else condition("Ready")
    return [ready] if phase.kind == "Ready" else [ready, condition(phase.kind)]
