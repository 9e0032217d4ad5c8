"""Values as `console` and `output` print them: in the language's syntax, with conversions that show the types."""

from __future__ import annotations

from berm.values.convert import convert
from berm.values.core import SENSITIVE, List, Map, Marked, Set, Value
from berm.values.sets import go_quote
from berm.values.types import COLLECTION_KINDS, DYNAMIC, PRIMITIVE_KINDS, STRING, Null, Type, Unknown

_CONVERSIONS = {List: "tolist", Set: "toset", Map: "tomap"}


def show_value(value: Value, indent: str = "") -> str:
    kind = type(value)
    if kind is Marked:
        if type(value.value) is Unknown:
            return show_value(value.value)
        return "(sensitive value)" if value.marks & SENSITIVE else "(ephemeral value)"
    if kind is Unknown:
        return "(known after apply)"
    if kind is Null:
        return _null(value.type)
    if kind is str:
        return _heredoc(value, indent) if "\n" in value else go_quote(value)
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"\n{inner}{show_value(key, inner)} = {show_value(value[key], inner)}" for key in sorted(value)]
        text = f"{{{''.join(lines)}\n{indent}}}" if value else "{}"
    elif isinstance(value, list):
        lines = [f"\n{inner}{show_value(item, inner)}," for item in value]
        text = f"[{''.join(lines)}\n{indent}]" if value else "[]"
    else:
        return convert(value, STRING)
    return f"{_CONVERSIONS[kind]}({text})" if kind in _CONVERSIONS else text


def _null(of: Type) -> str:
    if of.kind in PRIMITIVE_KINDS:
        return f"to{of.kind}(null)"
    if of.kind in COLLECTION_KINDS:
        return f"to{of.kind}(null) /* of {'dynamic' if of.element is DYNAMIC else of.element.friendly_name} */"
    return "null" if of is DYNAMIC else f"null /* {of.kind} */"


def _heredoc(text: str, indent: str) -> str:
    lines = text.split("\n")
    taken = {line.strip() for line in lines}
    delimiter = "EOT"
    while delimiter in taken:
        delimiter += "_"
    return f"\n{indent}".join([f"<<{'-' if indent else ''}{delimiter}", *lines, delimiter])
