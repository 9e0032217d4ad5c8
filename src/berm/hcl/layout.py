"""Decides the spaces between tokens for `fmt`: indentation, spacing within a line, and aligned columns.

The rules look only at neighbouring tokens and at each line's balance of brackets. They are the rules of `tofu fmt`,
oddities included, so that both tools leave each other's files alone. Line breaks are never added or removed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from berm.hcl.scanner import HEREDOC, NAME, NEWLINE, NUMBER, SEQUENCE_END, TEMPLATE_END, TEXT

COMMENT = "comment"
"""The kind of a comment's token. A line comment includes its line ending."""
IN = "in"
"""The kind of the name `in`, the only one that is spaced in its own way."""

_BRACKETS = {"(": 1, "[": 1, "{": 1, "${": 1, "%{": 1, ")": -1, "]": -1, "}": -1, SEQUENCE_END: -1}
_NO_SPACE_BEFORE = {NEWLINE, ".", ",", "...", TEXT, TEMPLATE_END}
_NO_SPACE_AFTER = {".", "!", '"', HEREDOC, TEXT}
_FUNCTION_NAME = {(NAME, "::"), ("::", NAME), (NAME, "(")}
_BEFORE_NEGATION = {"", *"([{=:,?+*/%-<>!", "==", "!=", "<=", ">=", "&&", "||"}


class _Line(Struct, gc=False):
    """A line's three columns, already spaced. A heredoc belongs to the line that opens it."""

    lead: str
    assignment: str
    comment: str


def lay_out(kinds: list[str], texts: list[str]) -> str:
    """The two lists give each token's kind and text."""
    lines = []
    levels: list[int] = []
    start = 0
    ends = [
        end for end, kind in enumerate(kinds, 1) if kind == NEWLINE or (kind == COMMENT and texts[end - 1][-1] == "\n")
    ]
    for end in (*ends, len(kinds)):
        if start == end:
            break
        if kinds[start] == NEWLINE:
            lines.append(_Line(texts[start], "", ""))
        else:
            stop, comment = (end - 1, texts[end - 1]) if end - start > 1 and kinds[end - 1] == COMMENT else (end, "")
            balance, count, lead, assignment = _shape(tuple(kinds[start:stop]))
            lead = _indentation(balance, levels) + lead % tuple(texts[start : start + count])
            lines.append(_Line(lead, assignment % tuple(texts[start + count : stop]), comment))
        start = end
    _align(lines, attrgetter("assignment"))
    for line in lines:
        line.lead += line.assignment
    _align(lines, attrgetter("comment"))
    return "".join([line.lead + line.comment for line in lines])


@lru_cache(maxsize=1024)
def _shape(kinds: tuple[str, ...]) -> tuple[int, int, str, str]:
    """A line's balance of brackets, how many tokens its lead has, and formats for the lead and the assignment.

    These depend only on the kinds of its tokens, in which most lines are like many others.
    """
    split = kinds.index("=", 1) if "=" in kinds[1:] else len(kinds)
    if _balance(kinds[split:]):
        # A value that continues on the next line takes no part in alignment.
        split = len(kinds)
    counted = kinds.index(HEREDOC) if HEREDOC in kinds[:split] else split
    return _balance(kinds[:counted]), split, _spaced(kinds[:split]), _spaced(kinds[split:])


def _balance(kinds: tuple[str, ...]) -> int:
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


def _spaced(kinds: tuple[str, ...]) -> str:
    plain = ["", *[NAME if kind == IN else kind for kind in kinds]]
    gaps = map(_has_space, plain, plain[1:], plain[2:], [kind == IN for kind in kinds])
    return "".join(["%s " if has_space else "%s" for has_space in gaps]) + "%s" if kinds else ""


def _has_space(earlier: str, left: str, right: str, is_in: bool) -> bool:
    """Whether a space follows the token `left`, given the kinds of its two neighbours."""
    if (earlier, left, right) == (NUMBER, ".", NUMBER):
        return True  # The peers join these, which turns two indexes into one number.
    if right in _NO_SPACE_BEFORE or left in _NO_SPACE_AFTER or (left, right) in _FUNCTION_NAME:
        return False
    if left == "," or (is_in and earlier == NAME):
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
    start = 0
    for has_column, marks in groupby(map(bool, map(column, lines))):
        end = start + len(list(marks))
        if has_column:
            widths = [_width(line.lead) for line in lines[start:end]]
            place = max(widths) + 1
            for index, width in enumerate(widths, start):
                lines[index].lead += " " * (place - width)
        start = end


def _width(text: str) -> int:
    """The number of characters as a reader sees them (grapheme clusters)."""
    if text.isascii():
        return len(text) - text.count("\r\n")
    import regex

    return len(regex.findall(r"\X", text))
