"""Reading one declaration's own arguments, from its block and from the override blocks that change it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostics, Span
from berm.hcl import static
from berm.hcl.ast import Attribute, Block, Body, Content, Expression, NativeBody
from berm.hcl.bodies import Overridden, Without, read
from berm.hcl.quoting import is_identifier
from berm.lang.compiler import constant
from berm.values.convert import convert
from berm.values.core import BadValue, Value, is_null
from berm.values.types import BOOL, STRING, Type

ESCAPE = "_"
"""The block whose content is never taken for meta-arguments."""

_NOT_OVERRIDABLE = frozenset({"depends_on", "validation", "precondition", "postcondition"})
_AT_MOST_ONE = frozenset({ESCAPE, "lifecycle", "connection", "config", "data", "compatible_with"})


class Shape(Struct, frozen=True):
    """The names that the language gives a meaning in one kind of block."""

    attributes: Collection[str] = ()
    blocks: Mapping[str, int] = {}
    """With their numbers of labels."""
    required: Collection[str] = ()
    """Those of `attributes` that must be set."""
    reserved: Collection[str] = ()
    """Those of `attributes` and `blocks` that may not be used."""
    open: bool = False
    """Whether other names are allowed, and left in `Arguments.rest`."""


class Arguments:
    """A block and its overrides, merged. What is wrong goes to `problems`, and the getters then give their defaults."""

    __slots__ = ("attributes", "blocks", "layers", "problems", "rest", "span")

    rest: Body

    def __init__(self, layers: Sequence[Block], shape: Shape, problems: Diagnostics) -> None:
        self.layers = layers
        self.span = layers[0].span
        self.problems = problems
        self.attributes: dict[str, Attribute] = {}
        self.blocks: dict[str, list[Block]] = {}
        for layer in layers:
            self._add(layer, shape, is_override=layer is not layers[0])

    def _add(self, layer: Block, shape: Shape, is_override: bool) -> None:
        content = read(
            layer.body,
            attributes=shape.attributes,
            required=() if is_override else shape.required,
            blocks=shape.blocks,
            problems=self.problems,
            partial=shape.open,
        )
        for name, attribute in content.attributes.items():
            if self._admits(name, attribute, layer, shape, is_override):
                self.attributes[name] = attribute
        blocks: dict[str, list[Block]] = {}
        for block in content.blocks:
            if block.type in _AT_MOST_ONE and block.type in blocks:
                what = "escaping" if block.type == ESCAPE else block.type
                report_duplicate(
                    f"{what} block", f'A "{block.type}" block', blocks[block.type][0], block, self.problems
                )
            elif self._admits(block.type, block, layer, shape, is_override):
                blocks.setdefault(block.type, []).append(block)
        if shape.open:
            rest = layer.body
            if content.attributes or content.blocks or type(rest) is not NativeBody:
                rest = Without(rest, shape.attributes, shape.blocks)
            if ESCAPE in blocks:
                rest = _Joined(rest, blocks[ESCAPE][0].body)
            self.rest = Overridden(self.rest, rest) if is_override else rest
        if "lifecycle" in blocks and "lifecycle" in self.blocks:
            # The one nested block that an override changes argument by argument.
            self.blocks["lifecycle"] += blocks.pop("lifecycle")
        self.blocks.update(blocks)

    def _admits(self, name: str, item: Attribute | Block, layer: Block, shape: Shape, is_override: bool) -> bool:
        if name in shape.reserved:
            what = "block type" if isinstance(item, Block) else "argument"
            detail = f'The language keeps the name "{name}" for itself here. If you need it, put it in a "_" block.'
            self.problems.error(f"Reserved {what} name in {layer.type} block", detail, item.span)
        elif is_override and name in _NOT_OVERRIDABLE:
            detail = f'An override file cannot change "{name}". Move it to the original block, at {self.span}.'
            self.problems.error("Unsupported override", detail, item.span)
        else:
            return True
        return False

    def expression(self, name: str) -> Expression | None:
        attribute = self.attributes.get(name)
        return None if attribute is None else attribute.expression

    def text(self, name: str) -> str:
        return self.constant(name, STRING) or ""

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.constant(name, BOOL)
        return default if value is None else value

    def constant(self, name: str, of: Type) -> Value | None:
        attribute = self.attributes.get(name)
        return None if attribute is None else typed_constant(attribute.expression, of, name, self.problems)

    def items(self, name: str) -> list[Expression]:
        expression = self.expression(name)
        if expression is None:
            return []
        items = static.items(expression)
        if items is None:
            self.problems.error("Invalid expression", f'"{name}" takes a list written out in [ ].', expression.span)
        return items or []

    def nested(self, block_type: str, shape: Shape) -> Arguments | None:
        layers = self.blocks.get(block_type)
        return Arguments(layers, shape, self.problems) if layers else None


def typed_constant(expression: Expression, of: Type, name: str, problems: Diagnostics) -> Value | None:
    """None if it is not a constant of that type, which is then reported."""
    try:
        value = convert(constant(expression), of)
        if not is_null(value):
            return value
        problems.error("Unsuitable value type", f'"{name}" cannot be null.', expression.span)
    except BadValue as failure:
        problems.error("Unsuitable value type", f'Unsuitable value for "{name}": {failure}.', expression.span)
    except BermError as failure:
        problems.extend(failure.diagnostics)
    return None


def check_name(name: str, what: str, span: Span, problems: Diagnostics) -> None:
    if not is_identifier(name):
        detail = "A name starts with a letter or an underscore, and holds only those, digits and dashes."
        problems.error(f"Invalid {what}", detail, span)


def report_duplicate(
    summary: str, subject: str, first: Attribute | Block, second: Attribute | Block, problems: Diagnostics
) -> None:
    detail = f"{subject} was already declared at {first.span}. There can be only one."
    problems.error(f"Duplicate {summary}", detail, second.span)


class _Joined(Struct, frozen=True):
    """A body together with its escaping block."""

    body: Body
    escaped: Body

    @property
    def span(self) -> Span:
        return self.body.span

    def content(self, block_types: Mapping[str, int]) -> Content:
        own, escaped = self.body.content(block_types), self.escaped.content(block_types)
        twice = [attribute for name, attribute in escaped.attributes.items() if name in own.attributes]
        return Content(
            {**escaped.attributes, **own.attributes},
            own.blocks + escaped.blocks,
            (*own.repeated, *escaped.repeated, *twice),
        )
