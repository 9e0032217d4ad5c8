"""HCL's JSON syntax. A JSON library would lose what it needs: positions, repeated keys and exact numbers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from json import JSONDecodeError
from json.decoder import scanstring  # type: ignore[attr-defined]
from re import finditer, sub
from typing import cast

from berm.diagnostics import BermError, Diagnostics, SourceFile, Span, error
from berm.hcl.ast import (
    Attribute,
    Block,
    Body,
    Content,
    Expression,
    JsonString,
    Literal,
    Node,
    ObjectConstructor,
    TupleConstructor,
)
from berm.hcl.literals import KEYWORDS, MAX_NESTING, normalized, number, too_deep
from berm.hcl.parser import parse_expression, parse_template
from berm.hcl.scanner import matcher

_match_token = matcher(
    r'[ \t\r\n]*+(?:("[^"\\\x00-\x1f]*+")|([][{}:,])|(")'
    r"|(-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?(?![\w.]))|([\w.+-]++|.|\Z))"
)
_PLAIN_STRING, _PUNCTUATION, _ESCAPED_STRING, _NUMBER = range(1, 5)


def parse_json_value(source: SourceFile) -> Expression:
    reader = _Reader(source)
    root = reader.value(0)
    if reader.token:
        raise reader.unexpected("Extraneous data after value", "The JSON value ends before this. Remove the rest.")
    return root


def parse_json_file(source: SourceFile) -> Body:
    root = parse_json_value(source)
    if not isinstance(root, ObjectConstructor | TupleConstructor):
        raise error("Root value must be object", "The file must hold a JSON object, or an array of them.", root.span)
    return _JsonBody(source, root.start, root.end, root)


def template_of(node: JsonString) -> Expression:
    if "${" not in node.value and "%{" not in node.value:
        return Literal(node.source, node.start, node.end, normalized(node.value))
    return _parse_content(node, parse_template)


def expression_of(node: JsonString) -> Expression:
    return _parse_content(node, parse_expression)


class _Reader:
    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.end = 0
        self.advance()

    def advance(self) -> None:
        found = _match_token(self.source.text, self.end)
        self.group = group = found.lastindex or 0
        self.token = found[group]
        self.start, self.end = found.span(group)

    def unexpected(self, summary: str, detail: str) -> BermError:
        return error(summary, detail, Span(self.source, self.start, self.end))

    def value(self, depth: int) -> Expression:
        source, start, token = self.source, self.start, self.token
        node: Expression
        if self.group == _PLAIN_STRING:
            node = JsonString(source, start, self.end, token[1:-1])
        elif token == "{":
            pairs = [self._property(depth + 1) for _ in self._elements("}", "object", depth)]
            node = ObjectConstructor(source, start, self.end, pairs)
        elif token == "[":
            items = [self.value(depth + 1) for _ in self._elements("]", "array", depth)]
            node = TupleConstructor(source, start, self.end, items)
        elif self.group == _ESCAPED_STRING:
            node = self._escaped_string()
        elif self.group == _NUMBER:
            node = Literal(source, start, self.end, number(source, start, self.end))
        elif token in KEYWORDS:
            node = Literal(source, start, self.end, KEYWORDS[token])
        else:
            raise self.unexpected(
                "Invalid JSON value" if token else "Missing JSON value",
                "Expected an object, an array, a string in double quotes, a number, true, false or null.",
            )
        self.advance()
        return node

    def _elements(self, closer: str, what: str, depth: int) -> Iterator[None]:
        """Yield at the start of each element, and stop on the closing bracket."""
        opening = Span(self.source, self.start, self.end)
        if depth >= MAX_NESTING:
            raise too_deep(opening)
        self.advance()
        while self.token != closer:
            if not self.token:
                raise error(f"Unclosed {what}", f'This {what} has no closing "{closer}".', opening)
            yield
            if self.token == ",":
                comma = self.start
                self.advance()
                if self.token == closer:
                    span = Span(self.source, comma, comma + 1)
                    raise error(f"Trailing comma in {what}", "JSON allows no comma after the last element.", span)
            elif self.token and self.token != closer:
                raise self.unexpected("Missing separator", f'Expected "," or "{closer}" here.')

    def _property(self, depth: int) -> tuple[Expression, Expression]:
        if self.group != _PLAIN_STRING and self.group != _ESCAPED_STRING:
            raise self.unexpected("Invalid object property name", "Expected a name in double quotes.")
        key = self.value(depth)
        if self.token != ":":
            raise self.unexpected("Missing property value colon", 'Expected ":" and a value after the name.')
        self.advance()
        return key, self.value(depth)

    def _escaped_string(self) -> JsonString:
        try:
            value, self.end = scanstring(self.source.text, self.end)
        except JSONDecodeError as cause:
            raise error(
                "Invalid JSON string",
                "A string must close on the line where it starts, and use JSON's escapes for control characters.",
                Span(self.source, cause.pos, cause.pos + 1),
            ) from None
        if not value.isascii():
            # Half a surrogate pair cannot be written as UTF-8.
            value = sub("[\ud800-\udfff]", "\ufffd", value)
        return JsonString(self.source, self.start, self.end, value)


class _JsonBody(Node):
    value: Expression

    def content(self, block_types: Mapping[str, int]) -> Content:
        problems = Diagnostics()
        attributes: dict[str, Attribute] = {}
        repeated = []
        blocks: list[Block] = []
        for key, value in _properties(self.value, problems):
            name = key.value
            if name in block_types:
                blocks += _blocks(name, [], block_types[name], key, value, problems)
            elif name != "//":
                attribute = Attribute(self.source, key.start, value.end, name, value)
                if attributes.setdefault(name, attribute) is not attribute:
                    repeated.append(attribute)
        problems.raise_errors()
        return Content(attributes, blocks, tuple(repeated))


def _is_null(value: Expression) -> bool:
    return type(value) is Literal and value.value is None


def _properties(value: Expression, problems: Diagnostics) -> list[tuple[JsonString, Expression]]:
    """The properties of an object, or of all the objects in an array."""
    properties = []
    if not _is_null(value):
        for item in value.items if type(value) is TupleConstructor else [value]:
            if type(item) is ObjectConstructor:
                properties += item.items
            else:
                problems.error("Incorrect JSON value type", "Expected a JSON object here.", item.span)
    return cast("list[tuple[JsonString, Expression]]", properties)


def _blocks(
    name: str, labels: list[str], label_count: int, key: JsonString, value: Expression, problems: Diagnostics
) -> Iterator[Block]:
    if len(labels) < label_count:
        known_problems = len(problems)
        properties = _properties(value, problems)
        if not properties and len(problems) == known_problems:
            detail = f'Expected at least one property here, whose name is a label of the "{name}" block.'
            problems.error("Missing block label", detail, value.span)
        for label, inner in properties:
            yield from _blocks(name, [*labels, label.value], label_count, label, inner, problems)
    elif isinstance(value, ObjectConstructor | TupleConstructor):
        for item in value.items if isinstance(value, TupleConstructor) else [value]:
            yield Block(key.source, key.start, key.end, name, labels, _JsonBody(key.source, item.start, item.end, item))
    elif not _is_null(value):
        detail = f'"{name}" is a block, so it takes a JSON object or an array of objects.'
        problems.error("Incorrect JSON value type", detail, value.span)


def _parse_content(node: JsonString, parse: Callable[[SourceFile], Expression]) -> Expression:
    """Parse the decoded string, then point the result, which nothing else has seen yet, at the JSON file."""
    locate = _locator(node)
    try:
        root = parse(SourceFile(node.source.name, node.value))
    except BermError as failure:
        problem = failure.diagnostics[0]
        span = problem.span and Span(node.source, locate(problem.span.start), locate(problem.span.end))
        raise error(problem.summary, problem.detail, span) from None
    pending: list[object] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            item.source, item.start, item.end = node.source, locate(item.start), locate(item.end)
            pending += [getattr(item, field) for field in item.__struct_fields__[3:]]
        elif isinstance(item, list | tuple):
            pending += item
    return root


def _locator(node: JsonString) -> Callable[[int], int]:
    """Maps an offset in the decoded string to one in the file."""
    escapes: list[int] = []
    shifts = [0]
    for escape in finditer(r"(?i)\\(?:ud[89ab]..\\ud[c-f]..|u....|.)", node.span.text[1:-1]):
        escapes.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)
    return lambda offset: node.start + 1 + offset + shifts[bisect_left(escapes, offset)]
