"""The state file's notation for which parts of an object are sensitive."""

from __future__ import annotations

import msgspec

from berm.values.core import SENSITIVE, BadValue, Object, Path, Value, traits
from berm.values.marks import marked_paths, unmark


def encode_sensitive_paths(value: Value) -> bytes:
    if not traits(value) & SENSITIVE:
        return b"[]"
    return msgspec.json.encode([_steps(value, path) for path in marked_paths(value)])


def decode_sensitive_paths(text: bytes) -> list[Path]:
    if text == b"[]":
        return []
    try:
        return [
            tuple(step["value"] if step["type"] == "get_attr" else _key(step["value"]["value"]) for step in path)
            for path in msgspec.json.decode(text) or ()
        ]
    except (TypeError, KeyError, msgspec.DecodeError) as cause:
        raise BadValue("sensitive_attributes is not a list of paths") from cause


def _key(key: object) -> str | int:
    # A set's element is its own key; any step into a set marks all of it.
    return key if isinstance(key, str | int) else 0


def _steps(value: Value, path: Path) -> list[object]:
    steps: list[object] = []
    for step in path:
        value = unmark(value)[0]
        if type(value) is Object:
            steps.append({"type": "get_attr", "value": step})
        else:
            key = {"value": step, "type": "number" if isinstance(step, int) else "string"}
            steps.append({"type": "index", "value": key})
        value = value[step]
    return steps
