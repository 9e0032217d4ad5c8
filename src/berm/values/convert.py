"""Converting a value to a type. Marks stay where they are, and errors carry the path to the part at fault."""

from __future__ import annotations

from collections.abc import Iterable

from berm.values.core import WORTH_REMEMBERING, BadValue, List, Map, Marked, Object, Set, Tuple, Value, type_of
from berm.values.marks import mark
from berm.values.numbers import format_number, parse_number
from berm.values.refinements import refined
from berm.values.sets import has_known_length, make_set
from berm.values.types import (
    BOOL,
    COLLECTION_KINDS,
    DYNAMIC,
    MAPPING_KINDS,
    NUMBER,
    SEQUENCE_KINDS,
    STRING,
    Null,
    Type,
    Unknown,
    collection_of,
    object_of,
    tuple_of,
)
from berm.values.unify import convertible, element_type, parts_of, unify

_BOOLS = {"true": True, "1": True, "false": False, "0": False}


def convert(value: Value, target: Type) -> Value:
    """Raises `BadValue`."""
    if target is DYNAMIC:
        return value
    source = type_of(value)
    if source is target:
        return value
    kind = type(value)
    if kind is Marked:
        try:
            return mark(convert(value.value, target), value.marks)
        except BadValue as failure:
            raise BadValue(failure.message) from None  # The path could quote a secret key.
    if kind is Null or kind is Unknown:
        if not convertible(source, target):
            raise _required(source, target)
        settled = _settled(source, target)
        return settled.null if kind is Null else _unknown_as(value, settled)
    if target is STRING and source is NUMBER:
        return format_number(value)
    if target is STRING and source is BOOL:
        return "true" if value else "false"
    if target is NUMBER and source is STRING:
        return parse_number(value)
    if target is BOOL and source is STRING:
        if value not in _BOOLS:
            raise BadValue('a bool is required; only "true" and "false", in lower case, convert to one')
        return _BOOLS[value]
    if target.kind in COLLECTION_KINDS and source.kind in (MAPPING_KINDS if target.kind == "map" else SEQUENCE_KINDS):
        if len(value) < WORTH_REMEMBERING:
            return _to_collection(value, source, target)
        if not (last := value.cached_conversion) or last[0] is not target:
            last = value.cached_conversion = target, _to_collection(value, source, target)
        return last[1]
    if target.kind == "object" and source.kind in MAPPING_KINDS:
        return _to_object(value, target)
    if target.kind == "tuple" and kind is Tuple and len(value) == len(target.elements):
        return Tuple([_part(item, target.elements[index], index) for index, item in enumerate(value)])
    raise _required(source, target)


def _required(source: Type, target: Type) -> BadValue:
    if target.kind == "tuple" and source.kind == "tuple":
        return BadValue(f"a tuple of {len(target.elements)} elements of the right types is required")
    if target.kind == "object" and source.kind == "object":
        return BadValue(f"{target.concrete} required")
    return BadValue(f"{target.friendly_name} required, but have {source.friendly_name}")


def _part(value: Value, target: Type, step: str | int) -> Value:
    try:
        return convert(value, target)
    except BadValue as failure:
        raise failure.within(step) from None


def _to_object(value: Value, target: Type) -> Object:
    result = Object()
    for name, wanted in target.attributes.items():
        if name in value:
            result[name] = _part(value[name], wanted, name)
        elif name in target.optional:
            result[name] = wanted.concrete.null
        else:
            raise BadValue(f'attribute "{name}" is required')
    return result


def _to_collection(value: Value, source: Type, target: Type) -> Value:
    element = element_type(source, target)
    if element is None:
        raise BadValue(f"all {target.kind} elements must have the same type")
    if not value and not convertible(source, target):
        raise _required(source, target)
    steps = list(value) if target.kind == "map" else range(len(value))
    items = [_part(value[step], element, step) for step in steps]
    if not element.has_dynamic or not items:
        element = element.concrete
    else:
        element, items = _to_one_type(items, target)
    if target.kind == "map":
        return Map(zip(steps, items, strict=True), element)
    if target.kind == "set":
        return make_set(items, element)
    if type(value) is Set and not has_known_length(value):
        return collection_of("list", element).unknown
    return List(items, element)


def _to_one_type(items: list[Value], target: Type) -> tuple[Type, list[Value]]:
    """Elements converted to a type with `any` in it can still differ there."""
    types = _known_types(items)
    if len(types) > 1 and (common := unify(types)) is not None:
        items = [convert(item, common) for item in items]
        types = _known_types(items)
    if len(types) > 1:
        raise BadValue(f"all {target.kind} elements must have the same type")
    element = types[0] if types else DYNAMIC
    return element, [convert(item, element) for item in items]


def _known_types(items: Iterable[Value]) -> list[Type]:
    return [each for each in dict.fromkeys(map(type_of, items)) if each is not DYNAMIC]


def _unknown_as(value: Unknown, target: Type) -> Value:
    if target.kind not in COLLECTION_KINDS or value.type is DYNAMIC:
        return Unknown(target, value.not_null)
    lower, upper = value.lower, value.upper
    if value.type.kind not in COLLECTION_KINDS:
        lower = upper = len(list(parts_of(value.type)))
    return refined(target, value.not_null, min(lower, 1) if lower and target.kind == "set" else lower, upper)


def _settled(source: Type, target: Type) -> Type:
    """The target with each `any` replaced by what the source has in that place."""
    if not target.has_dynamic or source is DYNAMIC:
        return target.concrete
    if target is DYNAMIC:
        return source
    if target.kind in COLLECTION_KINDS:
        return collection_of(target.kind, _settled(unify(parts_of(source)) or DYNAMIC, target.element))
    if target.kind == "tuple":
        return tuple_of(map(_settled, source.elements, target.elements))
    found = source.attributes if source.kind == "object" else dict.fromkeys(target.attributes, source.element)
    return object_of({name: _settled(found.get(name, DYNAMIC), part) for name, part in target.attributes.items()})
