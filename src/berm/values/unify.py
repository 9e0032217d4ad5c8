"""Which types convert to which, and the one type that several can all convert to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from berm.values.types import (
    COLLECTION_KINDS,
    DYNAMIC,
    MAPPING_KINDS,
    PRIMITIVE_KINDS,
    SEQUENCE_KINDS,
    STRING,
    Kind,
    Type,
    collection_of,
    object_of,
    tuple_of,
)

# Of two kinds that can hold the same data, the earlier is the more general.
_GENERALITY = {"string": 0, "list": 0, "map": 0, "set": 1, "dynamic": 3}


def parts_of(compound: Type) -> Iterable[Type]:
    if compound.kind == "object":
        return compound.attributes.values()
    return compound.elements if compound.kind == "tuple" else (compound.element,)


@lru_cache(maxsize=8192)
def convertible(source: Type, target: Type) -> bool:
    """Whether some value of `source` converts to `target`."""
    if source is target or source is DYNAMIC or target is DYNAMIC:
        return True
    if target.kind in PRIMITIVE_KINDS:
        return source.kind in PRIMITIVE_KINDS and STRING in (source, target)
    if target.kind in COLLECTION_KINDS:
        if source.kind not in (MAPPING_KINDS if target.kind == "map" else SEQUENCE_KINDS):
            return False
        element = element_type(source, target)
        return element is not None and all(convertible(part, element) for part in parts_of(source))
    if target.kind == "tuple":
        same_shape = source.kind == "tuple" and len(source.elements) == len(target.elements)
        return same_shape and all(map(convertible, source.elements, target.elements))
    if source.kind == "map":
        return all(name in target.optional or convertible(source.element, t) for name, t in target.attributes.items())
    return source.kind == "object" and all(
        convertible(source.attributes[name], part) if name in source.attributes else name in target.optional
        for name, part in target.attributes.items()
    )


def element_type(source: Type, target: Type) -> Type | None:
    """What the parts of `source` convert to in the collection type `target`, or None if they have no common type."""
    parts = set(parts_of(source))
    if target.element is not DYNAMIC or not parts:
        return target.element
    common = unify(parts_of(source))
    if common is DYNAMIC and source.kind == "tuple" and len(parts) > 1:
        return None
    return common


def unify(types: Iterable[Type]) -> Type | None:
    distinct = tuple(dict.fromkeys(types))
    if len(distinct) < 2:
        return distinct[0] if distinct else None
    return _unify(distinct)


@lru_cache(maxsize=8192)
def _unify(types: tuple[Type, ...]) -> Type | None:
    kinds = {each.kind for each in types} - {"dynamic"}
    if len(kinds) == 1 and not kinds & PRIMITIVE_KINDS:
        if DYNAMIC in types:
            return DYNAMIC
        kind = types[0].kind
        return _as_collection(kind, types) if kind in COLLECTION_KINDS else _unify_structures(types)
    if kinds in ({"map", "object"}, {"list", "tuple"}) and DYNAMIC not in types:
        kind = "map" if "map" in kinds else "list"
        structures = _as_collection(kind, [each for each in types if each.kind != kind])
        common = structures and unify(each if each.kind == kind else structures for each in types)
        if common is not None:
            return common
    for candidate in sorted(types, key=_generality):
        if all(convertible(each, candidate) for each in types):
            return candidate
    return None


def _generality(of: Type) -> tuple[int, ...]:
    own = _GENERALITY.get(of.kind, 2)
    return (own, *_generality(of.element)) if of.kind in COLLECTION_KINDS else (own,)


def _unify_structures(types: tuple[Type, ...]) -> Type | None:
    first = types[0]
    is_object = first.kind == "object"
    if all(
        each.attributes.keys() == first.attributes.keys() if is_object else len(each.elements) == len(first.elements)
        for each in types
    ):
        columns = [unify(column) for column in zip(*map(parts_of, types), strict=True)]
        parts = [column for column in columns if column is not None]
        if len(parts) < len(columns):
            return None
        common = object_of(dict(zip(first.attributes, parts, strict=True))) if is_object else tuple_of(parts)
        if all(convertible(each, common) for each in types):
            return common
    return _as_collection("map" if is_object else "list", types)


def _as_collection(kind: Kind, types: Sequence[Type]) -> Type | None:
    element = unify(part for each in types for part in parts_of(each))
    if element is None:
        return None
    common = collection_of(kind, element)
    return common if all(convertible(each, common) for each in types) else None
