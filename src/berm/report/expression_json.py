"""Unevaluated expressions and bodies, as `show -json` describes them: a constant, or what they refer to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import astuple

from berm.diagnostics import BermError
from berm.hcl import ast, static
from berm.hcl.json_syntax import template_of
from berm.lang.compiler import constant
from berm.model.addresses import key_suffix
from berm.model.schemas import Block
from berm.report.json_values import Entry
from berm.values.core import BadValue
from berm.values.json_codec import to_plain
from berm.values.types import Type


def expression_json(expression: ast.Expression) -> Entry:
    if references := [name for steps in _traversals(expression) for name in _names(steps)]:
        return {"references": references}
    with suppress(BermError, BadValue):  # A function call, which the peers do not evaluate here either.
        return {"constant_value": to_plain(constant(expression))}
    return {}


def attributes_json(attributes: Mapping[str, ast.Attribute]) -> Entry:
    return {name: expression_json(attributes[name].expression) for name in sorted(attributes)}


def body_json(body: ast.Body, schema: Block) -> Entry:
    """As in the peers, `dynamic` blocks are left out."""
    labels = {name: int(nested.nesting == "map") for name, nested in schema.blocks.items()}
    content = body.content(labels | {"dynamic": 1})
    entry = attributes_json({name: each for name, each in content.attributes.items() if name in schema.attributes})
    written_as_blocks: dict[str, list[ast.Body]] = {}
    for block in content.blocks:
        nested = schema.blocks.get(block.type)
        if nested is None:
            if block.type in schema.attributes:
                written_as_blocks.setdefault(block.type, []).append(block.body)
        elif nested.nesting == "map":
            entry.setdefault(block.type, {})[block.labels[0]] = body_json(block.body, nested.block)
        elif nested.nesting in ("list", "set"):
            entry.setdefault(block.type, []).append(body_json(block.body, nested.block))
        else:
            entry[block.type] = body_json(block.body, nested.block)
    for name, bodies in written_as_blocks.items():
        entry[name] = _blocks_as_attribute(bodies, schema.attributes[name].type)
    return entry


def reference_text(expression: ast.Expression) -> str:
    """An entry of `depends_on`."""
    steps = static.traversal(expression)
    return _shown(steps) if steps else expression.span.text


def _blocks_as_attribute(bodies: list[ast.Body], collection: Type) -> Entry:
    """The legacy SDK lets a list of objects be written as blocks."""
    objects: list[Entry] = []
    for body in bodies:
        content = body.content({})
        parts = attributes_json(content.attributes)
        for name in dict.fromkeys(block.type for block in content.blocks):
            if name in collection.element.attributes:
                inner = [block.body for block in content.blocks if block.type == name]
                parts[name] = _blocks_as_attribute(inner, collection.element.attributes[name])
        objects.append(parts)
    described = [part for parts in objects for part in parts.values()]
    if references := [name for part in described for name in part.get("references", ())]:
        return {"references": references}
    if not all(described):
        return {}
    names = collection.element.attributes
    return {"constant_value": [{n: parts.get(n, {}).get("constant_value") for n in names} for parts in objects]}


def _traversals(expression: ast.Expression) -> Iterator[tuple[Any, ...]]:
    """In source order, without those that start at a name which a `for` binds."""
    pending: list[tuple[object, frozenset[str | None]]] = [(expression, frozenset())]
    while pending:
        node, bound = pending.pop()
        if isinstance(node, list | tuple):
            pending += [(child, bound) for child in reversed(node)]
        elif type(node) is ast.JsonString:
            with suppress(BermError):
                pending.append((template_of(node), bound))
        elif type(node) is ast.For:
            pending.append(([node.key, node.value, node.condition], bound | {node.key_name, node.value_name}))
            pending.append((node.collection, bound))
        elif isinstance(node, ast.Expression) and type(node) is not ast.Literal:
            steps = static.traversal(node) if _starts_at_variable(node) else None
            if steps is None:
                pending.append((astuple(node), bound))
            elif steps[0] not in bound:
                yield steps


def _starts_at_variable(node: ast.Expression) -> bool:
    while isinstance(node, ast.GetAttr | ast.Index):
        node = node.target
    return type(node) is ast.Variable


def _names(steps: tuple[Any, ...]) -> list[str]:
    """The traversal, then each shorter one down to the thing that it names."""
    shortest = 1 if steps[0] == "self" else 3 if steps[0] in ("data", "ephemeral", "action", "resource") else 2
    if steps[0] == "module" and len(steps) > 3 and isinstance(steps[2], static.Key):
        shortest = 3
    return [_shown(steps[:length]) for length in range(len(steps), shortest - 1, -1)]


def _shown(steps: tuple[Any, ...]) -> str:
    return "".join([key_suffix(_key(step)) if isinstance(step, static.Key) else f".{step}" for step in steps])[1:]


def _key(step: static.Key) -> str | int:
    return step.value if isinstance(step.value, str | int) else str(step.value)
