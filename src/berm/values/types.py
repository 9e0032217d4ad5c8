"""The type system. Types are interned, so compare them with `is`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["string", "number", "bool", "dynamic", "list", "set", "map", "tuple", "object"]

PRIMITIVE_KINDS = frozenset({"string", "number", "bool"})
COLLECTION_KINDS = frozenset({"list", "set", "map"})
SEQUENCE_KINDS = frozenset({"list", "set", "tuple"})
MAPPING_KINDS = frozenset({"map", "object"})


class Null:
    """The null of one type. There is one per type: use `type.null`."""

    __slots__ = ("type",)

    def __init__(self, of: Type) -> None:
        self.type = of

    def __repr__(self) -> str:
        return f"Null({self.type})"


class Unknown(Struct, frozen=True, gc=False):
    """A value known only after apply, and what is already certain about it. `type.unknown` is the plain one."""

    type: Type
    not_null: bool = False
    prefix: str = ""
    lower: Any = None
    """Inclusive bounds on a number, or on a collection's length."""
    upper: Any = None


class Type:
    """Make types with the functions below, never directly."""

    __slots__ = ("attributes", "concrete", "element", "elements", "has_dynamic", "kind", "null", "optional", "unknown")

    element: Type
    """Of a list, set or map."""
    elements: tuple[Type, ...]
    """Of a tuple."""
    attributes: dict[str, Type]
    """Of an object, sorted by name."""
    optional: frozenset[str]
    """Attributes that a value may leave out when it is converted to this object type."""
    concrete: Type
    """This type with no optional attributes at any depth, which is what a value can have."""

    def __init__(self, kind: Kind, parts: Iterable[Type] = ()) -> None:
        self.kind = kind
        self.has_dynamic: bool = kind == "dynamic" or any(part.has_dynamic for part in parts)
        self.concrete = self
        self.null = Null(self)
        self.unknown = Unknown(self)

    def __repr__(self) -> str:
        """As a type constraint is written."""
        if self.kind in COLLECTION_KINDS:
            return f"{self.kind}({self.element})"
        if self.kind == "tuple":
            return f"tuple([{', '.join(map(repr, self.elements))}])"
        if self.kind == "object":
            return f"object({{{', '.join(f'{name} = {part}' for name, part in self.attributes.items())}}})"
        return "any" if self.kind == "dynamic" else self.kind

    @property
    def friendly_name(self) -> str:
        if self.kind in COLLECTION_KINDS:
            return f"{self.kind} of {'any single type' if self.element is DYNAMIC else self.element.friendly_name}"
        return self.kind


STRING = Type("string")
NUMBER = Type("number")
BOOL = Type("bool")
DYNAMIC = Type("dynamic")

_interned: dict[Any, Type] = {}


def collection_of(kind: Kind, element: Type) -> Type:
    found = _interned.get((kind, element))
    if found is None:
        found = Type(kind, (element,))
        found.element = element
        if element.concrete is not element:
            found.concrete = collection_of(kind, element.concrete)
        found = _interned.setdefault((kind, element), found)
    return found


def list_of(element: Type) -> Type:
    return collection_of("list", element)


def set_of(element: Type) -> Type:
    return collection_of("set", element)


def map_of(element: Type) -> Type:
    return collection_of("map", element)


def tuple_of(elements: Iterable[Type]) -> Type:
    parts = tuple(elements)
    found = _interned.get(parts)
    if found is None:
        found = Type("tuple", parts)
        found.elements = parts
        if any(part.concrete is not part for part in parts):
            found.concrete = tuple_of(part.concrete for part in parts)
        found = _interned.setdefault(parts, found)
    return found


def object_of(attributes: Mapping[str, Type], optional: frozenset[str] = frozenset()) -> Type:
    key = (frozenset(attributes.items()), optional)
    found = _interned.get(key)
    if found is None:
        found = Type("object", attributes.values())
        found.attributes = {name: attributes[name] for name in sorted(attributes)}
        found.optional = optional
        if optional or any(part.concrete is not part for part in attributes.values()):
            found.concrete = object_of({name: part.concrete for name, part in attributes.items()})
        found = _interned.setdefault(key, found)
    return found


_SIMPLE = {simple.kind: simple for simple in (STRING, NUMBER, BOOL, DYNAMIC)}


def type_from_json(description: Any) -> Type:
    """Read the decoded JSON form that state files and providers use. Raises ValueError if it is not one."""
    match description:
        case str() if description in _SIMPLE:
            return _SIMPLE[description]
        case ["list" | "set" | "map" as kind, element]:
            return collection_of(kind, type_from_json(element))
        case ["tuple", list(elements)]:
            return tuple_of(map(type_from_json, elements))
        case ["object", dict(attributes), *rest]:
            parts = {name: type_from_json(part) for name, part in attributes.items()}
            return object_of(parts, frozenset(rest[0]) if rest else frozenset())
    raise ValueError("not a type description")


def type_to_json(of: Type) -> Any:
    if of.kind in COLLECTION_KINDS:
        return [of.kind, type_to_json(of.element)]
    if of.kind == "tuple":
        return ["tuple", [type_to_json(part) for part in of.elements]]
    if of.kind == "object":
        described = ["object", {name: type_to_json(part) for name, part in of.attributes.items()}]
        return [*described, sorted(of.optional)] if of.optional else described
    return of.kind
