"""Functions that make one list or tuple out of others."""

from __future__ import annotations

from berm.lang.functions.signature import ArgumentError, Catalogue, takes, unmark_each, whole_number
from berm.values.convert import convert
from berm.values.core import ANY_UNKNOWN, UNKNOWN, BadValue, List, Set, Tuple, Value, rebuilt, traits, type_of
from berm.values.equality import identity_key
from berm.values.limits import check_count
from berm.values.marks import mark, unmark
from berm.values.sets import has_known_length
from berm.values.types import DYNAMIC, NUMBER, SEQUENCE_KINDS, STRING, Null, Type, Unknown, list_of, tuple_of
from berm.values.unify import unify

FUNCTIONS = Catalogue()

_MARKED = takes(marked=True)


@FUNCTIONS.define(
    lambda items, _: list_of(type_of(items)),
    list_=takes(list_of(DYNAMIC), marked=True),
    size=takes(NUMBER, marked=True),
)
def chunklist(items: Value, size: Value) -> Value:
    (items, size), marks = unmark_each((items, size))
    if whole_number(size, 1) < 0:
        raise ArgumentError(1, "the size must not be negative")
    size = size or len(items) or 1
    chunks = [rebuilt(items, items[start : start + size]) for start in range(0, len(items), size)]
    return mark(List(chunks, type_of(items)), marks)


@FUNCTIONS.define(list_of(STRING), list_=takes(list_of(STRING), whole=True))
def compact(items: List) -> List:
    return List([item for item in items if type(item) is str and item], STRING)


def _common_list_type(sequences: list[Value]) -> Type | None:
    if not sequences:
        raise BadValue("at least one argument is required")
    if all(type(each) is List or (type(each) is Unknown and each.type.kind == "list") for each in sequences):
        return unify(map(type_of, sequences))
    return None


def _concatenated_type(*sequences: Value) -> Type:
    if common := _common_list_type(list(sequences)):
        return common
    parts: list[Type] = []
    for position, each in enumerate(sequences):
        of = type_of(each)
        if of.kind == "tuple":
            parts += of.elements
        elif of.kind != "list":
            raise _not_a_sequence(position, each)
        elif type(each) is Unknown:
            return DYNAMIC
        else:
            parts += [of.element] * len(each)
    return tuple_of(parts)


def _not_a_sequence(position: int, value: Value) -> ArgumentError:
    return ArgumentError(position, f"a list or tuple is required, but have {type_of(value).friendly_name}")


@FUNCTIONS.define(_concatenated_type, variadic=True, seqs=_MARKED)
def concat(*given: Value) -> Value:
    sequences, marks = unmark_each(given)
    common = _common_list_type(sequences)
    result = List((), common.element) if common else Tuple()
    for position, each in enumerate(sequences):
        if type(each) is not List and type(each) is not Tuple:
            raise _not_a_sequence(position, each)
        check_count(len(result) + len(each))
        result.extend(convert(each, common) if common else each)
    return mark(result, marks)


@FUNCTIONS.define(type_of, list_=takes(list_of(DYNAMIC), whole=True))
def distinct(items: List) -> List:
    return List({identity_key(item): item for item in items}.values(), items.element)


@FUNCTIONS.define(DYNAMIC, list_=_MARKED)
def flatten(items: Value) -> Value:
    if not isinstance(unmark(items)[0], list):
        raise ArgumentError(0, "can only flatten lists, sets and tuples")
    result = Tuple()
    found = _flatten_into(result, items)
    return mark(ANY_UNKNOWN if found & UNKNOWN else result, found & ~UNKNOWN)


def _flatten_into(result: Tuple, sequence: Value) -> int:
    """Returns the marks of the sequences that were opened, with `UNKNOWN` if one of them could not be.

    The peers take a sensitive unknown of no known type for a single element, but it too may turn out to be a list.
    """
    sequence, found = unmark(sequence)
    if type(sequence) is Unknown or (type(sequence) is Set and not has_known_length(sequence)):
        return found | UNKNOWN
    for item in sequence:
        inner = unmark(item)[0]
        may_be_sequence = type(inner) is Unknown and (inner.type is DYNAMIC or inner.type.kind in SEQUENCE_KINDS)
        if may_be_sequence or isinstance(inner, list):
            found |= _flatten_into(result, item)
        else:
            result.append(item)
    check_count(len(result))
    return found


def _reversed_type(items: Value) -> Type:
    of = type_of(items)
    if of.kind not in SEQUENCE_KINDS:
        raise _not_a_sequence(0, items)
    return tuple_of(of.elements[::-1]) if of.kind == "tuple" else list_of(of.element)


@FUNCTIONS.define(_reversed_type, list_=_MARKED)
def reverse(items: Value) -> Value:
    items, marks = unmark(items)
    if not isinstance(items, list):
        raise _not_a_sequence(0, items)
    return mark(List(items[::-1], items.element) if isinstance(items, List | Set) else Tuple(items[::-1]), marks)


def _check_bounds(start: Value, end: Value, count: int | None) -> None:
    for position, bound in ((1, start), (2, end)):
        if type(bound) is not Unknown:
            if whole_number(bound, position) < 0:
                raise ArgumentError(position, "the index must not be less than zero")
            if count is not None and bound > count:
                raise ArgumentError(position, "the index must not be greater than the length of the list")
    if type(start) is int and type(end) is int and start > end:
        raise ArgumentError(1, "start index must not be greater than end index")


def _sliced_type(items: Value, start: Value, end: Value) -> Type:
    of = type_of(items)
    if of.kind == "list":
        _check_bounds(start, end, len(items) if type(items) is List else None)
        return of
    if of.kind != "tuple":
        raise _not_a_sequence(0, items)
    _check_bounds(start, end, len(of.elements))
    return tuple_of(of.elements[start:end]) if type(start) is int and type(end) is int else DYNAMIC


@FUNCTIONS.define(_sliced_type, list_=_MARKED, start_index=NUMBER, end_index=NUMBER)
def slice_(items: Value, start: Value, end: Value) -> Value:
    items, marks = unmark(items)
    if type(items) is not List and type(items) is not Tuple:
        raise _not_a_sequence(0, items)
    _check_bounds(start, end, len(items))
    return mark(rebuilt(items, items[start:end]), marks)


@FUNCTIONS.define(list_of(STRING), list_=takes(list_of(STRING), unknown=True))
def sort(items: Value) -> Value:
    if type(items) is Unknown:
        return Unknown(items.type, lower=items.lower, upper=items.upper)
    if traits(items):
        return List([STRING.unknown] * len(items), STRING)
    if Null in map(type, items):
        raise ArgumentError(0, f"element {items.index(STRING.null)} is null, which cannot be sorted")
    return List(sorted(items), STRING)
