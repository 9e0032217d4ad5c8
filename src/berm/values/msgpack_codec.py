"""Values as MessagePack, the form that providers exchange. Unlike JSON it can hold unknown values.

This runs several times for every instance, so decoders are compiled once per type, most values go straight to msgspec,
and a top-level `Object` remembers its bytes.
"""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any
from unicodedata import is_normalized, normalize

import msgspec
from msgspec.msgpack import Ext

from berm.values.convert import convert
from berm.values.core import BadValue, List, Map, Marked, Object, Set, Tuple, Value, traits, type_of
from berm.values.json_codec import part_type
from berm.values.numbers import Float64, Number, format_number, from_float, parse_number
from berm.values.sets import make_set
from berm.values.types import (
    BOOL,
    COLLECTION_KINDS,
    DYNAMIC,
    NUMBER,
    STRING,
    Null,
    Type,
    Unknown,
    type_from_json,
    type_to_json,
)

_Decoder = Callable[[Any], Value]

_UNREFINED = Ext(0, b"\0")
_REFINED = 12
_NULLNESS, _PREFIX, _LEAST, _GREATEST, _SHORTEST, _LONGEST = range(1, 7)
_MAX_REFINEMENT_BYTES = 1024
"""Providers refuse more."""


class _Foreign(dict[Any, Any]):
    """What msgspec writes for a value that it does not know. A dictionary, so that nulls cost no Python call."""

    def __missing__(self, value: Any) -> float | None:
        if type(value) is Float64:
            return float(value)
        if type(value) is not Null:
            raise TypeError(f"{type(value).__name__} is not a value")
        self[value] = None
        return None


# Providers sort keys too, so an object that they leave alone comes back as the same bytes.
_pack = msgspec.msgpack.Encoder(enc_hook=_Foreign().__getitem__, order="deterministic").encode
_unpack = msgspec.msgpack.Decoder().decode


def encode(value: Value, declared: Type) -> bytes:
    """The value must have the declared type and no marks."""
    is_object = type(value) is Object
    if is_object and (cached := value.cached_msgpack) and cached[0] is declared:
        return cached[1]
    try:
        data = _pack(_packable(value, declared, False))
    except OverflowError:
        data = b""
    if not data or b"Infinity" in data:  # The rare numbers that msgspec refuses, or spells in Python's way.
        data = _pack(_packable(value, declared, True))
    if is_object:
        value.cached_msgpack = (declared, data)
    return data


def _packable(value: Value, declared: Type, every_number: bool) -> Any:
    """Rewrites only the parts that msgspec would get wrong."""
    kind = type(value)
    if declared is DYNAMIC and (actual := type_of(value)) is not DYNAMIC:
        return [_type_text(actual), _packable(value, actual, every_number)]
    if kind is Null:
        return None
    if kind is Unknown:
        return _UNREFINED if value is declared.unknown else _pack_unknown(value)
    if kind is Marked:
        raise TypeError("a marked value cannot be encoded")
    if not every_number and not declared.has_dynamic and not traits(value):
        return value
    if isinstance(value, dict):
        return {
            key: item
            if type(item) in (str, Null) and not declared.has_dynamic
            else _packable(item, part_type(declared, key), every_number)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_packable(item, part_type(declared, index), every_number) for index, item in enumerate(value)]
    return value if kind is str or kind is bool else _pack_number(value)


def _pack_number(number: Number) -> int | float | str:
    if isinstance(number, Decimal):
        return float(number) if type(number) is Float64 or number.is_infinite() else format_number(number)
    return number if -(2**63) <= number < 2**64 else format_number(number)


def _pack_unknown(value: Unknown) -> Ext:
    known: dict[int, Any] = {_NULLNESS: False} if value.not_null else {}
    if value.prefix:
        known[_PREFIX] = value.prefix
    for bound, of_number, of_length in ((value.lower, _LEAST, _SHORTEST), (value.upper, _GREATEST, _LONGEST)):
        if bound is not None and value.type is NUMBER:
            known[of_number] = [_pack_number(bound), True]
        elif bound is not None:
            known[of_length] = bound
    if not known or value.type is DYNAMIC:
        return _UNREFINED
    payload = msgspec.msgpack.encode(known)
    if len(payload) > _MAX_REFINEMENT_BYTES:
        return _pack_unknown(Unknown(value.type, value.not_null))
    return Ext(_REFINED, payload)


@lru_cache(maxsize=4096)
def _type_text(of: Type) -> bytes:
    return msgspec.json.encode(type_to_json(of))


@lru_cache(maxsize=4096)
def _type_named(text: bytes | str) -> Type:
    return type_from_json(msgspec.json.decode(text)).concrete


def decode(data: bytes, declared: Type, likely: Value | None = None) -> Value:
    """Gives `likely` itself if it was encoded as these very bytes. Raises `BadValue`."""
    if type(likely) is Object and likely.cached_msgpack == (declared, data):
        return likely
    try:
        value = _decoder(declared.concrete)(_unpack(data))
    except RecursionError as cause:
        raise BadValue("it is nested too deeply") from cause
    except (ValueError, TypeError, msgspec.DecodeError) as cause:
        raise BadValue("it is not a well-formed MessagePack value") from cause
    # Bytes whose text had to be normalised no longer stand for the value.
    if type(value) is Object and is_normalized("NFC", data.decode("utf-8", "ignore")):
        value.cached_msgpack = (declared, data)
    return value


def _absent(plain: Any, declared: Type) -> Value:
    """Whatever does not have its type's shape must be null or unknown."""
    if plain is None:
        return declared.null
    if type(plain) is not Ext:
        raise BadValue(f"{'a value with its type' if declared is DYNAMIC else declared.friendly_name} required")
    if plain.code != _REFINED or declared is DYNAMIC:
        return declared.unknown
    known = dict(_unpack(plain.data))
    if known.get(_NULLNESS):
        return declared.null
    prefix, lower, upper = "", None, None
    if declared is STRING:
        prefix = normalize("NFC", known.get(_PREFIX, ""))
    elif declared is NUMBER:  # An exclusive bound is also true as an inclusive one.
        lower, upper = (_bound(*known[key]) if key in known else None for key in (_LEAST, _GREATEST))
    elif declared.kind in COLLECTION_KINDS:
        lower, upper = (int(known[key]) if key in known else None for key in (_SHORTEST, _LONGEST))
    return Unknown(declared, _NULLNESS in known, prefix, lower, upper)


def _bound(plain: Any, _inclusive: bool) -> Value:
    bound = _number(plain)
    return bound if isinstance(bound, int | Decimal) else None


def _string(plain: Any) -> Value:
    return normalize("NFC", plain) if type(plain) is str else _absent(plain, STRING)


def _number(plain: Any) -> Value:
    kind = type(plain)
    if kind is int:
        return plain
    if kind is float:
        return from_float(plain)
    return parse_number(plain) if kind is str else _absent(plain, NUMBER)


def _bool(plain: Any) -> Value:
    return plain if type(plain) is bool else _absent(plain, BOOL)


def _dynamic(plain: Any) -> Value:
    if type(plain) is list and len(plain) == 2:
        return _decoder(_type_named(plain[0]))(plain[1])
    return _absent(plain, DYNAMIC)


@cache
def _decoder(declared: Type) -> _Decoder:
    if declared.kind == "object":
        return _object_decoder(declared)
    if declared.kind == "tuple":
        return _tuple_decoder(declared)
    if declared.kind == "map":
        return _map_decoder(declared)
    if declared.kind in COLLECTION_KINDS:
        return _sequence_decoder(declared)
    return {STRING: _string, NUMBER: _number, BOOL: _bool, DYNAMIC: _dynamic}[declared]


def _object_decoder(declared: Type) -> _Decoder:
    decoders = {name: _decoder(part) for name, part in declared.attributes.items()}
    nulls = {name: part.null for name, part in declared.attributes.items()}
    settled = None if declared.has_dynamic else declared

    def decode_object(plain: Any) -> Value:
        if type(plain) is not dict:
            return _absent(plain, declared)
        if plain.keys() != nulls.keys():
            name = min(plain.keys() ^ nulls.keys())
            raise BadValue(f'attribute "{name}" is {"required" if name in nulls else "not expected"}')
        result = Object(nulls)
        try:
            for name, item in plain.items():
                if item is not None:
                    result[name] = decoders[name](item)
        except BadValue as failure:
            raise failure.within(name) from None
        result.cached_type = settled
        return result

    return decode_object


def _tuple_decoder(declared: Type) -> _Decoder:
    decoders = [_decoder(part) for part in declared.elements]

    def decode_tuple(plain: Any) -> Value:
        if type(plain) is not list or len(plain) != len(decoders):
            return _absent(plain, declared)
        return Tuple([decoder(item) for decoder, item in zip(decoders, plain, strict=True)])

    return decode_tuple


def _map_decoder(declared: Type) -> _Decoder:
    element = declared.element
    decoder = _decoder(element)

    def decode_map(plain: Any) -> Value:
        if type(plain) is not dict:
            return _absent(plain, declared)
        entries = {normalize("NFC", key): decoder(item) for key, item in plain.items()}
        return convert(Object(entries), declared) if entries and element.has_dynamic else Map(entries, element)

    return decode_map


def _sequence_decoder(declared: Type) -> _Decoder:
    element = declared.element
    decoder = _decoder(element)
    is_set = declared.kind == "set"
    container = Set if is_set else List

    def decode_sequence(plain: Any) -> Value:
        if type(plain) is not list:
            return _absent(plain, declared)
        items = map(decoder, plain)
        if plain and element.has_dynamic:
            return convert(Tuple(items), declared)
        return make_set(items, element) if is_set and len(plain) > 1 else container(items, element)

    return decode_sequence
