"""One real object under two addresses. Where `id` names it, two may not claim it, but one can take it over."""

from __future__ import annotations

from collections.abc import Hashable

from berm.diagnostics import Diagnostic
from berm.engine.knowledge.facts import Knowledge
from berm.engine.undo.rules import identifiers
from berm.model.addresses import ProviderAddress
from berm.model.plans import REPLACEMENTS, Change, Plan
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


def refuse_deleting_imports(plan: Plan, knowledge: Knowledge) -> None:
    """An import under a new address, with the old block just removed, would delete the object that it imports."""

    def known_as(change: Change) -> Hashable | None:
        names = identifiers(bare(change.before)) if isinstance(change.before, dict) else ()
        return (change.provider, change.address.type, frozenset(names)) if names else None

    imported = {known_as(each): each for each in plan.changes if each.importing and each.action in ("no-op", "update")}
    imported.pop(None, None)
    for change in plan.changes if imported else ():
        heir = imported.get(known_as(change)) if change.action in ("delete", *REPLACEMENTS) else None
        if heir and not knowledge.of(change.provider.source, change.address.type).state_only:
            detail = (
                f"{heir.address} imports the object that this plan deletes as {change.address}. "
                "Use a moved block in place of the import, or forget the old address with a removed block."
            )
            plan.diagnostics.append(Diagnostic("Imported object would be deleted", detail, heir.span))
