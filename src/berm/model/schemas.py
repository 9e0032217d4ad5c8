"""What a provider says about its configuration, resource types and functions."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from berm.model.addresses import Mode, ProviderSource
from berm.values.core import SENSITIVE, List, Map, Object, Set, Tuple, Value, rebuilt
from berm.values.marks import mark, unmark
from berm.values.sets import make_set
from berm.values.types import DYNAMIC, Type, collection_of, object_of

Nesting: TypeAlias = Literal["single", "group", "list", "set", "map"]


class Attribute(Struct, frozen=True, kw_only=True, eq=False):
    type: Type
    """With `nested`, this is `nested.attribute_type`."""
    nested: Nested | None = None
    required: bool = False
    optional: bool = False
    computed: bool = False
    sensitive: bool = False
    write_only: bool = False
    deprecated: bool = False
    shown_by_parts: bool = False
    """A plan's text leaves it out of a change that has parts, which say the same more readably."""


class Nested(Struct, frozen=True, eq=False):
    """A nested block type, or the structure of an attribute that has attributes of its own."""

    nesting: Nesting
    block: Block
    min_items: int = 0
    max_items: int = 0

    @property
    def attribute_type(self) -> Type:
        """What a nested attribute's expression is converted to: its own optional attributes may be left out."""
        parts = self.block.attributes
        optional = frozenset(name for name, part in parts.items() if not part.required)
        return self._around(object_of({name: part.type for name, part in parts.items()}, optional))

    @property
    def block_type(self) -> Type:
        """Blocks that contain `any` can differ in type, so they come as a tuple or an object."""
        if self.nesting in ("list", "map") and self.block.type.has_dynamic:
            return DYNAMIC
        return self._around(self.block.type)

    def _around(self, element: Type) -> Type:
        return element if self.nesting == "single" or self.nesting == "group" else collection_of(self.nesting, element)

    def absent(self) -> Value:
        """The value of this block type when no block is written."""
        element = self.block.type
        if self.nesting == "list":
            return Tuple() if element.has_dynamic else List((), element)
        if self.nesting == "map":
            return Object() if element.has_dynamic else Map((), element)
        if self.nesting == "set":
            return Set((), element)
        return self.block.empty if self.nesting == "group" else element.null


class Block:
    def __init__(
        self, attributes: Mapping[str, Attribute], blocks: Mapping[str, Nested] = {}, deprecated: bool = False
    ) -> None:
        self.attributes = attributes
        self.blocks = blocks
        self.deprecated = deprecated
        self.nested: dict[str, Nested] = {n: a.nested for n, a in attributes.items() if a.nested} | dict(blocks)
        """Nested attributes and nested blocks together."""
        types = {name: attribute.type.concrete for name, attribute in attributes.items()}
        self.type: Type = object_of(types | {name: nested.block_type for name, nested in blocks.items()})
        self.empty: Object = Object({name: part.null for name, part in types.items()})
        """The value of a block with nothing in it."""
        self.empty.update({name: nested.absent() for name, nested in blocks.items()})
        inner = [(name, nested.block) for name, nested in self.nested.items()]
        self.sensitive: list[str] = [n for n, a in attributes.items() if a.sensitive]
        self.holding_sensitive: list[str] = [n for n, block in inner if block.sensitive or block.holding_sensitive]
        self.computed: list[str] = [n for n, a in attributes.items() if a.computed]
        self.holding_computed: list[str] = [n for n, block in inner if block.computed or block.holding_computed]
        self.required: list[str] = [n for n, a in attributes.items() if a.required]
        self.write_only: list[str] = [n for n, a in attributes.items() if a.write_only]
        self.holding_write_only: list[str] = [n for n, block in inner if block.write_only or block.holding_write_only]

    def with_sensitive_marks(self, value: Value) -> Value:
        """Mark what this schema calls sensitive, in a value of its type."""
        if not self.sensitive and not self.holding_sensitive:
            return value
        inner, marks = unmark(value)
        if type(inner) is not Object:
            return value
        result = Object(inner)
        for name in self.holding_sensitive:
            result[name] = map_blocks(self.nested[name], result[name], self.nested[name].block.with_sensitive_marks)
        for name in self.sensitive:
            result[name] = mark(result[name], SENSITIVE)
        return mark(result, marks)


class BlockChange(Protocol):
    def __call__(self, value: Value, /) -> Value: ...


def map_blocks(nested: Nested, value: Value, change: BlockChange) -> Value:
    """Apply `change` to each object in a nested block type's or nested attribute's value."""
    if nested.nesting in ("single", "group"):
        return change(value)
    inner, marks = unmark(value)
    if type(inner) is Set:
        return mark(make_set(map(change, inner), inner.element), marks)
    if isinstance(inner, list):
        return mark(rebuilt(inner, [change(item) for item in inner]), marks)
    if isinstance(inner, dict):
        return mark(rebuilt(inner, {key: change(item) for key, item in inner.items()}), marks)
    return value


class ResourceSchema(Struct, frozen=True, eq=False):
    block: Block
    version: int = 0
    identity: Block | None = None
    """Attributes needed to import are `required`, the others `optional`."""
    identity_version: int = 0


class Parameter(Struct, frozen=True):
    name: str
    type: Type
    allow_null: bool = False
    allow_unknown: bool = False


class FunctionSchema(Struct, frozen=True):
    parameters: tuple[Parameter, ...]
    variadic: Parameter | None
    returns: Type


class ProviderSchema(Protocol):
    """Decodes each part when it is first asked for: the AWS schema is 7 MB."""

    def configuration(self) -> Block: ...
    def meta(self) -> Block | None: ...
    def resource(self, mode: Mode, type_name: str) -> ResourceSchema | None: ...
    def type_names(self, mode: Mode) -> Collection[str]: ...
    def function(self, name: str) -> FunctionSchema | None: ...
    def function_names(self) -> Collection[str]: ...


Schemas: TypeAlias = Mapping[ProviderSource, ProviderSchema]
