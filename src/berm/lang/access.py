"""Reaching into a value: attributes, indexes and splats."""

from __future__ import annotations

from berm.diagnostics import did_you_mean
from berm.hcl.ast import GetAttr, Node
from berm.hcl.literals import normalized
from berm.lang.frames import Failure, Frame, Problem, Run, count_rounds, failure, item_of, required
from berm.values.core import ANY_UNKNOWN, List, Map, Marked, Object, Set, Tuple, Value, type_of
from berm.values.marks import mark, unmark
from berm.values.refinements import refined
from berm.values.types import (
    DYNAMIC,
    MAPPING_KINDS,
    NUMBER,
    SEQUENCE_KINDS,
    STRING,
    Null,
    Unknown,
    list_of,
    tuple_of,
)

_INVALID = "Invalid index"


def attribute_step(target: Run, node: GetAttr) -> Run:
    name = normalized(node.name)

    def run(frame: Frame) -> Value:
        try:
            value = target(frame)
        except Failure as failed:
            failed.fallback = ANY_UNKNOWN
            raise
        return value[name] if type(value) is Object and name in value else attribute(value, name, node)

    return run


def index_step(target: Run, key: Run, node: Node) -> Run:
    def run(frame: Frame) -> Value:
        try:
            return index(target(frame), key(frame), node)
        except Failure as failed:
            failed.fallback = ANY_UNKNOWN
            raise

    return run


def attribute(target: Value, name: str, node: Node) -> Value:
    kind = type(target)
    if (kind is Object or kind is Map) and name in target:
        return target[name]
    if kind is Marked:
        return mark(attribute(target.value, name, node), target.marks)
    if kind is Null:
        raise failure(node, "Attempt to get attribute from null value", "This value is null, so it has no attributes.")
    if kind is Map:
        raise failure(node, "Missing map element", f'This map does not have an element with the key "{name}".')
    of = target.type if kind is Unknown else None
    if kind is Object or (of and of.kind == "object" and name not in of.attributes):
        names = of.attributes if of else target
        missing = f'This object does not have an attribute named "{name}".'
        raise failure(node, "Unsupported attribute", lambda: missing + did_you_mean(name, names))
    if of is DYNAMIC:
        return target
    if of and of.kind in MAPPING_KINDS:
        return (of.element if of.kind == "map" else of.attributes[name]).unknown
    raise failure(node, "Unsupported attribute", lambda: _no_attributes(target, name))


def _no_attributes(target: Value, name: str) -> str:
    of = type_of(target)
    hint = (
        f" To take it from one element write [0].{name}, and from each, [*].{name}."
        if of.kind in SEQUENCE_KINDS
        else ""
    )
    return f"A value of type {of.friendly_name} has no attributes.{hint}"


def index(target: Value, key: Value, node: Node) -> Value:
    kind, key_kind = type(target), type(key)
    if key_kind is str and (kind is Object or kind is Map):
        if key in target:
            return target[key]
        raise failure(node, _INVALID, "The given key does not identify an element in this collection value.")
    if key_kind is int and (kind is Tuple or kind is List):
        if 0 <= key < len(target):
            return target[key]
        why = "the collection has no elements" if not target else "the index is out of range"
        raise failure(node, _INVALID, f"The given key does not identify an element in this collection value: {why}.")
    if kind is Marked or key_kind is Marked:
        (target, marks), (key, key_marks) = unmark(target), unmark(key)
        # As in the peers, a key lends its marks only to an element of a tuple, or of a known list or map.
        lends = type(key) is not Unknown and (type(target) in (List, Map) or type_of(target).kind == "tuple")
        return mark(index(target, key, node), marks | key_marks if lends else marks)
    if kind is Null:
        raise failure(node, "Attempt to index null value", "This value is null, so it has no elements.")
    if key_kind is Null:
        raise failure(node, _INVALID, "Can't use a null value as an indexing key.")
    return _converting_index(target, key, node)


def _converting_index(target: Value, key: Value, node: Node) -> Value:
    if key is ANY_UNKNOWN or (type(target) is Unknown and target.type is DYNAMIC):
        return ANY_UNKNOWN
    of = type_of(target)
    if of.kind == "set":
        raise failure(node, _INVALID, "A set's elements have no index. Use a for expression, or tolist, to reach them.")
    if of.kind not in SEQUENCE_KINDS and of.kind not in MAPPING_KINDS:
        raise failure(node, _INVALID, f"A {of} has no elements.")
    key = required(key, STRING if of.kind in MAPPING_KINDS else NUMBER, node, _INVALID, "the key")
    if type(target) is Unknown and of.kind != "tuple":
        return ANY_UNKNOWN if of.kind == "object" else of.element.unknown
    if type(key) not in (str, int, Unknown):
        raise failure(node, _INVALID, "An index must be a whole number.")
    if type(target) is not Unknown and type(key) is not Unknown:
        return index(target, key, node)
    if of.kind in ("list", "map"):
        return of.element.unknown
    if type(key) is Unknown:
        return ANY_UNKNOWN
    return index(Tuple([part.unknown for part in of.elements]), key, node)


def splat(target: Run, each: Run, slot: object, node: Node) -> Run:
    def over(items: list[Value], frame: Frame, problems: list[Problem]) -> list[Value]:
        count_rounds(len(items), frame, node)
        bound, results = frame.bound, []
        for item in items:
            bound[slot] = item
            results.append(item_of(each, frame, problems))
        return results

    def run(frame: Frame) -> Value:
        try:
            source, marks = unmark(target(frame))
        except Failure as failed:
            raise Failure(failed.problems) from None
        problems: list[Problem] = []
        result = expand(source, marks, frame, problems)
        if problems:
            raise Failure(problems, type_of(result).unknown)
        return mark(result, marks)

    def expand(source: Value, marks: int, frame: Frame, problems: list[Problem]) -> Value:
        kind = type(source)
        if kind is Tuple:
            return Tuple(over(source, frame, problems))
        if kind is List or kind is Set:
            results = over(source or [source.element.unknown], frame, problems)
            return List(results if source else (), type_of(results[0]))
        if kind is Null:
            if source.type.kind in SEQUENCE_KINDS:
                raise failure(node, "Splat of null value", "A splat cannot be applied to a null list, set or tuple.")
            return Tuple()
        if kind is not Unknown:
            return Tuple(over([mark(source, marks)], frame, problems))
        of = source.type
        if of.kind == "tuple":
            return Unknown(
                tuple_of(map(type_of, over([part.unknown for part in of.elements], frame, problems))), not_null=True
            )
        if of.kind in SEQUENCE_KINDS:
            element = type_of(over([of.element.unknown], frame, problems)[0])
            return refined(list_of(element), True, source.lower, source.upper)
        single = Tuple(over([mark(source, marks)], frame, problems))
        return single if source.not_null and of is not DYNAMIC else ANY_UNKNOWN

    return run
