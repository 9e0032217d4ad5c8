"""JSON exactly as Go writes it, since the text ends up in attributes that are compared byte for byte."""

from __future__ import annotations

from berm.values.core import Value
from berm.values.json_codec import to_json

_ESCAPED = "<>&\u2028\u2029"


def json_text(value: Value) -> str:
    text = to_json(value).decode()
    for character in _ESCAPED:
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text
