"""Functions of maps and objects."""

from __future__ import annotations

from berm.lang.functions.signature import ArgumentError, Catalogue, takes
from berm.values.convert import convert
from berm.values.core import UNKNOWN, BadValue, List, Map, Object, Tuple, Value, traits, type_of
from berm.values.marks import bare, mark, unmark
from berm.values.types import (
    DYNAMIC,
    MAPPING_KINDS,
    STRING,
    Null,
    Type,
    Unknown,
    list_of,
    map_of,
    object_of,
    tuple_of,
)

FUNCTIONS = Catalogue()

_LISTS_BY_KEY = map_of(list_of(STRING))


def _mapping_type(value: Value, position: int = 0) -> Type:
    of = type_of(value)
    if of.kind not in MAPPING_KINDS:
        raise ArgumentError(position, f"a map or object is required, but have {of.friendly_name}")
    return of


@FUNCTIONS.define(DYNAMIC, inputMap=takes(unknown=True, marked=True))
def keys(mapping: Value) -> Value:
    mapping, marks = unmark(mapping)
    if type(mapping) is Object:
        return mark(Tuple(sorted(mapping)), marks)
    of = _mapping_type(mapping)
    if of.kind == "object":
        return mark(Tuple(of.attributes), marks)
    return mark(List(sorted(mapping), STRING) if type(mapping) is Map else list_of(STRING).unknown, marks)


def _values_type(mapping: Value) -> Type:
    of = _mapping_type(mapping)
    return list_of(of.element) if of.kind == "map" else tuple_of(of.attributes.values())


@FUNCTIONS.define(_values_type, mapping=takes(marked=True))
def values(mapping: Value) -> Value:
    mapping, marks = unmark(mapping)
    if type(mapping) is not Object:
        _mapping_type(mapping)
    items = [mapping[key] for key in sorted(mapping)]
    return mark(List(items, mapping.element) if type(mapping) is Map else Tuple(items), marks)


def _looked_up_type(mapping: Value, key: Value, *defaults: Value) -> Type:
    of = _mapping_type(mapping)
    if of.kind == "map":
        return type_of(lookup(Map({"": of.element.unknown}, of.element), "", *defaults))
    if type(key) is Unknown:
        return DYNAMIC
    return type_of(lookup(Object({name: part.unknown for name, part in of.attributes.items()}), key, *defaults))


@FUNCTIONS.define(
    _looked_up_type,
    variadic=True,
    nullable=True,
    inputMap=takes(marked=True),
    key=takes(STRING, marked=True),
    default=takes(null=True, unknown=True, untyped=True, marked=True),
)
def lookup(mapping: Value, key: Value, *defaults: Value) -> Value:
    if len(defaults) > 1:
        raise BadValue("too many arguments: it takes two or three")
    (mapping, marks), (key, key_marks) = unmark(mapping), unmark(key)
    if type(mapping) is not Object:
        element = _mapping_type(mapping).element
        try:
            defaults = tuple([convert(default, element) for default in defaults])
        except BadValue:
            raise ArgumentError(2, "the default value must have the same type as the map elements") from None
    if key not in mapping and not defaults:
        raise ArgumentError(1, f'there is no key "{key}", and no default was given')
    return mark(mapping[key] if key in mapping else defaults[0], marks | key_marks)


def _merged_type(*mappings: Value) -> Type:
    attributes: dict[str, Type] = {}
    for position, mapping in enumerate(mappings):
        if type_of(mapping) is DYNAMIC:
            return DYNAMIC
        of = _mapping_type(mapping, position)
        if type(mapping) is Map:
            attributes |= dict.fromkeys(mapping, of.element)
        elif of.kind == "object" and type(mapping) is not Null:
            attributes |= of.attributes
    if len(set(map(type_of, mappings))) == 1:
        return type_of(mappings[0])
    has_unknown_keys = any(type(each) is Unknown and each.type.kind == "map" for each in mappings)
    return DYNAMIC if has_unknown_keys else object_of(attributes)


@FUNCTIONS.define(_merged_type, variadic=True, maps=takes(null=True, untyped=True, marked=True))
def merge(*given: Value) -> Value:
    result, marks = Object(), 0
    for mapping in given:
        mapping, own = unmark(mapping)
        if isinstance(mapping, dict):
            result.update(mapping)
            marks |= own
        elif type(mapping) is not Null and mapping != []:
            raise BadValue(f"arguments must be maps or objects, but have {type_of(mapping).friendly_name}")
    if all(type(mapping) is Object for mapping in given):
        return result
    # The peers stop checking types at the first plain null, so even an empty tuple may follow one.
    for position, mapping in enumerate(given):
        if type_of(mapping) is DYNAMIC:
            return mark(result, marks)
        _mapping_type(mapping, position)
    first, *others = set(map(type_of, given))
    if others:
        return mark(result, marks)
    if first.kind == "object" and first.attributes and not result:
        raise BadValue("all the objects are null")
    return mark(Map(result, first.element) if first.kind == "map" else result, marks)


@FUNCTIONS.define(_LISTS_BY_KEY, values=takes(_LISTS_BY_KEY, whole=True))
def transpose(lists: Map) -> Map:
    result = Map((), list_of(STRING))
    for key in sorted(lists):
        if type(lists[key]) is Null or STRING.null in lists[key]:
            raise ArgumentError(0, f'the list for "{key}" is null or has a null in it')
        for item in lists[key]:
            result.setdefault(item, List((), STRING)).append(key)
    return result


def _zipped_type(names: Value, items: Value) -> Type:
    of = type_of(items)
    if of.kind == "list":
        return map_of(of.element)
    if of.kind != "tuple":
        raise ArgumentError(1, f"a list or tuple is required, but have {of.friendly_name}")
    if traits(names) & UNKNOWN:
        return DYNAMIC
    return type_of(zipmap(names, Tuple([part.unknown for part in of.elements])))


@FUNCTIONS.define(_zipped_type, keys=takes(list_of(STRING), marked=True), values=takes(marked=True))
def zipmap(names: Value, items: Value) -> Value:
    items, marks = unmark(items)
    if traits(names) & UNKNOWN:
        return mark(_zipped_type(names, items).unknown, marks | unmark(names)[1])
    names, marks = bare(names), marks | traits(names)
    if type(items) is not Tuple:
        _zipped_type(names, items)
    if len(names) != len(items):
        raise BadValue(f"number of keys ({len(names)}) does not match number of values ({len(items)})")
    if STRING.null in names:
        raise ArgumentError(0, f"key {names.index(STRING.null)} is null")
    pairs = zip(names, items, strict=True)
    return mark(Map(pairs, items.element) if type(items) is List else Object(pairs), marks)
