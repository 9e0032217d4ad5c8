"""Writes a value that is wholly added, wholly removed or unchanged, in the layout of a plan.

Throughout, `pad` is the indentation of the line on which a value starts, before that line's sign.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from berm.hcl.quoting import is_identifier
from berm.model.schemas import Attribute, Block, Nested
from berm.report.styling import palette, printable
from berm.values.core import EPHEMERAL, SENSITIVE, BadValue, Marked, Value, is_null
from berm.values.json_codec import inferred, parse_json, part_type
from berm.values.marks import mark, unmark
from berm.values.numbers import format_number
from berm.values.sets import go_quote
from berm.values.types import DYNAMIC, Null, Type, Unknown

Shape: TypeAlias = Type | Block | Nested
"""What the schema says of a value. Under `DYNAMIC`, mappings are shown as objects and their nulls are shown."""

_MAX_JSON_DEPTH = 50
"""A string with JSON nested deeper than this is shown as a string."""
INDENT = "    "
KNOWN_AFTER_APPLY = "(known after apply)"
WRITE_ONLY = Marked("(write-only attribute)", EPHEMERAL)
"""Stands in for a value that a plan never holds."""


def attribute_shape(attribute: Attribute) -> Shape:
    nested = attribute.nested
    return attribute.type if nested is None else nested.block if nested.nesting in ("single", "group") else nested


def part_shape(shape: Shape, step: str | int) -> Shape:
    if isinstance(shape, Type):
        return shape if shape is DYNAMIC else part_type(shape, step)
    return shape.block if isinstance(shape, Nested) else attribute_shape(shape.attributes[str(step)])


def is_map(shape: Shape) -> bool:
    return isinstance(shape, Nested) or (isinstance(shape, Type) and shape.kind == "map")


def hides_nulls(shape: Shape) -> bool:
    return shape is not DYNAMIC and not is_map(shape)


def key_labels(keys: Iterable[str], shape: Shape) -> dict[str, str]:
    """The keys in order, each as it is written and padded to the longest."""
    quoted = is_map(shape)
    labels = {key: go_quote(key) if quoted or not is_identifier(key) else key for key in sorted(keys)}
    width = max(map(len, labels.values()), default=0)
    return {key: label.ljust(width) for key, label in labels.items()}


def embedded_json(text: str) -> Value | None:
    if not text.startswith(("{", "[")):
        return None
    try:
        plain = parse_json(text)
        return None if _is_deeper(plain, _MAX_JSON_DEPTH) else inferred(plain)
    except BadValue:
        return None


def _is_deeper(plain: object, depth: int) -> bool:
    if not isinstance(plain, dict | list):
        return False
    return not depth or any(_is_deeper(part, depth - 1) for part in (plain.values() if type(plain) is dict else plain))


def text_lines(text: str) -> list[str]:
    return [printable(line) for line in text.strip("\n").split("\n")]


def masked(value: Marked) -> str:
    if value is WRITE_ONLY:
        return value.value
    return "(sensitive value)" if value.marks & SENSITIVE else "(ephemeral value)"


def written_block_types(schema: Block, before: Value, after: Value) -> list[str]:
    """Most of a schema's block types are absent from most objects."""
    empty = schema.empty
    return sorted([name for name in schema.blocks if not before[name] == after[name] == empty[name]])


def nested_blocks(nested: Nested, value: Value) -> dict[str | int, Value]:
    """Each block by its key or index; a null one is absent. Marks on the collection move to the blocks."""
    inner, marks = unmark(value)
    if type(inner) is Null:
        return {}
    if nested.nesting in ("single", "group") or type(inner) is Unknown:
        return {0: value}
    entries = sorted(inner.items()) if isinstance(inner, dict) else enumerate(inner)
    return {key: mark(item, marks) for key, item in entries if not is_null(item)}


def block_header(name: str, key: str | int) -> str:
    return f"{name} {go_quote(key)}" if isinstance(key, str) else name


class ValueWriter:
    """Signs are `+`, `-`, `~` and a space. Without `signed`, their column is left out, as when showing state."""

    def __init__(self, color: bool, signed: bool = True) -> None:
        colors = self.colors = palette(color)
        tints = {"+": colors.green, "-": colors.red, "~": colors.yellow}
        self.blank = INDENT if signed else ""
        self.signs = {sign: f"  {tint}{sign}{colors.reset} " for sign, tint in tints.items()} | {" ": self.blank}
        self.to_null = f" {colors.dim}-> null{colors.reset}"
        self._layouts: dict[Block, list[tuple[str, Shape]]] = {}

    def layout(self, block: Block) -> list[tuple[str, Shape]]:
        if block not in self._layouts:
            self._layouts[block] = [(name, attribute_shape(each)) for name, each in sorted(block.attributes.items())]
        return self._layouts[block]

    def value(self, value: Value, sign: str, pad: str, shape: Shape, tail: str = "", note: str = "") -> str:
        """`tail` follows the value, and `note` ends its first line."""
        kind = type(value)
        if kind is str:
            if (document := embedded_json(value)) is not None:
                if not document:
                    return f"jsonencode({self.value(document, sign, pad, DYNAMIC)}){tail}{note}"
                body = self.blank + self.value(document, sign, pad + INDENT, DYNAMIC)
                return self.enclosed("jsonencode(", [body], ")", pad, note) + tail
            if "\n" in value:
                lines = [self.blank + line for line in text_lines(value)]
                return self.enclosed("<<-EOT", lines, "EOT", pad, note) + tail
            text = go_quote(value)
        elif kind is Unknown:
            text = KNOWN_AFTER_APPLY
        elif kind is bool:
            text = "true" if value else "false"
        elif kind is Marked:
            text = masked(value)
        elif kind is Null:
            text = "null"
        elif isinstance(value, dict):
            return self.enclosed("{", self._entries(value, sign, pad + INDENT, shape), "}", pad, note, tail)
        elif isinstance(value, list):
            items = [self.item(item, sign, pad + INDENT, part_shape(shape, i)) for i, item in enumerate(value)]
            return self.enclosed("[", items, "]", pad, note, tail)
        else:
            text = format_number(value)
        return f"{text}{tail}{note}"

    def item(self, value: Value, sign: str, pad: str, shape: Shape, note: str = "") -> str:
        return self.signs[sign] + self.value(value, sign, pad, shape, ",", note)

    def enclosed(self, opening: str, rows: list[str], closing: str, pad: str, note: str = "", tail: str = "") -> str:
        """Rows between brackets, each starting with its sign."""
        if not rows:
            return f"{opening}{closing}{tail}{note}"
        newline = f"\n{pad}{INDENT}"
        body = newline.join(rows)
        return f"{opening}{note}{newline}{body}\n{pad}{self.blank}{closing}{tail}"

    def block(self, value: Value, sign: str, pad: str, schema: Block, note: str = "") -> str:
        """A block from its opening brace."""
        if type(value) is Marked:
            return self.masked_block(pad, note)
        if type(value) is Unknown:
            return KNOWN_AFTER_APPLY + note
        inner, prefix, tail = pad + INDENT, self.signs[sign], self.to_null if sign == "-" else ""
        present = []
        width = 0
        for name, shape in self.layout(schema):
            part = value[name]
            kind = type(part)
            # The legacy SDK cannot tell an empty string from none.
            if kind is not Null and part != "" and (kind is not Marked or not is_null(part)):
                present.append((name, self.value(part, sign, inner, shape, tail)))
                if len(name) > width:
                    width = len(name)
        rows = [f"{prefix}{name.ljust(width)} = {text}" for name, text in present]
        for name in written_block_types(schema, value, value):
            nested = schema.blocks[name]
            blocks = nested_blocks(nested, value[name])
            if blocks and present:
                rows[-1] += "\n"
            for key, part in blocks.items():
                rows.append(f"{prefix}{block_header(name, key)} {self.block(part, sign, inner, nested.block)}")
        return self.enclosed("{", rows, "}", pad, note)

    def masked_block(self, pad: str, note: str) -> str:
        comments = ["# At least one attribute in this block is (or was) sensitive,", "# so its contents are not shown."]
        return self.enclosed("{", [self.blank[:2] + comment for comment in comments], "}", pad, note)

    def _entries(self, value: Value, sign: str, pad: str, shape: Shape) -> list[str]:
        keys = [key for key, part in value.items() if not is_null(part)] if hides_nulls(shape) else value
        prefix, tail = self.signs[sign], self.to_null if sign == "-" and isinstance(shape, Block) else ""
        return [
            f"{prefix}{label} = {self.value(value[key], sign, pad, part_shape(shape, key), tail)}"
            for key, label in key_labels(keys, shape).items()
        ]
