"""Functions that measure a collection or pick something out of it."""

from __future__ import annotations

from berm.lang.functions.graphemes import graphemes
from berm.lang.functions.signature import ArgumentError, Catalogue, takes, whole_number
from berm.values.convert import convert
from berm.values.core import WORTH_REMEMBERING, BadValue, List, Set, Tuple, Value, traits, type_of
from berm.values.equality import equals, identity_key
from berm.values.marks import mark, unmark
from berm.values.sets import has_known_length
from berm.values.types import BOOL, COLLECTION_KINDS, DYNAMIC, NUMBER, STRING, Null, Type, Unknown, list_of
from berm.values.unify import parts_of, unify

FUNCTIONS = Catalogue()

_CANDIDATE = takes(null=True, unknown=True, untyped=True)
_LIST = list_of(DYNAMIC)


@FUNCTIONS.define(NUMBER, value=takes(unknown=True, untyped=True, marked=True))
def length(value: Value) -> Value:
    value, marks = unmark(value)
    if type(value) is Set and not has_known_length(value):
        return mark(Unknown(NUMBER, lower=1, upper=len(value)), marks)
    if isinstance(value, list | dict):
        return mark(len(value), marks)
    if type(value) is str:
        return mark(len(graphemes(value)), marks)
    if type(value) is not Unknown or value.type in (NUMBER, BOOL):
        raise BadValue("argument must be a string, a collection type, or a structural type")
    return mark(_length_of_unknown(value), marks)


def _length_of_unknown(value: Unknown) -> Value:
    if value.type is DYNAMIC:
        return NUMBER.unknown
    if value.type is STRING:
        return Unknown(NUMBER, lower=len(graphemes(value.prefix)))
    if value.type.kind not in COLLECTION_KINDS:
        return len(list(parts_of(value.type)))
    lower = value.lower or 0
    return lower if lower == value.upper else Unknown(NUMBER, lower=lower, upper=value.upper)


def _element_type(items: Value, index: Value) -> Type:
    of = type_of(items)
    if of.kind == "list":
        return of.element
    if of.kind != "tuple":
        raise ArgumentError(0, f"cannot read elements from {of.friendly_name}")
    return DYNAMIC if type(index) is Unknown else element(Tuple([part.unknown for part in of.elements]), index).type


@FUNCTIONS.define(_element_type, nullable=True, list_=takes(marked=True), index=NUMBER)
def element(items: Value, index: Value) -> Value:
    items, marks = unmark(items)
    if type(items) is not List and type(items) is not Tuple:
        raise ArgumentError(0, f"cannot read elements from {type_of(items).friendly_name}")
    if not items:
        raise BadValue("cannot use element function with an empty list")
    return mark(items[whole_number(index, 1) % len(items)], marks)


def _position(items: Value, wanted: Value) -> int | None:
    """Of the first element that is certain to equal `wanted`, which is wholly known."""
    if type(wanted) is str and len(items) < WORTH_REMEMBERING:
        return items.index(wanted) if wanted in items else None
    if items.cached_positions is None:
        items.cached_positions = {_search_key(items[at]): at for at in reversed(range(len(items)))}
    return items.cached_positions.get(_search_key(wanted))


def _search_key(value: Value) -> object:
    return value if type(value) is str else (type_of(value), identity_key(value))


@FUNCTIONS.define(BOOL, list_=DYNAMIC, value=DYNAMIC)
def contains(items: Value, wanted: Value) -> Value:
    if not isinstance(items, list):
        raise ArgumentError(0, "argument must be list, tuple, or set")
    if not traits(wanted):
        found = _position(items, wanted) is not None
        if found or not traits(items):
            return found
    return BOOL.unknown if any(equals(wanted, item) is not False for item in items) else False


@FUNCTIONS.define(NUMBER, list_=DYNAMIC, value=DYNAMIC)
def index(items: Value, wanted: Value) -> Value:
    if type(items) is not List and type(items) is not Tuple:
        raise ArgumentError(0, "argument must be a list or tuple")
    if not traits(items) and not traits(wanted) and (known := _position(items, wanted)) is not None:
        return known
    for position, item in enumerate(items):
        if (found := equals(item, wanted)) is not False:
            return position if found is True else NUMBER.unknown
    raise BadValue("item not found")


@FUNCTIONS.define(BOOL, list_=list_of(BOOL))
def alltrue(items: List) -> Value:
    for item in items:
        if item is not True:
            return BOOL.unknown if type(item) is Unknown else False
    return True


@FUNCTIONS.define(BOOL, list_=list_of(BOOL))
def anytrue(items: List) -> Value:
    return True in items or (BOOL.unknown if Unknown in map(type, items) else False)


@FUNCTIONS.define(DYNAMIC, variadic=True, vals=_CANDIDATE)
def coalesce(*candidates: Value) -> Value:
    common = unify(map(type_of, candidates))
    if common is None:
        raise BadValue("all arguments must have the same type")
    for candidate in candidates:
        candidate = convert(candidate, common)
        if type(candidate) is Unknown:
            return common.unknown
        if type(candidate) is not Null and not (common is STRING and candidate == ""):
            return candidate
    raise BadValue("no non-null, non-empty-string arguments")


@FUNCTIONS.define(DYNAMIC, variadic=True, vals=_CANDIDATE)
def coalescelist(*candidates: Value) -> Value:
    for position, candidate in enumerate(candidates):
        if type(candidate) is Unknown:
            break
        if type(candidate) is not Tuple and type_of(candidate).kind not in ("list", "tuple"):
            raise ArgumentError(position, "a list or tuple is required")
    for candidate in candidates:
        if type(candidate) is Unknown:
            return DYNAMIC.unknown
        if type(candidate) is not Null and candidate:
            return candidate
    raise BadValue("no non-null arguments")


def _only_type(items: Value) -> Type:
    of = type_of(items)
    if of.kind in ("list", "set"):
        return of.element
    if of.kind == "tuple" and len(of.elements) < 2:
        return of.elements[0] if of.elements else DYNAMIC
    raise ArgumentError(0, "must be a list, set, or tuple value with either zero or one elements")


@FUNCTIONS.define(_only_type, nullable=True, list_=DYNAMIC)
def one(items: Value) -> Value:
    only = _only_type(items)
    if type(items) is Set and not has_known_length(items):
        return only.unknown
    if len(items) > 1:
        raise ArgumentError(0, "must be a list, set, or tuple value with either zero or one elements")
    return items[0] if items else only.null


def _key_type(keys: Value, wanted: Value) -> Type:
    common = unify([type_of(keys), type_of(wanted)])
    if common is None:
        raise BadValue("keys and searchset must be of the same type")
    return common


def _matched_type(values: Value, keys: Value, wanted: Value) -> Type:
    _key_type(keys, wanted)
    return type_of(values)


@FUNCTIONS.define(_matched_type, values=_LIST, keys=_LIST, searchset=_LIST)
def matchkeys(values: List, keys: List, wanted: List) -> Value:
    common = _key_type(keys, wanted)
    if len(values) != len(keys):
        raise BadValue("length of keys and values should be equal")
    if wanted and (traits(values) or traits(keys) or (keys and traits(wanted))):
        return type_of(values).unknown
    searched = set(map(identity_key, convert(wanted, common)))
    pairs = zip(values, convert(keys, common), strict=True)
    return List([value for value, key in pairs if identity_key(key) in searched], values.element)
