"""Makes up what a provider would have computed. The same seed gives the same values, so plan and apply agree."""

from __future__ import annotations

from hashlib import sha256

from berm.model.schemas import Block, map_blocks
from berm.values.convert import convert
from berm.values.core import BadValue, List, Map, Object, Set, Tuple, Value
from berm.values.types import DYNAMIC, Null, Type, Unknown

_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"
_LENGTH = 8


def filled(block: Block, value: Value, given: Value, seed: str, gap: type[Null | Unknown] = Null) -> Value:
    """Each computed attribute that is a `gap` takes the given value, or else a made-up one. Raises `BadValue`."""
    if type(value) is not Object:
        return value
    given = given if isinstance(given, dict) else {}
    result = Object(value)
    for name in block.holding_computed:
        inner, part = block.nested[name].block, given.get(name)
        part = part[0] if isinstance(part, list) and part else part
        try:
            result[name] = map_blocks(
                block.nested[name],
                result[name],
                lambda item, inner=inner, part=part, name=name: filled(inner, item, part, f"{seed}.{name}", gap),
            )
        except BadValue as cause:
            raise cause.within(name) from None
    for name in block.computed:
        if type(result[name]) is gap:
            try:
                result[name] = _made_up(block.attributes[name].type.concrete, given.get(name), f"{seed}.{name}")
            except BadValue as cause:
                raise cause.within(name) from None
    return result


def left_to_apply(block: Block, value: Value) -> Value:
    """With each computed attribute that is not set unknown."""
    if type(value) is not Object:
        return value
    result = Object(value)
    for name in block.holding_computed:
        inner = block.nested[name].block
        result[name] = map_blocks(
            block.nested[name], result[name], lambda item, inner=inner: left_to_apply(inner, item)
        )
    for name in block.computed:
        if type(result[name]) is Null:
            result[name] = block.attributes[name].type.concrete.unknown
    return result


def _made_up(of: Type, given: Value | None, seed: str) -> Value:
    """An object that is given in part is completed."""
    if of.kind == "object" and (given is None or isinstance(given, dict)):
        parts = given or {}
        return Object({name: _made_up(part, parts.get(name), f"{seed}.{name}") for name, part in of.attributes.items()})
    if given is not None:
        if of.kind in ("list", "set") and isinstance(given, list):
            given = Tuple([_made_up(of.element, item, f"{seed}[{index}]") for index, item in enumerate(given)])
        elif of.kind == "map" and isinstance(given, dict):
            given = Object({key: _made_up(of.element, item, f"{seed}[{key}]") for key, item in given.items()})
        elif of.kind in ("list", "set") and of.element.kind == "object" and isinstance(given, dict):
            return _made_up(of, None, seed)  # An object is a pattern for each element, and there is none.
        return convert(given, of)
    match of.kind:
        case "string":
            return "".join([_ALPHABET[byte % len(_ALPHABET)] for byte in sha256(seed.encode()).digest()[:_LENGTH]])
        case "number":
            return 0
        case "bool":
            return False
        case "list" | "set" | "map":
            return {"list": List, "set": Set, "map": Map}[of.kind]((), of.element)
        case "tuple":
            return Tuple([_made_up(part, None, f"{seed}[{index}]") for index, part in enumerate(of.elements)])
    return DYNAMIC.null
