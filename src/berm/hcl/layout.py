"""Decides the spaces between tokens for `fmt`: indentation, spacing within a line, and aligned columns.

The rules look only at neighbouring tokens and at each line's balance of brackets. They are the rules of `tofu fmt`,
oddities included, so that both tools leave each other's files alone. Line breaks are never added or removed.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby

from msgspec import Struct

from berm.hcl.scanner import HEREDOC, NAME, NEWLINE, NUMBER, SEQUENCE_END, TEMPLATE_END, TEXT

COMMENT = "comment"
"""The kind of a comment's token. A line comment includes its line ending."""

_BRACKETS = {"(": 1, "[": 1, "{": 1, "${": 1, "%{": 1, ")": -1, "]": -1, "}": -1, SEQUENCE_END: -1}
_NO_SPACE_BEFORE = {NEWLINE, ".", ",", "...", TEXT, TEMPLATE_END}
_NO_SPACE_AFTER = {".", "!", '"', HEREDOC, TEXT}
_FUNCTION_NAME = {(NAME, "::"), ("::", NAME), (NAME, "(")}
_BEFORE_NEGATION = {"", *"([{=:,?+*/%-<>!", "==", "!=", "<=", ">=", "&&", "||"}


class Token(Struct, gc=False):
    kind: str
    text: str


class _Line(Struct):
    """A line's three columns, already spaced. A heredoc belongs to the line that opens it."""

    lead: str
    assignment: str
    comment: str


def lay_out(tokens: list[Token]) -> str:
    lines = []
    levels: list[int] = []
    start = 0
    for end, token in enumerate(tokens, 1):
        if end == len(tokens) or (token.kind in (NEWLINE, COMMENT) and token.text.endswith("\n")):
            lines.append(_line(tokens[start:end], levels))
            start = end
    _align(lines, lambda line: line.assignment)
    for line in lines:
        line.lead += line.assignment
    _align(lines, lambda line: line.comment)
    return "".join(line.lead + line.comment for line in lines)


def _line(tokens: list[Token], levels: list[int]) -> _Line:
    if tokens[0].kind == NEWLINE:
        return _Line(tokens[0].text, "", "")
    comment = tokens.pop().text if len(tokens) > 1 and tokens[-1].kind == COMMENT else ""
    kinds = [token.kind for token in tokens]
    split = kinds.index("=", 1) if "=" in kinds[1:] else len(kinds)
    if _balance(kinds[split:]):
        # A value that continues on the next line takes no part in alignment.
        split = len(kinds)
    counted = kinds.index(HEREDOC) if HEREDOC in kinds[:split] else split
    indentation = _indentation(_balance(kinds[:counted]), levels)
    return _Line(indentation + _spaced(tokens[:split]), _spaced(tokens[split:]), comment)


def _balance(kinds: list[str]) -> int:
    return sum(_BRACKETS.get(kind, 0) for kind in kinds)


def _indentation(balance: int, levels: list[int]) -> str:
    """Each line that leaves brackets open adds one level; `levels` holds how many each still has open."""
    while balance < 0 and levels:
        balance += 1
        levels[-1] -= 1
        if not levels[-1]:
            levels.pop()
    indentation = "  " * len(levels)
    if balance > 0:
        levels.append(balance)
    return indentation


def _spaced(tokens: list[Token]) -> str:
    parts = []
    earlier, left = "", None
    for right in tokens:
        if left:
            if _has_space(earlier, left, right.kind):
                parts.append(" ")
            earlier = left.kind
        parts.append(right.text)
        left = right
    return "".join(parts)


def _has_space(earlier: str, token: Token, right: str) -> bool:
    """Whether a space follows `token`, given the kinds of its two neighbours."""
    left = token.kind
    if right in _NO_SPACE_BEFORE or left in _NO_SPACE_AFTER or (left, right) in _FUNCTION_NAME:
        return False
    if left == "," or (token.text == "in" and earlier == NAME):
        return True
    if right == "[" and (left in (NAME, NUMBER) or _BRACKETS.get(left) == -1):
        return False
    if left == "-":
        return earlier not in _BEFORE_NEGATION
    if left == "{" or right == "}":
        return (left, right) != ("{", "}")
    if (left in ("${", "%{") and right == "{") or (left == "}" and right == SEQUENCE_END):
        return True
    if left == SEQUENCE_END and right in ("${", "%{"):
        return False
    return _BRACKETS.get(left) != 1 and _BRACKETS.get(right) != -1


def _align(lines: list[_Line], column: Callable[[_Line], str]) -> None:
    """Pad the leads in each run of lines that have the column, so that it starts at one place."""
    for has_column, run in groupby(lines, lambda line: bool(column(line))):
        if has_column:
            widths = [(line, _width(line.lead)) for line in run]
            widest = max(width for _, width in widths)
            for line, width in widths:
                line.lead += " " * (widest - width + 1)


def _width(text: str) -> int:
    """The number of characters as a reader sees them (grapheme clusters)."""
    if text.isascii():
        return len(text) - text.count("\r\n")
    import regex

    return len(regex.findall(r"\X", text))
