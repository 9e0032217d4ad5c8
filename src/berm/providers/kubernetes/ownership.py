"""Whose field is whose, going by an object's `managedFields`.

A controller's fields are none of Berm's business: they are neither shown nor written. A change made by hand is drift.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from berm.kubernetes.client import Json
from berm.values.core import Path

MANAGER = "berm"
# A client that does not name itself gets the first word of its user agent.
_HAND_TOOLS = (
    *("kubectl", "helm", "k9s", "dashboard", "headlamp", "node-fetch", "mozilla", "before-first-apply"),
    *("unknown", "curl", "python", "openapi-generator", "go-http-client"),
)
_GONE = object()


def _entries(live: Json) -> list[Json]:
    return [each for each in live["metadata"].get("managedFields") or () if each.get("subresource") != "status"]


def _is_controller(entry: Json) -> bool:
    manager = entry.get("manager", "unknown").lower()
    return manager not in (MANAGER, "oc") and not manager.startswith(_HAND_TOOLS)


def is_ours(live: Json) -> bool:
    return any(each.get("manager") == MANAGER for each in _entries(live))


def previous_manager(live: Json) -> str:
    return next((each["manager"] for each in _entries(live) if each.get("manager")), "nobody")


def without_foreign(document: Json, live: Json, dropped: list[tuple[Json, Path, Any]] | None = None) -> Json:
    """The document without what only controllers own in `live`. `dropped` gets the entry, path and value of each."""
    entries = _entries(live)
    controllers = [each for each in entries if _is_controller(each)]
    shared = [each.get("fieldsV1") or {} for each in entries if not _is_controller(each)] if controllers else []
    for entry in controllers:
        found: list[tuple[Path, Any]] = []
        document = _without(document, entry.get("fieldsV1") or {"f:": {}}, shared, (), found)
        if dropped is not None:
            dropped += [(entry, path, value) for path, value in found]
    return document


def _without(value: Any, theirs: Json, shared: list[Json], path: Path, dropped: list[tuple[Path, Any]]) -> Any:
    if not theirs.keys() - {"."}:
        if shared or (theirs and value and isinstance(value, dict | list)):
            return value
        dropped.append((path, value))
        return _GONE
    if not isinstance(value, dict | list):
        return value
    parts: dict[Any, Any] = dict(value) if isinstance(value, dict) else dict(enumerate(value))
    for field, step, keys in matches(value, theirs):
        inner = _without(parts[step], theirs[field], [s[field] for s in shared if field in s], (*path, step), dropped)
        if inner is _GONE:
            del parts[step]
        else:
            parts[step] = {key: parts[step][key] for key in keys if key in parts[step]} | inner if keys else inner
    if value and not parts and not shared and path:
        return _GONE
    return parts if isinstance(value, dict) else list(parts.values())


def matches(value: Any, fields: Json) -> Iterator[tuple[str, str | int, Json]]:
    """Each field of the set that the value has: its name there, its key or index, and what identifies a list's item."""
    for field in fields:
        sort, _, text = field.partition(":")
        if isinstance(value, dict):
            if sort == "f" and text in value:
                yield field, text, {}
        elif sort in ("k", "v"):
            wanted = msgspec.json.decode(text)
            for index, item in enumerate(value):
                if item == wanted if sort == "v" else _has_keys(item, wanted):
                    yield field, index, wanted if sort == "k" else {}
                    break


def _has_keys(item: Any, keys: Json) -> bool:
    """A port's protocol is a key that the server fills in."""
    return isinstance(item, dict) and all(item.get(k, "TCP" if k == "protocol" else None) == v for k, v in keys.items())


def restoring(earlier: Json, current: Json, live: Json) -> Json:
    """What to apply to get from `current` back to `earlier`, claiming no more fields than that takes."""
    own: Json = next((each["fieldsV1"] for each in _entries(live) if each.get("manager") == MANAGER), {})
    return _restoring(earlier, current, own)


def _restoring(earlier: Json, current: Json, own: Json) -> Json:
    wanted = {}
    for key, value in earlier.items():
        fields, now = own.get(f"f:{key}"), current.get(key)
        if fields is not None or value != now:
            is_divisible = fields != {} and isinstance(value, dict) and isinstance(now, dict)
            wanted[key] = _restoring(value, now, fields or {}) if is_divisible else value  # type: ignore[arg-type]
    return wanted
