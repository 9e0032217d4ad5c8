"""What must be true of a plan before it is applied, beyond what the engine checks."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import BermError, error
from berm.model.addresses import Address
from berm.model.plans import REPLACEMENTS, Change, Plan
from berm.model.settings import Settings
from berm.model.state import State
from berm.store.comparison import same_content

_NAMED_PETS = 10


class Declined(BermError):
    """The plan was not approved."""


def check_complete(plan: Plan) -> None:
    if plan.errored:
        raise error("Cannot apply incomplete plan", "Making this plan met an error. Correct it, and plan again.")


def check_current(plan: Plan, stored: State) -> None:
    base = plan.base
    if base.lineage and stored.lineage != base.lineage:
        detail = "The plan was made for a state of another lineage than the one stored now. Plan again."
        raise error("Saved plan does not match the given state", detail)
    if (stored.lineage, stored.serial) != (base.lineage, base.serial) or not same_content(stored, base):
        raise error("Saved plan is stale", "The state has changed since this plan was made. Plan again.")


def check_unattended(plan: Plan, settings: Settings) -> None:
    """With nobody to read the plan, data is deleted only on request."""
    if plan.options.mode != "destroy" and not plan.options.allow_data_loss:
        check_data_loss([name for change in plan.changes for name in pets_lost(change)], settings)


def pets_lost(change: Change) -> list[str]:
    whole = [str(change.address)] if change.pet and change.action in ("delete", *REPLACEMENTS) else []
    return [*whole, *(f"{part.name} in {change.address}" for part in change.parts if part.loses_data)]


def check_data_loss(lost: Sequence[Address | str], settings: Settings) -> None:
    if lost and not settings.allow_data_loss:
        lines = [f"  - {address}" for address in lost[:_NAMED_PETS]]
        if len(lost) > _NAMED_PETS:
            lines.append(f"  - and {len(lost) - _NAMED_PETS} more")
        advice = "Nothing was changed. If that is meant, pass -allow-data-loss, or approve the plan at the prompt."
        detail = "\n".join(["This plan deletes or replaces objects that hold data:", *lines, advice])
        raise error("Data loss not allowed", detail)
