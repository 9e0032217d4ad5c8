"""The syntax tree that both HCL syntaxes produce and that evaluation, `fmt`, search and edit share.

Nodes are never changed after parsing. Each holds its source and offsets directly, because building a `Span` per
node would be a large part of parsing time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Protocol

from msgspec import Struct

from berm.diagnostics import SourceFile, Span


class Node(Struct, gc=False, eq=False):
    source: SourceFile
    start: int
    end: int

    @property
    def span(self) -> Span:
        return Span(self.source, self.start, self.end)


class Expression(Node):
    pass


class Literal(Expression):
    """A keyword, a number (an `int` if it is whole), or a string with no interpolation (in NFC)."""

    value: str | int | Decimal | bool | None


class Variable(Expression):
    name: str


class GetAttr(Expression, gc=True):
    """`target.name`. The span covers the target too."""

    target: Expression
    name: str


class Index(Expression):
    """`target[key]`, or the legacy `target.0`."""

    target: Expression
    key: Expression


class SplatItem(Expression):
    """Stands for the current element at the root of a splat's `each`."""


class Splat(Expression):
    """`target[*].a[0]` or `target.*.a`: `each` is the traversal applied to every element."""

    target: Expression
    each: Expression


class Call(Expression):
    name: str
    """With its namespace, if any: `provider::aws::arn_parse`."""
    arguments: list[Expression]
    expand_final: bool = False


class Unary(Expression):
    operator: str
    operand: Expression


class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


class Conditional(Expression):
    """`a ? b : c`, and also a template's `%{ if }`, whose branches are then `Template`s or string literals."""

    condition: Expression
    if_true: Expression
    if_false: Expression


class Parenthesized(Expression):
    inner: Expression


class TupleConstructor(Expression):
    items: list[Expression]


class ObjectConstructor(Expression):
    items: list[tuple[Expression, Expression]]
    """Keys and values. A key that is a bare name or keyword arrives as a string `Literal`."""


class For(Expression):
    key_name: str | None
    value_name: str
    collection: Expression
    key: Expression | None
    """Present when the result is an object."""
    value: Expression
    condition: Expression | None
    grouped: bool = False


class Template(Expression):
    """Parts joined into a string. Strip markers and heredoc indentation are already applied."""

    parts: list[Expression]


class Interpolation(Expression):
    """A template that is exactly one `${...}`: it yields the inner value unconverted."""

    inner: Expression


class TemplateFor(Expression):
    """`%{ for }`: the strings of the tuple that `loop` yields, joined."""

    loop: For


class JsonString(Expression):
    """A string in JSON syntax, whose meaning (template, expression or plain text) depends on who reads it."""

    value: str


class Computed(Expression, gc=True):
    """No syntax gives this: it is how a module of another format has Python work out a value.

    The function may lead back to its module, so the garbage collector has to see this node and those that hold it.
    """

    function: Callable[..., Any]
    arguments: list[Expression]


class Attribute(Node, gc=True):
    """`name = expression`. The span covers both."""

    name: str
    expression: Expression


class Block(Node):
    """The span covers the header (type and labels); `body.span` covers the braces."""

    type: str
    labels: list[str]
    body: Body


class Content(Struct, gc=False):
    attributes: Mapping[str, Attribute]
    blocks: list[Block]
    repeated: tuple[Attribute, ...] = ()
    """Later uses of a name in `attributes`. Only JSON has them, and they are an error unless the name is a block's."""


class Body(Protocol):
    @property
    def span(self) -> Span: ...

    def content(self, block_types: Mapping[str, int]) -> Content:
        """Everything in the body, expected or not, in source order.

        JSON syntax cannot tell a block from an attribute, so `block_types` gives the names that are blocks and
        how many labels each takes. Native syntax ignores it.
        """
        ...


class NativeBody(Node, gc=True):
    """A body in native syntax. The span covers its braces, or the whole file."""

    attributes: dict[str, Attribute]
    blocks: list[Block]

    def content(self, block_types: Mapping[str, int]) -> Content:
        return Content(self.attributes, self.blocks)
