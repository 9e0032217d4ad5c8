"""Fields that Berm never applied, and that its apply must remove all the same.

The next apply of kubectl or Helm would have removed what the manifest no longer has. So Berm inherits their fields
before its own apply, which then does. No dry run can follow another, so the plan works that result out itself.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from berm.kubernetes.client import Json
from berm.providers.kubernetes.objects import dig
from berm.providers.kubernetes.ownership import MANAGER, matches

APPLIERS = ("helm", "kubectl", "kubectl-client-side-apply")
_PREDECESSORS = (*APPLIERS, "kubectl-create", "kubectl-last-applied")


def _split(live: Json, managers: tuple[str, ...]) -> tuple[list[Json], list[Json]]:
    entries = live["metadata"].get("managedFields") or []
    theirs = [each for each in entries if each.get("manager") in managers and not each.get("subresource")]
    return theirs, [each for each in entries if each not in theirs]


class Legacy(Struct, frozen=True):
    managers: tuple[str, ...]
    defaults: Json
    """A set of fields that the server filled in, and so are nobody's."""

    @classmethod
    def of(cls, live: Json, manifest: Json, managers: tuple[str, ...]) -> Legacy | None:
        """None if there is nothing to inherit."""
        defaults = _stale_defaults(live, manifest)
        return cls((MANAGER, *managers), defaults) if defaults or _split(live, managers)[0] else None

    def inherited(self, live: Json) -> list[Json] | None:
        """`managedFields` once these fields are Berm's."""
        theirs, others = _split(live, self.managers)
        fields = self.defaults
        for each in theirs:
            if each.get("apiVersion") == theirs[0].get("apiVersion"):
                fields = _union(fields, each.get("fieldsV1") or {})
        return [*others, theirs[0] | {"manager": MANAGER, "operation": "Apply", "fieldsV1": fields}] if theirs else None

    def patch(self, live: Json, manifest: Json) -> Json:
        """The merge patch that has the effect of inheriting, and then applying the manifest."""
        theirs, others = ([each.get("fieldsV1") for each in side] for side in _split(live, self.managers))
        after = _applied(live, manifest, list(filter(None, [*theirs, self.defaults])), list(filter(None, others)))
        return _merge_patch(live, after)


def _stale_defaults(live: Json, manifest: Json) -> Json:
    """The server refuses another strategy for as long as the settings of a rolling update are there."""
    name = {"Deployment": "strategy", "StatefulSet": "updateStrategy"}.get(manifest["kind"], "")
    rolling = dig(live, "spec", name, "rollingUpdate")
    if not rolling or dig(manifest, "spec", name, "type") not in ("Recreate", "OnDelete"):
        return {}
    return {"f:spec": {f"f:{name}": {"f:rollingUpdate": {".": {}} | {f"f:{key}": {} for key in rolling}}}}


def without_predecessors(live: Json) -> list[Json] | None:
    """`managedFields` once Berm has applied, if that differs. A field that they shared could never be removed."""
    theirs, others = _split(live, _PREDECESSORS)
    return (others or [{}]) if theirs else None


def _union(first: Json, second: Json) -> Json:
    return first | {name: _union(first.get(name, {}), inner) for name, inner in second.items()}


def _applied(live: Any, wanted: Any, theirs: list[Json], others: list[Json]) -> Any:
    """`theirs` and `others` are the field sets at this place. One that is empty owns the value as a whole."""
    is_whole = bool(theirs or others) and not any(each.keys() - {"."} for each in (*theirs, *others))
    if type(live) is not type(wanted) or not isinstance(live, dict | list) or is_whole:
        return wanted
    fields = dict.fromkeys(field for each in (*theirs, *others) for field in each)
    owned = {step: field for field, step, _ in matches(live, fields)}
    if isinstance(live, dict):
        result, old, places = dict(wanted), live, {step: step for step in live if step in wanted}
    elif not owned:
        return wanted
    else:
        found = {field: step for field, step, _ in matches(wanted, fields)}
        places = {step: found[field] for step, field in owned.items() if field in found}
        result, old = dict(enumerate(wanted)), dict(enumerate(live))
    for step, value in old.items():
        inner = [[each[owned[step]] for each in side if owned.get(step) in each] for side in (theirs, others)]
        if step in places:
            result[places[step]] = _applied(value, result[places[step]], *inner)
        elif inner[1] or not inner[0]:
            is_shared = inner[0] and isinstance(value, dict) and isinstance(live, dict) and all(inner[1])
            result[step if isinstance(live, dict) else ("kept", step)] = (
                _applied(value, {}, *inner) if is_shared else value
            )
    return result if isinstance(live, dict) else list(result.values())


def _merge_patch(before: Any, after: Any) -> Any:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = {key: _merge_patch(before.get(key), item) for key, item in after.items() if before.get(key) != item}
    return dict.fromkeys(before.keys() - after.keys()) | changed
