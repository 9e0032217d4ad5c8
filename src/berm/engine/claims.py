"""One real object under two addresses. Where `id` names it, two may not claim it, but one can take it over."""

from __future__ import annotations

from collections.abc import Hashable

from berm.diagnostics import Diagnostic, warning
from berm.engine.knowledge.facts import Knowledge
from berm.engine.undo.rules import IDENTIFIERS, identifiers, is_set
from berm.model.addresses import ProviderAddress
from berm.model.plans import REPLACEMENTS, Change, Plan
from berm.values.core import Tuple, is_wholly_known
from berm.values.equality import identity_key, same
from berm.values.marks import bare


def settle_claims(plan: Plan, knowledge: Knowledge) -> None:
    _settle_names(plan, knowledge)
    _refuse_namesakes(plan, knowledge)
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


def _refuse_namesakes(plan: Plan, knowledge: Knowledge) -> None:
    claimed: dict[Hashable, Change] = {}
    for change in plan.changes:
        names = knowledge.of(change.provider.source, change.address.type).unique_by
        if not names or not isinstance(after := bare(change.after), dict):
            continue
        place = Tuple(after[name] for name in names)
        if not is_wholly_known(place):
            continue
        if (first := claimed.setdefault((change.address.type, identity_key(place)), change)) is not change:
            detail = f"{first.address} has the same {names[-1]}, in the same place. Give one of the two another."
            plan.diagnostics.append(Diagnostic("Duplicate object", detail, change.span, address=str(change.address)))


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
    imported: dict[Hashable, list[Change]] = {}
    for each in staying:
        if each.importing:
            imported.setdefault(_known_as(each), []).append(each)
    alike = {_whole(each): each for each in staying}
    for change in filter(_known_as, leaving if staying else ()):
        namesakes = imported.get(_known_as(change), [])
        if heir := next((each for each in namesakes if _is_surely_same(change, each)), None):
            detail = (
                f"{heir.address} imports the object that this plan deletes as {change.address}. "
                "Use a moved block in place of the import, or forget the old address with a removed block."
            )
            plan.diagnostics.append(Diagnostic("Imported object would be deleted", detail, heir.span))
        elif change.action == "delete" and (heir := alike.get(_whole(change))):
            change.action = "forget"
            detail = f"{change.address} is only forgotten, because {heir.address} has the very same object."
            plan.diagnostics.append(warning("Old object not deleted", detail, heir.span))
        elif namesakes:
            detail = (
                f"{namesakes[0].address} imports an object with the id of {change.address}, which this plan deletes. "
                "Their values differ. If they are one object all the same, use a moved block in place of the import."
            )
            plan.diagnostics.append(warning("Imported object may be deleted", detail, namesakes[0].span))


def _is_surely_same(leaving: Change, imported: Change) -> bool:
    """Unlike an ARN, an id can repeat under another parent or in another region. An import leaves some values unset."""
    one, two = bare(leaving.before), bare(imported.before)
    if any(is_set(one.get(name)) for name in IDENTIFIERS if name != "id"):
        return True
    texts = (name for name, value in one.items() if type(value) is str is type(two[name]) and value and two[name])
    return all(one[name] == two[name] for name in texts)


def _known_as(change: Change) -> Hashable | None:
    names = identifiers(bare(change.before))
    return (change.provider, change.address.type, frozenset(names)) if names else None


def _whole(change: Change) -> Hashable:
    return change.provider, change.address.type, identity_key(bare(change.before))
