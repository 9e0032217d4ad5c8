"""Union, intersection, difference and product."""

from __future__ import annotations

from itertools import product
from math import prod

from berm.lang.functions.signature import ArgumentError, Catalogue, takes, unmark_each
from berm.values.convert import convert
from berm.values.core import BadValue, List, Set, Tuple, Value, type_of
from berm.values.equality import identity_key
from berm.values.limits import MAX_SIZE, check_count, checked_size, too_large
from berm.values.marks import mark
from berm.values.sets import has_known_length, make_set
from berm.values.types import DYNAMIC, SEQUENCE_KINDS, Type, Unknown, collection_of, set_of, tuple_of
from berm.values.unify import parts_of, unify

FUNCTIONS = Catalogue()

_SET = takes(set_of(DYNAMIC), untyped=True)
_KNOWN_SET = takes(set_of(DYNAMIC), untyped=True, whole=True)


def _common_type(*sets: Value) -> Type:
    """An empty set of no particular type fits any other."""
    elements = [
        type_of(each).element for each in sets if not (type(each) is Set and not each and each.element is DYNAMIC)
    ]
    element = unify(elements or [DYNAMIC])
    if element is None:
        raise BadValue("given sets must all have compatible element types")
    return set_of(element)


def _converted(sets: tuple[Set, ...]) -> list[Set]:
    common = _common_type(*sets)
    converted = [convert(each, common) for each in sets]
    if len({each.element for each in converted}) > 1:
        raise BadValue("given sets must all have compatible element types")
    return converted


@FUNCTIONS.define(_common_type, variadic=True, first_set=_SET, other_sets=_SET)
def setunion(*sets: Set) -> Value:
    converted = _converted(sets)
    return make_set([item for each in converted for item in each], converted[0].element)


@FUNCTIONS.define(_common_type, variadic=True, first_set=_KNOWN_SET, other_sets=_KNOWN_SET)
def setintersection(*sets: Set) -> Set:
    first, *others = _converted(sets)
    members = [set(map(identity_key, other)) for other in others]
    return Set([item for item in first if all(identity_key(item) in each for each in members)], first.element)


@FUNCTIONS.define(_common_type, a=_KNOWN_SET, b=_KNOWN_SET)
def setsubtract(*sets: Set) -> Set:
    first, second = _converted(sets)
    members = set(map(identity_key, second))
    return Set([item for item in first if identity_key(item) not in members], first.element)


def _factor_type(position: int, factor: Value) -> Type:
    of = type_of(factor)
    if of.kind not in SEQUENCE_KINDS:
        raise ArgumentError(position, "a set or a list is required")
    element = unify(list(parts_of(of)) or [DYNAMIC])
    if element is None:
        raise ArgumentError(position, "all elements must be of the same type")
    return element


@FUNCTIONS.define(DYNAMIC, variadic=True, sets=takes(unknown=True, marked=True))
def setproduct(*given: Value) -> Value:
    if len(given) < 2:
        raise BadValue("at least two arguments are required")
    factors, marks = unmark_each(given)
    row = tuple_of([_factor_type(position, factor) for position, factor in enumerate(factors)])
    result = collection_of("set" if any(type_of(factor).kind == "set" for factor in factors) else "list", row)
    if any(type(each) is Unknown or (type(each) is Set and not has_known_length(each)) for each in factors):
        return mark(_unknown_product(result, factors), marks)
    check_count(count := prod(map(len, factors)))
    if count and sum(checked_size(factor) * count // len(factor) for factor in factors) > MAX_SIZE:
        raise too_large()
    columns = [[convert(item, part) for item in factor] for factor, part in zip(factors, row.elements, strict=True)]
    rows = [Tuple(each) for each in product(*columns)]
    if rows:
        row = type_of(rows[0])
        if row.has_dynamic or result.has_dynamic:
            return mark(convert(Tuple(rows), collection_of(result.kind, DYNAMIC)), marks)
    return mark(make_set(rows, row) if result.kind == "set" else List(rows, row), marks)


def _unknown_product(of: Type, factors: list[Value]) -> Value:
    """The peers bound the length only while the bounds are small."""
    most = 1
    for factor in factors:
        if type(factor) is not Unknown:
            bound = len(factor)
        else:
            bound = len(factor.type.elements) if factor.type.kind == "tuple" else factor.upper
        if bound is None or bound > 1024 or most * bound > 2048:
            return of.unknown
        most *= bound
    return Unknown(of, lower=min(most, 1), upper=most)
