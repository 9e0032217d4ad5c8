"""Compiles a block's body against a provider's schema, into code that gives the configuration value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeAlias

from berm.diagnostics import Diagnostics, Span
from berm.hcl import ast, static
from berm.hcl.bodies import read
from berm.lang.compiler import COSTLY, Code, Compiler, fixed
from berm.lang.constructors import entries, iterable
from berm.lang.frames import Failure, Frame, Problem, Run, failure, required, run_all
from berm.model.schemas import Attribute, Block, Nested
from berm.values.convert import convert
from berm.values.core import NULL, BadValue, List, Map, Object, Path, Tuple, Value
from berm.values.marks import mark, unmark
from berm.values.sets import make_set
from berm.values.types import STRING, Type, Unknown

Generated: TypeAlias = list[tuple[str, Value]] | None
"""The labels and values of the blocks that one written block stands for, or None if that is not yet known."""


def compile_body(body: ast.Body, schema: Block, compiler: Compiler, problems: Diagnostics) -> Code:
    labels = _label_counts(schema)
    nested = schema.blocks
    if written := body.content(labels).blocks:
        # The legacy SDK lets a list or set of objects be written as blocks, though the schema calls it an attribute.
        names = {_type_name(block) for block in written} & schema.attributes.keys()
        if as_blocks := {name: found for name in names if (found := _as_blocks(schema.attributes[name]))}:
            nested, labels = {**nested, **as_blocks}, labels | dict.fromkeys(as_blocks, 0)
    needed = schema.required if nested is schema.blocks else [name for name in schema.required if name not in nested]
    content = read(body, attributes=schema.attributes, required=needed, blocks=labels, problems=problems)

    base = Object(schema.empty)
    parts: dict[str, Code] = {}
    for name, attribute in content.attributes.items():
        wanted = schema.attributes[name].type
        expression = attribute.expression
        if type(expression) is ast.Literal and type(expression.value) is str and wanted is STRING:
            base[name] = expression.value
        else:
            parts[name] = _attribute(attribute, compiler.compile(expression), wanted)
    by_type: dict[str, list[ast.Block]] = {name: [] for name, each in schema.blocks.items() if each.min_items}
    for block in content.blocks:
        if _type_name(block) in nested:
            by_type.setdefault(_type_name(block), []).append(block)
        else:
            problems.error(
                "Unsupported block type", f'Blocks of type "{block.labels[0]}" are not expected here.', block.span
            )
    for name, blocks in by_type.items():
        if name in content.attributes:
            detail = f'"{name}" is set as an argument too. Use either the argument or blocks.'
            problems.error("Unsupported block type", detail, blocks[0].span)
        parts[name] = _blocks(name, blocks, nested[name], base[name], body.span, compiler, problems)
    if not parts:
        return fixed(base)
    runs, flags = compiler.together(list(parts.values()))
    named = list(zip(parts, runs, strict=True))

    def run(frame: Frame) -> Value:
        result = Object(base)
        found: list[Problem] = []
        for name, part in named:
            try:
                result[name] = part(frame)
            except Failure as failed:
                found += failed.problems
        if found:
            raise Failure(found)
        return result

    return run, flags


def locate(body: ast.Body, schema: Block, path: Path) -> Span | None:
    """Where the part of a configuration that a provider blames was written, as nearly as can be told."""
    if not path:
        return None
    content = body.content(_label_counts(schema))
    if path[0] in content.attributes:
        return content.attributes[str(path[0])].expression.span
    blocks = [block for block in content.blocks if _type_name(block) == path[0]]
    if not blocks:
        return None
    rest, block = path[1:], blocks[0]
    if rest and isinstance(index := rest[0], int):
        rest, block = rest[1:], blocks[min(index, len(blocks) - 1)]
    nested = schema.blocks.get(block.type)
    return (nested and locate(block.body, nested.block, rest)) or block.span


def written_parts(body: ast.Body, schema: Block, name: str) -> list[ast.Node]:
    """The expression or the blocks that set one attribute of the schema."""
    content = body.content(_label_counts(schema))
    if name in content.attributes:
        return [content.attributes[name].expression]
    return [block for block in content.blocks if _type_name(block) == name]


@lru_cache(maxsize=256)
def _label_counts(schema: Block) -> dict[str, int]:
    return {name: int(nested.nesting == "map") for name, nested in schema.blocks.items()} | {"dynamic": 1}


def _type_name(block: ast.Block) -> str:
    return block.labels[0] if block.type == "dynamic" and block.labels else block.type


def _as_blocks(attribute: Attribute) -> Nested | None:
    return None if attribute.nested else _blocks_of(attribute.type)


@lru_cache(maxsize=4096)
def _blocks_of(of: Type) -> Nested | None:
    if of.kind not in ("list", "set") or of.element.kind != "object":
        return None
    inner = Block({name: Attribute(type=part, optional=True) for name, part in of.element.attributes.items()})
    return Nested("list" if of.kind == "list" else "set", inner)


def _attribute(attribute: ast.Attribute, code: Code, wanted: Type) -> Code:
    evaluate, flags = code

    def run(frame: Frame) -> Value:
        value = evaluate(frame)
        if wanted is STRING and type(value) is str:
            return value
        try:
            return convert(value, wanted)
        except BadValue as cause:
            detail = f'Inappropriate value for attribute "{attribute.name}": {cause}.'
            raise failure(attribute.expression, "Incorrect attribute value type", detail) from None

    return run, flags if wanted is STRING else flags | COSTLY


def _blocks(
    name: str,
    blocks: Sequence[ast.Block],
    nested: Nested,
    absent: Value,
    owner: Span,
    compiler: Compiler,
    problems: Diagnostics,
) -> Code:
    """`absent` is for no blocks at all. For an attribute written as blocks it is null: empty would remove all."""
    compile_one = {True: _dynamic_block, False: _static_block}
    codes = [compile_one[block.type == "dynamic"](block, nested, compiler, problems) for block in blocks]
    runs, flags = compiler.together(codes)
    single = nested.nesting in ("single", "group")
    most = 1 if single else nested.max_items
    at = blocks[-1] if blocks else ast.Node(owner.source, owner.start, owner.start + 1)

    def run(frame: Frame) -> Value:
        found: list[Problem] = []
        groups: list[Generated] = run_all(runs, frame, found)
        if found:
            raise Failure(found)
        if None in groups:
            return nested.block_type.unknown
        items = [item for group in groups for item in group or ()]
        if len(items) < nested.min_items:
            raise failure(
                at, f"Insufficient {name} blocks", f'At least {nested.min_items} "{name}" blocks are required.'
            )
        if most and len(items) > most:
            raise failure(at, f"Too many {name} blocks", f'No more than {most} "{name}" blocks are allowed.')
        return _collected(items, nested, at) if items else absent

    return run, flags


def _collected(items: list[tuple[str, Value]], nested: Nested, at: ast.Node) -> Value:
    element = nested.block.type
    if nested.nesting == "map":
        if len(dict(items)) < len(items):
            raise failure(at, "Duplicate block", "Two blocks of this type have the same label.")
        return Object(items) if element.has_dynamic else Map(items, element)
    values = [value for _, value in items]
    if nested.nesting == "list":
        return Tuple(values) if element.has_dynamic else List(values, element)
    return make_set(values, element) if nested.nesting == "set" else values[0]


def _static_block(block: ast.Block, nested: Nested, compiler: Compiler, problems: Diagnostics) -> Code:
    body, flags = compile_body(block.body, nested.block, compiler, problems)
    label = block.labels[0] if block.labels else ""
    return (lambda frame: [(label, body(frame))]), flags


def _dynamic_block(block: ast.Block, nested: Nested, compiler: Compiler, problems: Diagnostics) -> Code:
    labelled = nested.nesting == "map"
    needed = ("for_each", "labels") if labelled else ("for_each",)
    header = read(block.body, attributes=("iterator",), required=needed, blocks={"content": 0}, problems=problems)
    iterator = (
        static.keyword(header.attributes["iterator"].expression) if "iterator" in header.attributes else block.labels[0]
    )
    labels = static.items(header.attributes["labels"].expression) if "labels" in header.attributes else []
    if len(header.blocks) != 1 or not iterator or len(labels or ()) != labelled:
        detail = "A dynamic block needs exactly one content block, a plain name as iterator, and one label for a map."
        problems.error("Invalid dynamic block", detail, block.span)
        return fixed(NULL)
    if "for_each" not in header.attributes:
        return fixed(NULL)
    for_each = header.attributes["for_each"].expression
    collection = compiler.compile(for_each)
    with compiler.loop(iterator) as (slots, own):
        inner = [compile_body(header.blocks[0].body, nested.block, compiler, problems)]
        inner.append(compiler.compile(labels[0]) if labels else fixed(""))
    (source, body, label), flags = compiler.with_loop(collection, inner, own)
    return _generator(for_each, source, slots[0], body, label), flags


def _generator(node: ast.Node, source: Run, slot: object, body: Run, label: Run) -> Callable[[Frame], Generated]:
    def run(frame: Frame) -> Generated:
        collection, marks = unmark(source(frame))
        if type(iterable(collection, node, "a dynamic block's for_each")) is Unknown:
            return None
        generated = []
        for key, value in entries(collection):
            frame.bound[slot] = Object(key=mark(key, marks), value=mark(value, marks))
            name = required(label(frame), STRING, node, "Invalid dynamic block label", "the label")
            if type(name) is not str:
                raise failure(node, "Invalid dynamic block label", "A label must be known, and not sensitive.")
            generated.append((name, mark(body(frame), marks)))
        return generated

    return run
