"""Rewrites native syntax in the canonical style of `fmt`, without changing what it means."""

from __future__ import annotations

import re
from collections.abc import Iterator

from berm.diagnostics import BermError, SourceFile
from berm.hcl.ast import Body, Interpolation
from berm.hcl.layout import COMMENT, IN, lay_out
from berm.hcl.parser import parse_file
from berm.hcl.quoting import quote
from berm.hcl.scanner import END, INLINE_COMMENT, LINE_COMMENT, NAME, NEWLINE, tokens

_TRIVIA = re.compile(rf"\r?\n|{LINE_COMMENT}\n?|{INLINE_COMMENT}")
_LEGACY_TYPES = {
    "list": "list(any)",
    "map": "map(any)",
    "set": "set(any)",
    '"string"': "string",
    '"list"': "list(string)",
    '"map"': "map(string)",
}

_Edit = tuple[int, int, str]


def format_source(source: SourceFile, *, variable_types: bool = True) -> str:
    """The file as `tofu fmt` writes it. Raises `BermError` if its syntax is invalid.

    `variable_types` also updates old spellings of `type` in `variable` blocks, such as `"string"` and a bare `list`.
    """
    edits = sorted(_edits(parse_file(source), (), variable_types))
    text = _edited(source.text, edits)
    single_line_edits = [edit for edit in edits if "\n" not in edit[2]]
    if edits != single_line_edits:
        # A line break that was harmless inside "${ }" can end an argument early once it is unwrapped.
        try:
            parse_file(SourceFile(source.name, text))
        except BermError:
            text = _edited(source.text, single_line_edits)
    kinds, texts = _tokens(text)
    ends_in_comment = kinds[-1:] == [COMMENT] and text.endswith(texts[-1])
    return lay_out(kinds, texts) + ("" if ends_in_comment else " " * (len(text) - len(text.rstrip(" \t"))))


def _edited(text: str, edits: list[_Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, replacement in edits:
        parts += text[position:start], replacement
        position = end
    return "".join(parts) + text[position:]


def _edits(body: Body, within: tuple[str, ...], variable_types: bool) -> Iterator[_Edit]:
    content = body.content({})
    for attribute in content.attributes.values():
        value = attribute.expression
        if variable_types and within == ("variable",) and attribute.name == "type":
            if value.span.text in _LEGACY_TYPES:
                yield value.start, value.end, _LEGACY_TYPES[value.span.text]
        elif type(value) is Interpolation:
            yield value.start, value.end, _unwrapped(value.span.text)
    for block in content.blocks:
        if block.labels:
            yield block.start + len(block.type), block.end, " " + " ".join(map(quote, block.labels))
        yield from _edits(block.body, (*within, block.type), variable_types)


def _unwrapped(written: str) -> str:
    """`x` for `"${x}"`."""
    inner = written[3:-2].removeprefix("~").removesuffix("~")
    kinds, texts = _tokens(inner)
    significant = [index for index, kind in enumerate(kinds) if kind != NEWLINE]
    first, last = significant[0], significant[-1]
    inner = lay_out(kinds[first : last + 1], texts[first : last + 1])
    if NEWLINE in kinds[first:last] and (kinds[first], kinds[last]) != ("(", ")"):
        return f"({inner})"
    return inner


def _tokens(text: str) -> tuple[list[str], list[str]]:
    """The kinds and texts of the scanner's tokens, with each comment and line ending as a token too."""
    kinds, texts = [], []
    position = 0
    for kind, start, end in tokens(text):
        if kind == NEWLINE or (start > position + 1 and "/" in text[position:start]):
            for piece in _TRIVIA.findall(text, position, end if kind == NEWLINE else start):
                kinds.append(NEWLINE if piece[0] in "\r\n" else COMMENT)
                texts.append(piece)
        if kind != NEWLINE and kind != END:
            texts.append(written := text[start:end])
            kinds.append(IN if written == IN and kind == NAME else kind)
        position = end
    return kinds, texts
