"""Types whose `id` names one real object: two addresses may not claim it, but one can take it over from another."""

from __future__ import annotations

from berm.diagnostics import Diagnostic
from berm.engine.knowledge.facts import Knowledge
from berm.model.addresses import ProviderAddress
from berm.model.plans import Change, Plan
from berm.values.equality import same
from berm.values.marks import bare


def settle_claims(plan: Plan, knowledge: Knowledge) -> None:
    named = [each for each in plan.changes if knowledge.of(each.provider.source, each.address.type).named]
    claimed: dict[tuple[ProviderAddress, str], Change] = {}
    adopted: dict[str, list[Change]] = {}
    for change in named:
        name = change.after.get("id") if isinstance(change.after, dict) else None
        if type(name) is not str:
            continue
        first = claimed.setdefault((change.provider, name), change)
        if first is not change:
            detail = f"{first.address}, at {first.span}, is {name} too. Remove one of the two."
            plan.diagnostics.append(Diagnostic("Duplicate object", detail, change.span, address=str(change.address)))
        if change.action != "create":
            adopted.setdefault(change.before["id"], []).append(change)
    for change in named:
        # Deleting it under its old address would delete what the new one now stands for.
        heirs = adopted.get(change.before["id"], ()) if change.action == "delete" else ()
        if any(heir.provider == change.provider or same(bare(heir.before), bare(change.before)) for heir in heirs):
            change.action = "forget"
