"""Values as JSON, the way state files, `jsonencode` and the JSON outputs hold them. Numbers are never rounded."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation
from typing import Any
from unicodedata import normalize

import msgspec

from berm.values.convert import convert
from berm.values.core import NULL, BadValue, List, Map, Marked, Object, Tuple, Value, type_of
from berm.values.limits import LimitExceeded
from berm.values.numbers import format_number, from_decimal
from berm.values.sets import make_set
from berm.values.types import DYNAMIC, Null, Type, Unknown, type_from_json, type_to_json

_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder()


def parse_json(text: bytes | str) -> Any:
    """Plain Python data, with `Decimal` in place of `float`. Raises `BadValue`."""
    try:
        return _decoder.decode(text)
    except (msgspec.DecodeError, UnicodeError) as cause:
        raise BadValue(str(cause)) from cause
    except InvalidOperation as cause:
        raise BadValue("the exponent of a number is out of range") from cause
    except RecursionError as cause:
        raise LimitExceeded("it is nested too deeply") from cause


def to_json(value: Value, declared: Type | None = None) -> bytes:
    """Compact JSON with sorted keys. See `to_plain`."""
    return _encoder.encode(to_plain(value, declared))


def to_python(value: Value) -> Any:
    """Dicts, lists and scalars for a user's own code. Secrets are in the clear, and null and unknown are None."""
    return parse_json(to_json(value))


def to_plain(value: Value, declared: Type | None = None) -> Any:
    """Data that msgspec encodes as this value's JSON. Marks are dropped, and an unknown becomes null.

    Where a `declared` type says `any`, the value is written together with its type, as `from_plain` expects.
    """
    kind = type(value)
    if kind is str or kind is bool or kind is int:
        plain = value
    elif kind is Null or kind is Unknown:
        if value.type is DYNAMIC:
            return None
        plain = None
    elif kind is Marked:
        return to_plain(value.value, declared)
    elif declared is not None and declared is not DYNAMIC and declared.has_dynamic:
        if isinstance(value, dict):
            return {key: to_plain(value[key], part_type(declared, key)) for key in sorted(value)}
        return [to_plain(item, part_type(declared, index)) for index, item in enumerate(value)]
    elif kind is Object or kind is Map:
        plain = {key: to_plain(value[key]) for key in sorted(value)}
    elif isinstance(value, list):
        plain = [to_plain(item) for item in value]
    elif value.is_infinite():
        # As text, which a reader that knows the type converts. Failing would leave a created object out of the state.
        plain = format_number(value)
    else:
        plain = msgspec.Raw(format_number(value))
    return {"value": plain, "type": type_to_json(type_of(value))} if declared is DYNAMIC else plain


def part_type(compound: Type, step: Any) -> Type:
    if compound.kind == "object":
        return compound.attributes[step]
    return compound.elements[step] if compound.kind == "tuple" else compound.element


def from_json(text: bytes | str, declared: Type) -> Value:
    return from_plain(parse_json(text), declared)


def from_plain(plain: Any, declared: Type) -> Value:
    """The reverse of `to_plain`. Absent attributes are null. Raises `BadValue`."""
    if plain is None:
        return declared.null
    kind = declared.kind
    if kind == "dynamic":
        try:
            return from_plain(plain["value"], type_from_json(plain["type"]))
        except (TypeError, KeyError, ValueError) as cause:
            raise BadValue("a value with its type is required") from cause
    if kind == "object" and type(plain) is dict:
        if extra := plain.keys() - declared.attributes.keys():
            raise BadValue(f'unsupported attribute "{min(extra)}"')
        return Object({name: from_plain(plain.get(name), part) for name, part in declared.attributes.items()})
    if kind == "tuple" and type(plain) is list and len(plain) == len(declared.elements):
        return Tuple(map(from_plain, plain, declared.elements))
    if kind == "map" and type(plain) is dict:
        entries = {normalize("NFC", key): from_plain(item, declared.element) for key, item in plain.items()}
        return convert(Object(entries), declared) if declared.has_dynamic else Map(entries, declared.element)
    if kind in ("list", "set") and type(plain) is list:
        items = [from_plain(item, declared.element) for item in plain]
        if declared.has_dynamic:
            return convert(Tuple(items), declared)
        return List(items, declared.element) if kind == "list" else make_set(items, declared.element)
    return convert(inferred(plain), declared)


def inferred(plain: Any) -> Value:
    """The value that plain data stands for when no type is given: objects, tuples and untyped nulls."""
    kind = type(plain)
    if kind is str:
        return normalize("NFC", plain)
    if kind is dict:
        return Object({normalize("NFC", key): inferred(item) for key, item in plain.items()})
    if kind is list:
        return Tuple([inferred(item) for item in plain])
    if plain is None:
        return NULL
    return from_decimal(plain) if kind is Decimal else plain
