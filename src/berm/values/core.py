"""How values are represented.

| Value | Python |
|---|---|
| string, bool | `str` (in NFC), `bool` |
| number | `int` if whole, otherwise `Decimal`; never `float` (see `numbers`) |
| null, unknown | `Null`, `Unknown`; never `None` |
| list, set, map | `List`, `Set`, `Map`, whose elements all have the type `element` |
| tuple, object | `Tuple`, `Object` |
| sensitive or ephemeral | `Marked`, around any of the above, at any depth except inside a set |

Containers are subclasses of `list` and `dict`, so that indexing, comparing and encoding them runs in C. They are never
changed once built, which lets each remember its type, traits and size. Mappings are in no particular order: sort the
keys wherever order shows. Python's `==` takes `True` for `1` and a list for a tuple; `equality` has the language's own.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import Struct

from berm.values.types import (
    BOOL,
    DYNAMIC,
    NUMBER,
    STRING,
    Null,
    Type,
    Unknown,
    list_of,
    map_of,
    object_of,
    set_of,
    tuple_of,
)

Value: TypeAlias = Any
Path: TypeAlias = tuple[str | int, ...]
"""Attribute names, map keys and indexes, leading into a value."""

SENSITIVE = 1
EPHEMERAL = 2
MARKS = SENSITIVE | EPHEMERAL
UNKNOWN = 4

WORTH_REMEMBERING = 32
"""From this length on, a container keeps the copies that are made of it in other forms."""

NULL = DYNAMIC.null
ANY_UNKNOWN = DYNAMIC.unknown


class Marked(Struct, frozen=True, gc=False):
    """Make one with `marks.mark`. `value` is never itself `Marked`."""

    value: Value
    marks: int


class _Container:
    """What is costly to work out about a container, and is often asked again for each element of another."""

    cached_type: Type | None = None
    cached_traits: int | None = None
    cached_extent: tuple[int, int, int] | None = None
    cached_positions: dict[object, int] | None = None
    cached_bare: Value = None
    cached_conversion: tuple[Type, Value] | None = None


class Tuple(list[Value], _Container):
    pass


class Object(dict[str, Value], _Container):
    cached_msgpack: tuple[Type, bytes] | None = None


class List(list[Value], _Container):
    def __init__(self, items: Iterable[Value], element: Type) -> None:
        self += items
        self.element = element


class Set(list[Value], _Container):
    """Unique elements in canonical order. Make one with `sets.make_set`, unless the items are so already."""

    def __init__(self, items: Iterable[Value], element: Type) -> None:
        self += items
        self.element = element


class Map(dict[str, Value], _Container):
    def __init__(self, items: Any, element: Type) -> None:
        self.update(items)
        self.element = element


class BadValue(Exception):
    """A value that does not fit its use. The caller knows the source span, and turns this into a diagnostic."""

    def __init__(self, message: str, path: Path = ()) -> None:
        self.message = message
        self.path = path

    def within(self, step: str | int) -> BadValue:
        return BadValue(self.message, (step, *self.path))

    def __str__(self) -> str:
        steps = (f"element {step}: " if isinstance(step, int) else f'"{step}": ' for step in self.path)
        return "".join(steps) + self.message


def type_of(value: Value) -> Type:
    kind = type(value)
    if kind is str:
        return STRING
    if kind is Null or kind is Unknown:
        return value.type
    if kind is Object:
        if value.cached_type is None:
            value.cached_type = object_of({name: type_of(item) for name, item in value.items()})
        return value.cached_type
    if kind is Tuple:
        if value.cached_type is None:
            value.cached_type = tuple_of([type_of(item) for item in value])
        return value.cached_type
    if kind is bool:
        return BOOL
    if kind is List:
        return list_of(value.element)
    if kind is Map:
        return map_of(value.element)
    if kind is Set:
        return set_of(value.element)
    return type_of(value.value) if kind is Marked else NUMBER


CONTAINERS = frozenset({Tuple, Object, List, Set, Map})
_NOT_PLAIN = CONTAINERS | {Unknown, Marked}


def traits(value: Value) -> int:
    """Which of `SENSITIVE`, `EPHEMERAL` and `UNKNOWN` occur anywhere in the value. Constant time after the first."""
    kind = type(value)
    if kind not in _NOT_PLAIN:
        return 0
    if kind is Unknown:
        return UNKNOWN
    if kind is Marked:
        return value.marks | traits(value.value)
    found = value.cached_traits
    if found is None:
        found = 0
        for item in value.values() if kind is Object or kind is Map else value:
            if type(item) in _NOT_PLAIN:
                found |= traits(item)
        value.cached_traits = found
    return found


def is_wholly_known(value: Value) -> bool:
    return not traits(value) & UNKNOWN


def is_null(value: Value) -> bool:
    """Looks through marks."""
    return type(value) is Null or (type(value) is Marked and type(value.value) is Null)


def is_unknown(value: Value) -> bool:
    """Looks through marks, but not into containers."""
    return type(value) is Unknown or (type(value) is Marked and type(value.value) is Unknown)


def rebuilt(container: Value, items: Any) -> Value:
    """A container of the same sort with other items (a dict, for a mapping), which must have the same types."""
    kind = type(container)
    if kind is Object or kind is Tuple:
        return kind(items)
    return kind(items, container.element)
