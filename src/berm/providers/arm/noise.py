"""What-if reports differences that no deployment removes, such as properties that Azure fills in itself.

Those that it still reports just after a successful deployment are recorded in the state, as digests. A difference is
passed over later only if the resource, the property, the live value and the wanted value are all the same. One that
could be real is recorded as doubtful, and is then listed as not checked.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct

_DIGITS = 20
_DOUBTFUL = "?"


class Difference(Struct, frozen=True):
    name: str
    contradicts: bool = False
    """The template gives a value, and the resource has another."""


def fingerprint(resource_id: str, path: str, delta: Mapping[str, Any]) -> str:
    """A resource that what-if does not find at all has no `path` and an empty `delta`."""
    return f"{_digest(resource_id.lower(), path, delta.get('before'))}-{_digest(delta.get('after'))}"


def _digest(*plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:_DIGITS]


def contradicts(delta: Mapping[str, Any]) -> bool:
    """Azure respells values, as with "West Europe" for "westeurope", and gives asterisks for some."""
    live, wanted = (str(delta.get(side)).lower().replace(" ", "") for side in ("before", "after"))
    return delta["propertyChangeType"] == "Modify" and live != wanted and set(live) != {"*"}


class Noise:
    def __init__(self, recorded: Collection[str], whatever_is_wanted: bool = False) -> None:
        self._length = _DIGITS if whatever_is_wanted else None
        self._doubts = {each.removesuffix(_DOUBTFUL)[: self._length]: each.endswith(_DOUBTFUL) for each in recorded}

    def __contains__(self, mark: str) -> bool:
        return mark[: self._length] in self._doubts

    def doubts(self, mark: str) -> bool:
        return self._doubts.get(mark[: self._length], False)

    def renewed(self, found: Mapping[str, Difference], before: Collection[str], is_volatile: bool) -> dict[str, str]:
        """What to record of each difference `found` after a deployment. Those in `before` it should have removed."""
        records = {}
        for mark, difference in found.items():
            survived = mark in before and mark not in self
            if not (survived and difference.contradicts):
                is_doubtful = survived or self.doubts(mark) or (difference.contradicts and not is_volatile)
                records[mark] = mark + _DOUBTFUL * is_doubtful
        return records
