"""Sets, in the peers' canonical order, which shows in `tolist`, in `for` expressions and in state."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal

from berm.values.core import MARKS, UNKNOWN, Map, Object, Set, Value, traits
from berm.values.equality import identity_key
from berm.values.marks import bare, mark
from berm.values.types import PRIMITIVE_KINDS, Null, Type, Unknown

_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', (f"\\{letter}" for letter in 'abfnrtv\\"'), strict=True))


def make_set(items: Iterable[Value], element: Type) -> Value:
    """The items must have the type `element`. Their marks move to the set, so the result may be `Marked`."""
    marks = 0
    known: dict[object, Value] = {}
    partly_known, unknown, null = [], [], []
    for item in items:
        found = traits(item)
        if found & MARKS:
            marks |= found & MARKS
            item = bare(item)
        if type(item) is Null:
            null = [item]
        elif type(item) is Unknown:
            unknown.append(item)
        elif found & UNKNOWN:
            partly_known.append(item)  # It may turn out different from any other.
        else:
            known.setdefault(identity_key(item), item)
    ordered = [*known.values(), *partly_known]
    if len(ordered) > 1:
        ordered.sort(key=None if element.kind in PRIMITIVE_KINDS else _sort_text)
    return mark(Set(ordered + unknown + null, element), marks)


def has_known_length(elements: Set) -> bool:
    """Unknown elements may turn out equal to others."""
    return len(elements) < 2 or not traits(elements) & UNKNOWN


def go_quote(text: str) -> str:
    """A string as Go's `%q` writes it."""
    if text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    return '"' + "".join(map(_go_escape, text)) + '"'


def _go_escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _sort_text(value: Value) -> str:
    """The peers order compound elements by this rendering."""
    kind = type(value)
    if kind is str:
        return go_quote(value)
    if kind is Null:
        return "~"
    if kind is Unknown:
        return "?"
    if kind is bool:
        return "T" if value else "F"
    if kind is Object:
        return "<" + "".join([_sort_text(value[name]) + ";" for name in sorted(value)]) + ">"
    if kind is Map:
        return "{" + "".join([f"{go_quote(key)}:{_sort_text(value[key])};" for key in sorted(value)]) + "}"
    if isinstance(value, list):
        inner = "".join([_sort_text(item) + ";" for item in value])
        return f"[{inner}]" if hasattr(value, "element") else f"<{inner}>"
    return f"{float(Decimal(value)):.10g}"
