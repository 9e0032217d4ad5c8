"""What-if reports differences that no deployment removes, such as properties that Azure fills in itself.

Those that it still reports just after a successful deployment are recorded in the state, as digests. A difference is
passed over later only if the resource, the property, the live value and the wanted value are all the same.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

_DIGITS = 20


def fingerprint(resource_id: str, path: str, delta: Mapping[str, Any]) -> str:
    """A resource that what-if does not find at all has no `path` and an empty `delta`."""
    return f"{_digest(resource_id.lower(), path, delta.get('before'))}-{_digest(delta.get('after'))}"


def _digest(*plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:_DIGITS]


class Noise:
    def __init__(self, recorded: Collection[str], whatever_is_wanted: bool = False) -> None:
        self._length = _DIGITS if whatever_is_wanted else None
        self._known = {each[: self._length] for each in recorded}

    def __contains__(self, mark: str) -> bool:
        return mark[: self._length] in self._known
