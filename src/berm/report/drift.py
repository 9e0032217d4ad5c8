"""Chooses which of the changes made outside Berm are worth a reader's attention."""

from __future__ import annotations

from berm.model.addresses import Address
from berm.model.plans import Change, Plan
from berm.values.core import List, Marked, Path, Tuple, Value, rebuilt
from berm.values.equality import same


def relevant_drift(plan: Plan) -> list[tuple[Change, Value]]:
    """Each drifted object with the value to show for it, in which only the attributes that the plan uses differ."""
    if plan.options.mode == "refresh-only":
        return [(change, change.after) for change in plan.drift]
    used: dict[Address, list[Path]] = {}
    for address, path in plan.relevant:
        used.setdefault(address, []).append(path)
    found = []
    for change in plan.drift:
        address = change.address
        paths = used.get(address, []) + (used.get(address.resource, []) if address.key is not None else [])
        if paths and change.action != "no-op":
            after = _changed_only_at(change.before, change.after, paths)
            if not same(change.before, after):
                found.append((change, after))
    return found


def _changed_only_at(before: Value, after: Value, paths: list[Path]) -> Value:
    if not all(paths) or type(before) is Marked or type(after) is Marked or type(before) is not type(after):
        return after
    below: dict[str | int, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    if isinstance(before, dict):
        entries = {key: item for key, item in before.items() if key not in below}
        for key in below.keys() & after.keys():
            entries[key] = _changed_only_at(before.get(key), after[key], below[key])
        return rebuilt(before, entries)
    if type(before) in (List, Tuple) and len(before) == len(after):
        items = [_changed_only_at(old, after[i], below[i]) if i in below else old for i, old in enumerate(before)]
        return rebuilt(before, items)
    return after
