"""Edits HCL's native syntax. New lines are placed so that a formatted file stays so with no other line moving."""

from __future__ import annotations

import re

from msgspec import Struct

from berm.diagnostics import SourceFile
from berm.fleet.editing import changes
from berm.fleet.editing.changes import AddBlock, Change, Refusal, Remove, Set, Splice, Target, dotted, indent_at
from berm.fleet.editing.neighbours import Neighbours
from berm.fleet.readers.modules import text_of
from berm.fleet.records import Steps, loose, snake_case
from berm.hcl import ast
from berm.hcl.format import format_source
from berm.hcl.parser import parse_file
from berm.hcl.quoting import is_identifier, quote
from berm.hcl.scanner import INLINE_COMMENT, NEWLINE, TEMPLATE_END, TEXT, matcher, tokens

_rest_of_line = matcher(rf"(?:[ \t,]|{INLINE_COMMENT})*+(?:(?:#|//)[^\r\n]*+)?")
MAPS = ("tags", "labels", "annotations")
_SINGLE_BLOCKS = ("lifecycle", "timeouts")


class _Member(Struct, frozen=True):
    """An attribute, or an item of an object."""

    name: str | None
    start: int
    value: ast.Expression


class NativeEditor:
    def __init__(self, source: SourceFile, neighbours: Neighbours) -> None:
        self._text = source.text
        self._neighbours = neighbours
        self._blocks: dict[Steps, ast.Block] = {}
        for block in parse_file(source).content({}).blocks:
            alias = text_of(_body(block).attributes.get("alias")) if block.type == "provider" else ""
            self._blocks.setdefault((block.type, *block.labels, *filter(None, [alias])), block)

    def check(self, edited: SourceFile) -> None:
        parse_file(edited)

    def splices(self, target: Target, change: Change) -> list[Splice]:
        block = self._blocks.get(target.resource.anchor)
        if block is None:
            raise Refusal("The file changed while it was being read")
        body = _body(block)
        if isinstance(change, Remove):
            return self._change(body, change, 0, "")
        if not isinstance(change, Set | AddBlock):
            text = companion_text(target, change.text, self._neighbours)
            end = self._line_end(body.end)
            return [Splice(end, end, f"\n\n{text}")] if text else []
        address, instance_keys = instance_address(target, self._neighbours)
        if isinstance(change, Set):
            text = target.filled(change.expression, address)
            self._neighbours.require_declared(target, changes.expression_of(text), instance_keys)
            return self._change(body, change, 0, text)
        text = target.filled(change.text, address)
        (added,) = changes.blocks_of(text)
        self._neighbours.require_declared(target, added, instance_keys)
        alike = [each for each in body.blocks if _generated(each) == _generated(added)]
        if any(_words(_whole(each)) == _words(text) for each in alike):
            return []
        if alike or added.type in body.attributes:
            raise Refusal(f"It already has another {_generated(added)}")
        return [self._appended_block(body, text)]

    def _change(
        self, holder: ast.NativeBody | ast.ObjectConstructor, change: Set | Remove, at: int, text: str
    ) -> list[Splice]:
        path, members = change.path[: at + 1], _members(holder)
        name, rest = str(path[-1]), change.path[at + 1 :]
        member = next((each for each in reversed(members) if each.name == name), None)
        if member is None and type(holder) is ast.NativeBody:
            member = next((each for each in members if loose(str(each.name)) == loose(name)), None)
            blocks = [each for each in holder.blocks if loose(_generated(each)) == loose(name)]
            if blocks:
                return self._change_block(blocks, change, at, text)
        if member is None:
            if any(each.name is None for each in members):
                raise Refusal(f"{dotted(path[:-1])} has computed keys")
            return [] if isinstance(change, Remove) else [self._added(holder, name, rest, text)]
        value = member.value
        if rest:
            if type(value) is not ast.ObjectConstructor:
                raise Refusal(f"{dotted(path)} is not written as an object, so one part of it cannot be changed")
            return self._change(value, change, at + 1, text)
        if isinstance(change, Remove):
            return [self._removed(member.start, value.end)]
        old, new = changes.constant_of(value), changes.constant_of(changes.expression_of(text))
        if _words(value.span.text) == _words(text) or (old and new and changes.same(old[0], new[0])):
            return []
        if old is None and not change.replaces_expressions:
            raise changes.computed(path)
        if _has_comment(value.span.text):
            raise Refusal(f"The value of {dotted(path)} holds a comment")
        laid_out = _laid_out(f"a = {text}", indent_at(self._text, member.start))
        return [Splice(value.start, value.end, laid_out.removeprefix("a = "))]

    def _change_block(self, blocks: list[ast.Block], change: Set | Remove, at: int, text: str) -> list[Splice]:
        name, rest = dotted(change.path[: at + 1]), change.path[at + 1 :]
        if not rest and isinstance(change, Remove):
            return [self._removed(each.start, _body(each).end) for each in blocks]
        if not rest or isinstance(rest[-1], int):
            raise Refusal(f"{name} is a block. Name an attribute inside it")
        if any(each.type == "dynamic" for each in blocks):
            raise Refusal(f"{name} is a dynamic block")
        if isinstance(rest[0], int) and rest[0] < len(blocks):
            return self._change(_body(blocks[rest[0]]), change, at + 2, text)
        if len(blocks) > 1 or isinstance(rest[0], int):
            raise Refusal(f"It has {len(blocks)} {name} blocks. Choose one, as in {name}[0]")
        return self._change(_body(blocks[0]), change, at + 1, text)

    def _added(self, holder: ast.NativeBody | ast.ObjectConstructor, name: str, rest: Steps, text: str) -> Splice:
        if any(isinstance(step, int) for step in rest):
            raise Refusal(f"There is no {name} to take an item of")
        if type(holder) is ast.NativeBody:
            name = snake_case(name)
            if len(rest) == 1 and name in _SINGLE_BLOCKS:
                return self._appended_block(holder, f"{name} {{\n{rest[0]} = {text}\n}}")
            if rest and name not in MAPS:
                raise Refusal(f"There is no {name}, which may be a block or a map. Use -add-block, or set all of it")
        for step in reversed(rest):
            text = f"{{\n{_key(str(step))} = {text}\n}}"
        members, name = _members(holder), _key(name)
        last = members[-1] if members else None
        end = self._line_end(last.value.end if last else holder.start + 1)
        if not self._text.startswith(("\n", "\r\n"), end):
            if last and type(holder) is ast.ObjectConstructor:
                added = _laid_out(f"a = {text}", indent_at(self._text, last.start)).removeprefix("a = ")
                return Splice(last.value.end, last.value.end, f", {name} = {added}")
            return self._unfolded(holder, f"{name} = {text}")
        indent = self._inner_indent(holder)
        line = _laid_out(f"a = {text}", indent).removeprefix("a = ")
        gap = "\n"
        if last and "\n" not in line and not _breaks_alignment(last.value):
            width = len(self._text[last.start : last.value.start].rstrip().removesuffix("=").removesuffix(":")) - 1
            is_aligned = width >= len(name) or type(holder) is ast.ObjectConstructor
            name, gap = (name.ljust(width), gap) if is_aligned else (name, "\n\n")
        follows = "\n" if not last and type(holder) is ast.NativeBody and holder.blocks else ""
        return Splice(end, end, f"{gap}{indent}{name} = {line}{follows}")

    def _appended_block(self, body: ast.NativeBody, text: str) -> Splice:
        if not changes.starts_line(self._text, body.end - 1):
            return self._unfolded(body, text)
        indent, start = self._inner_indent(body), changes.line_start(self._text, body.end - 1)
        before = self._text[changes.line_start(self._text, start - 1) : start]
        gap = "\n" if before.strip() and (body.attributes or body.blocks) else ""
        return Splice(start, start, f"{gap}{indent}{_laid_out(text, indent)}\n")

    def _unfolded(self, holder: ast.Node, statement: str) -> Splice:
        """Braces on one line have room for only one attribute."""
        outer, inside = indent_at(self._text, holder.start), holder.span.text[1:-1].strip()
        lines = _laid_out(f"{inside}\n{statement}".strip(), f"{outer}  ")
        return Splice(holder.start, holder.end, f"{{\n{outer}  {lines}\n{outer}}}")

    def _removed(self, start: int, end: int) -> Splice:
        text, line_end = self._text, self._line_end(end)
        if not changes.starts_line(text, start) or not text.startswith(("\n", "\r\n"), line_end):
            return Splice(start, len(text) - len(text[end:].lstrip(" \t").removeprefix(",").lstrip(" \t")))
        return Splice(changes.line_start(text, start), text.index("\n", line_end) + 1)

    def _line_end(self, offset: int) -> int:
        return _rest_of_line(self._text, offset).end()

    def _inner_indent(self, holder: ast.NativeBody | ast.ObjectConstructor) -> str:
        starts = [each.start for each in (*_members(holder), *getattr(holder, "blocks", ()))]
        return indent_at(self._text, starts[0]) if starts else indent_at(self._text, holder.start) + "  "


def instance_address(target: Target, neighbours: Neighbours) -> tuple[str, frozenset[str]]:
    """How to refer to the current instance of the target, and the names that this needs."""
    address, attributes = _declaration(target, neighbours)
    if "count" in attributes:
        return f"{address}[count.index]", frozenset({"count.index"})
    if "for_each" in attributes:
        return f"{address}[each.key]", frozenset({"each.key", "each.value"})
    return address, frozenset()


def companion_text(target: Target, template: str, neighbours: Neighbours) -> str:
    """Formatted, and repeated and provided as the target is. Empty if the module has it already."""
    address, attributes = _declaration(target, neighbours)
    text = target.filled(template, instance_address(target, neighbours)[0])
    inherited = {"count": f"length({address})", "for_each": address}
    if "provider" in attributes:
        inherited["provider"] = text_of(attributes["provider"]) or attributes["provider"].expression.span.text
    for block in reversed(changes.blocks_of(text)):
        body = _body(block)
        if attributes.keys() & {"count", "for_each"} and body.attributes.keys() & {"count", "for_each"}:
            raise Refusal("Both it and the companion have count or for_each")
        if block.labels[0].partition("_")[0] != target.resource.type.partition("_")[0]:
            inherited.pop("provider", None)
        names = [name for name in inherited if name in attributes and name not in body.attributes]
        if lines := "".join(f"{name} = {inherited[name]}\n" for name in names):
            text = f"{text[: body.start]}{{\n{lines}\n{body.span.text[1:-1].strip()}\n}}{text[body.end :]}"
    text = _laid_out(text, "")
    blocks = {".".join((each.type, *each.labels)).removeprefix("resource."): each for each in changes.blocks_of(text)}
    if len(blocks) > 1 and attributes.keys() & {"count", "for_each"}:
        raise Refusal("It has count or for_each, which a companion of several blocks cannot follow")
    module = neighbours.module(target)
    if all(key in module.declared and _is_same(module.declared[key].block, each) for key, each in blocks.items()):
        return ""
    for key, block in blocks.items():
        if key in module.declared:
            raise Refusal(f"A different {key} is already there")
        neighbours.require_declared(target, block, frozenset(blocks))
        neighbours.admit(target, module.path, key, block.labels[0] if block.type == "resource" else "")
    return text


def as_json(block: ast.Block) -> dict[str, object]:
    """A block's body in HCL's JSON syntax."""
    body = _body(block)
    data: dict[str, object] = {}
    for name, attribute in body.attributes.items():
        node = attribute.expression
        if name == "provider":
            data[name] = node.span.text
        elif name in ("depends_on", "ignore_changes") and type(node) is ast.TupleConstructor:
            data[name] = [item.span.text for item in node.items]
        else:
            data[name] = json_expression(node)
    for name in dict.fromkeys(each.type for each in body.blocks):
        data[name] = [
            {each.labels[0]: as_json(each)} if each.labels else as_json(each)
            for each in body.blocks
            if each.type == name
        ]
    return data


def json_expression(node: ast.Expression) -> object:
    value = changes.constant_of(node)
    if value is None or re.search(r"[$%]\{", repr(value)):
        text = node.span.text
        return f"${{{text}\n}}" if text.startswith("<<") else f"${{{text}}}"
    return value[0]


def _is_same(existing: ast.Block, wanted: ast.Block) -> bool:
    if type(existing.body) is ast.NativeBody:
        return _words(_whole(existing)) == _words(_whole(wanted))
    import json

    return existing.source.name.endswith(".json") and json.loads(existing.body.span.text) == as_json(wanted)


def _declaration(target: Target, neighbours: Neighbours) -> tuple[str, dict[str, ast.Attribute]]:
    address = dotted(target.resource.anchor).removeprefix("resource.")
    declared = neighbours.module(target).declared.get(address)
    return address, dict(declared.content.attributes) if declared else {}


def _body(block: ast.Block) -> ast.NativeBody:
    assert type(block.body) is ast.NativeBody
    return block.body


def _whole(block: ast.Block) -> str:
    return block.source.text[block.start : _body(block).end]


def _generated(block: ast.Block) -> str:
    return block.labels[0] if block.type == "dynamic" and block.labels else block.type


def _members(holder: ast.NativeBody | ast.ObjectConstructor) -> list[_Member]:
    if isinstance(holder, ast.NativeBody):
        return [_Member(name, each.start, each.expression) for name, each in holder.attributes.items()]
    return [
        _Member(str(key.value) if type(key) is ast.Literal else None, key.start, value) for key, value in holder.items
    ]


def _key(name: str) -> str:
    return name if is_identifier(name) and name != "for" else quote(name)


def _breaks_alignment(value: ast.Expression) -> bool:
    return "\n" in value.span.text and not value.span.text.startswith("<<")


def _words(text: str) -> list[str]:
    """What is left without layout and comments."""
    text = text.replace("\r\n", "\n") + "\n"
    return [text[start:end] for kind, start, end in tokens(text) if kind != NEWLINE]


def _has_comment(text: str) -> bool:
    """Comments lie between tokens, or in those that end lines."""
    return "".join("".join(_words(text)).split()) != "".join(text.split())


def _laid_out(statements: str, indent: str) -> str:
    """Formatted, with `indent` before each line but the first and those inside heredocs."""
    text = format_source(SourceFile("<edit>", statements + "\n")).rstrip("\n")
    if indent.startswith("\t"):
        text = text if "<<" in text else re.sub(r"(?m)^(?:  )+", lambda run: "\t" * (len(run[0]) // 2), text)
    literal = {start for kind, start, _ in tokens(text + "\n") if kind in (TEXT, TEMPLATE_END)}
    return re.sub(r"\n(?=.)", lambda found: "\n" if found.end() in literal else f"\n{indent}", text)
