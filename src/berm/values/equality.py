"""Equality: the language's `==`, which includes the type and may be unknown, and exact sameness."""

from __future__ import annotations

from collections.abc import Hashable

from berm.values.core import CONTAINERS, MARKS, UNKNOWN, Marked, Set, Value, traits, type_of
from berm.values.marks import bare, mark
from berm.values.types import BOOL, COLLECTION_KINDS, DYNAMIC, NUMBER, Null, Type, Unknown

MAYBE = Unknown(BOOL, not_null=True)


def same(left: Value, right: Value) -> bool:
    """Whether the two are written alike: same types, same marks, and unknown in the same places."""
    return left is right or (left == right and type_of(left) is type_of(right))


def identity_key(value: Value) -> Hashable:
    """A key that is equal for two values of one type exactly when they are the `same`."""
    kind = type(value)
    if kind not in CONTAINERS:
        return (value.marks, identity_key(value.value)) if kind is Marked else value
    if isinstance(value, dict):
        return frozenset([(key, identity_key(item)) for key, item in value.items()])
    return tuple([identity_key(item) for item in value])


def equals(left: Value, right: Value) -> Value:
    """The language's `==`: a bool, perhaps unknown, with the marks of both sides."""
    found = traits(left) | traits(right)
    if found & MARKS:
        return mark(equals(bare(left), bare(right)), found & MARKS)
    if not found:
        return (type(left) is Null and type(right) is Null) or same(left, right)
    if type(left) is Unknown:
        return _may_equal(left, right)
    if type(right) is Unknown:
        return _may_equal(right, left)
    if type(left) is Null or type(right) is Null:
        return False
    if type_of(left) is not type_of(right):
        undecided = _hides_type(left) or _hides_type(right)
        return MAYBE if undecided and _compatible(type_of(left), type_of(right)) else False
    if type(left) is Set or _hides_type(left) or _hides_type(right):
        return MAYBE
    if len(left) != len(right) or (isinstance(left, dict) and left.keys() != right.keys()):
        return False
    for key in sorted(left) if isinstance(left, dict) else range(len(left)):
        result = equals(left[key], right[key])
        if result is not True:
            return result
    return True


def _may_equal(unknown: Unknown, other: Value) -> Value:
    if type(other) is Unknown:
        return MAYBE
    if type(other) is Null:
        return False if unknown.not_null else MAYBE
    if not _compatible(unknown.type, type_of(other)):
        return False
    if unknown.prefix and not other.startswith(unknown.prefix):
        return False
    if unknown.type is NUMBER or (unknown.type.kind in COLLECTION_KINDS and not traits(other)):
        size = other if unknown.type is NUMBER else len(other)
        if (unknown.lower is not None and size < unknown.lower) or (unknown.upper is not None and size > unknown.upper):
            return False
    return MAYBE


def _hides_type(value: Value) -> bool:
    if type(value) is Unknown:
        return value.type.has_dynamic
    if not traits(value) & UNKNOWN:
        return False
    return any(map(_hides_type, value.values() if isinstance(value, dict) else value))


def _compatible(left: Type, right: Type) -> bool:
    """Whether the two could be one type once their dynamic parts are known."""
    if left is right or left is DYNAMIC or right is DYNAMIC:
        return True
    if left.kind != right.kind:
        return False
    if left.kind == "tuple":
        return len(left.elements) == len(right.elements) and all(map(_compatible, left.elements, right.elements))
    if left.kind == "object":
        parts = left.attributes.values(), right.attributes.values()
        return left.attributes.keys() == right.attributes.keys() and all(map(_compatible, *parts))
    return _compatible(left.element, right.element)
