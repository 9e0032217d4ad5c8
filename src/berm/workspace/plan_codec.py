"""A `Plan` as MessagePack-ready data, and back. docs/saved-plans.md describes the form.

It follows the model's records field by field, so a plan can be read only by the version of Berm that wrote it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from berm.diagnostics import Diagnostic, SourceFile, Span
from berm.model import addresses, plans
from berm.model.state import State
from berm.store.statefile import decode_state, encode_state
from berm.values import msgpack_codec
from berm.values.core import CONTAINERS, EPHEMERAL, SENSITIVE, Marked, Value, rebuilt, traits, type_of
from berm.values.marks import bare, mark, mark_paths, marked_paths
from berm.values.types import Type, type_from_json, type_to_json

_RECORDS: dict[str, type[Struct]] = {
    record.__name__: record
    for record in (Diagnostic, Span, *vars(addresses).values(), *vars(plans).values())
    if isinstance(record, type) and issubclass(record, Struct) and record not in (Struct, State)
}
_PLAIN = frozenset({str, bool, bytes, type(None)})
_LARGEST_PLAIN = 2**63 - 1


def layout() -> dict[str, list[str]]:
    """The fields of each record. A reader whose own differ cannot read the plan."""
    return {name: list(record.__struct_fields__) for name, record in _RECORDS.items()}


class Packer:
    """`sources` and `types` gather what the packed data refers to by index."""

    def __init__(self) -> None:
        self.sources: dict[SourceFile, int] = {}
        self._types: dict[Type, int] = {}

    @property
    def types(self) -> list[Any]:
        return [type_to_json(each) for each in self._types]

    def pack(self, item: Any) -> Any:
        kind = type(item)
        if kind in _PLAIN or (kind is int and abs(item) <= _LARGEST_PLAIN):
            return item
        if kind is list or kind is tuple:
            return [kind.__name__, *map(self.pack, item)]
        if kind is dict:
            return ["dict", *[self.pack(part) for entry in item.items() for part in entry]]
        if _RECORDS.get(kind.__name__) is kind:
            return [kind.__name__, *map(self.pack, astuple(item))]
        if kind is SourceFile:
            return ["source", self.sources.setdefault(item, len(self.sources))]
        if kind is State:
            return ["state", encode_state(item), item.lineage]
        return self._value(item)

    def _value(self, value: Value) -> list[Any]:
        paths = []
        if traits(value) & EPHEMERAL:
            value = _without_ephemeral(value)
        if traits(value) & SENSITIVE:
            paths, value = list(marked_paths(value)), bare(value)
        declared = type_of(value)
        return [
            "value",
            self._types.setdefault(declared, len(self._types)),
            msgpack_codec.encode(value, declared),
            paths,
        ]


def _without_ephemeral(value: Value) -> Value:
    """Apply evaluates these again."""
    if type(value) is Marked:
        return type_of(value).null if value.marks & EPHEMERAL else mark(_without_ephemeral(value.value), value.marks)
    if type(value) not in CONTAINERS:
        return value
    if isinstance(value, dict):
        return rebuilt(value, {key: _without_ephemeral(item) for key, item in value.items()})
    return rebuilt(value, map(_without_ephemeral, value))


class Unpacker:
    def __init__(self, sources: list[SourceFile], types: list[Any]) -> None:
        self._types = [type_from_json(each) for each in types]
        self._leaves: dict[str, Callable[..., Any]] = {
            "source": sources.__getitem__,
            "state": _state,
            "value": self._value,
        }

    def unpack(self, item: Any) -> Any:
        if type(item) is not list:
            return item
        tag, *parts = item
        if tag in self._leaves:
            return self._leaves[tag](*parts)
        parts = [self.unpack(part) if type(part) is list else part for part in parts]
        if tag == "list":
            return parts
        if tag == "tuple":
            return tuple(parts)
        if tag == "dict":
            return dict(zip(parts[::2], parts[1::2], strict=True))
        record = _RECORDS[tag]
        return record(**dict(zip(record.__struct_fields__, parts, strict=True)))

    def _value(self, type_index: int, data: bytes, paths: list[list[str | int]]) -> Value:
        value = msgpack_codec.decode(data, self._types[type_index])
        return mark_paths(value, map(tuple, paths)) if paths else value


def _state(data: bytes, lineage: str) -> State:
    state = decode_state(data, "The saved plan's state")
    state.lineage = lineage
    return state
