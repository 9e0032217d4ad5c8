"""One real object under two addresses. Where `id` names it, two may not claim it, but one can take it over."""

from __future__ import annotations

from collections.abc import Hashable

from berm.diagnostics import Diagnostic, warning
from berm.engine.knowledge.facts import Knowledge
from berm.engine.undo.rules import identifiers
from berm.model.addresses import ProviderAddress
from berm.model.plans import REPLACEMENTS, Change, Plan
from berm.values.equality import identity_key, same
from berm.values.marks import bare


def settle_claims(plan: Plan, knowledge: Knowledge) -> None:
    _settle_names(plan, knowledge)
    _spare_shared_objects(plan, knowledge)


def _settle_names(plan: Plan, knowledge: Knowledge) -> None:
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


def _spare_shared_objects(plan: Plan, knowledge: Knowledge) -> None:
    """An import, or a rename that was cut off after its create, leaves an object under an address that is to go."""
    leaving = [
        each
        for each in plan.changes
        if each.action in ("delete", *REPLACEMENTS) and not each.address.deposed
        if not knowledge.of(each.provider.source, each.address.type).state_only
    ]
    types = {each.address.type for each in leaving}
    staying = [each for each in plan.changes if each.address.type in types and each.action in ("no-op", "update")]
    imported = {_known_as(each): each for each in staying if each.importing}
    alike = {_whole(each): each for each in staying}
    for change in filter(_known_as, leaving if staying else ()):
        if heir := imported.get(_known_as(change)):
            detail = (
                f"{heir.address} imports the object that this plan deletes as {change.address}. "
                "Use a moved block in place of the import, or forget the old address with a removed block."
            )
            plan.diagnostics.append(Diagnostic("Imported object would be deleted", detail, heir.span))
        elif change.action == "delete" and (heir := alike.get(_whole(change))):
            change.action = "forget"
            detail = f"{change.address} is only forgotten, because {heir.address} has the very same object."
            plan.diagnostics.append(warning("Old object not deleted", detail, heir.span))


def _known_as(change: Change) -> Hashable | None:
    names = identifiers(bare(change.before))
    return (change.provider, change.address.type, frozenset(names)) if names else None


def _whole(change: Change) -> Hashable:
    return change.provider, change.address.type, identity_key(bare(change.before))
