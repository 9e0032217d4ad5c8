"""JSON exactly as Go writes it, since the text ends up in attributes that are compared byte for byte."""

from __future__ import annotations

from decimal import Decimal

from berm.values.core import BadValue, Value
from berm.values.json_codec import to_json

_ESCAPED = "<>&\u2028\u2029"


def json_text(value: Value) -> str:
    text = to_json(value).decode()
    if 'Inf"' in text and _has_infinity(value):
        raise BadValue("infinity cannot be written as JSON")
    for character in _ESCAPED:
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def _has_infinity(value: Value) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_infinity, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Decimal) and value.is_infinite()
