"""Reads an expression for its shape, without evaluating it: references, keywords, lists, maps and calls.

Each function returns None if the expression has another shape.
"""

from __future__ import annotations

from decimal import Decimal

from msgspec import Struct

from berm.diagnostics import BermError
from berm.hcl.ast import (
    Call,
    Expression,
    GetAttr,
    Index,
    JsonString,
    Literal,
    ObjectConstructor,
    TupleConstructor,
    Variable,
)
from berm.hcl.quoting import is_identifier


class Key(Struct, frozen=True, gc=False):
    """A literal index in a traversal: the `["a"]` of `b["a"]`."""

    value: str | int | Decimal | bool | None


def traversal(expression: Expression) -> tuple[str | int | Key, ...] | None:
    """The root name, then each attribute name or `Key`."""
    steps: list[str | Key] = []
    node = _native(expression)
    while True:
        if type(node) is GetAttr:
            steps.append(node.name)
        elif type(node) is Index and type(node.key) is Literal:
            steps.append(Key(node.key.value))
        elif type(node) is Variable:
            return (node.name, *reversed(steps))
        elif type(node) is Literal and is_identifier(node.span.text):
            # A bare object key, or true, false or null.
            return (node.span.text, *reversed(steps))
        else:
            return None
        node = node.target


def keyword(expression: Expression) -> str | None:
    steps = traversal(expression)
    return str(steps[0]) if steps and len(steps) == 1 else None


def items(expression: Expression) -> list[Expression] | None:
    return expression.items if type(expression) is TupleConstructor else None


def pairs(expression: Expression) -> list[tuple[Expression, Expression]] | None:
    return expression.items if type(expression) is ObjectConstructor else None


def call(expression: Expression) -> Call | None:
    node = _native(expression)
    return node if type(node) is Call else None


def _native(expression: Expression) -> Expression | None:
    if type(expression) is not JsonString:
        return expression
    from berm.hcl.json_syntax import expression_of

    try:
        return expression_of(expression)
    except BermError:
        return None
