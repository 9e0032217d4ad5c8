"""The lexical grammar of native syntax.

The parser applies these patterns one token at a time, because only it knows cheaply whether it is inside a template.
`tokens` applies the same patterns without parsing, for `fmt` and for skipping a statement that has an error.
Every repetition is possessive or atomic, so no input makes a pattern backtrack.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import cast

Matcher = Callable[[str, int], re.Match[str]]

# A token's kind is one of these, or the text itself for punctuation.
NAME = "name"
"""An identifier, with any `.attribute` steps that follow it directly."""
STRING = "string"
"""A whole quoted string with nothing in it to interpret. Any other starts with the token `"`."""
NEWLINE = "newline"
"""A line ending or line comment, and all the blank lines and comments after it."""
NUMBER = "number"
HEREDOC = "heredoc"
END = "end"
INVALID = "invalid"
TEXT = "text"
TEMPLATE_END = "template end"
SEQUENCE_END = "sequence end"

INLINE_COMMENT = r"/\*(?s:.*?)\*/"
LINE_COMMENT = r"(?:#|//)[^\n]*+"
BLANK_LINES = rf"[ \t\n]*+(?>(?:(?:\r\n|{LINE_COMMENT}|{INLINE_COMMENT})[ \t\n]*+)*)"
PLAIN_TEXT = r'[^"\\$%\r\n]*+'
# Any character beyond ASCII passes here and is checked later: exact classes take milliseconds to compile.
_IDENTIFIER = r"[^\x00-@\[-^`{-\x7f][^\x00-,./:-@\[-^`{-\x7f]*+"

KINDS = ("", NAME, NEWLINE, STRING, HEREDOC, INVALID, "", NUMBER, END, INVALID)
"""The kind of token for each group of `match_token`, empty for punctuation."""


def matcher(pattern: str) -> Matcher:
    """The `match` method of a pattern that matches at every position."""
    return cast(Matcher, re.compile(pattern).match)


match_token = matcher(
    rf"[ \t]*+(?>(?:{INLINE_COMMENT}[ \t]*+)*)(?:"
    rf"({_IDENTIFIER}(?>(?:\.{_IDENTIFIER})*))"
    rf"|((?:\n|\r\n|{LINE_COMMENT}){BLANK_LINES})"
    rf'|("{PLAIN_TEXT}")'
    rf"|(<<-?{_IDENTIFIER}\r?\n)"
    r"|(/\*(?s:.*))"
    r'|(=[=>]?|[][(){},?"*/%+-]|[!<>]=?|::?|&&|\|\||\.\.\.|\.|~\})'
    r"|([0-9](?>(?:\.*+(?:[eE][+-]?)?[0-9]++)*))"
    r"|(\Z)|(.))"
)
match_quoted_text = matcher(r'(?>(?:[^"\\$%\r\n]++|\\[^\r\n]|\$\$\{|%%\{|[$%](?!\{))*)')


@cache
def line_text_matcher() -> Matcher:
    """Matches the literal text of a heredoc or template file, up to a sequence or through the end of the line."""
    return matcher(r"(?>(?:[^$%\r\n]++|\$\$\{|%%\{|[$%](?!\{))*)(?:\r?\n)?")


def heredoc_marker(opening: str) -> str:
    return opening.lstrip("<-").rstrip("\r\n")


def closes_heredoc(text: str, start: int, end: int, marker: str) -> bool:
    return text[start - 1] == "\n" == text[end - 1] and text[start:end].strip() == marker


def tokens(text: str, position: int = 0) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each token, through `END`. Spaces and inline comments lie between tokens.

    Any text is accepted: a quoted string that is left open ends with its line.
    """
    # What is open: "{" for a brace, "${" for a template sequence, '"' for a string, or a heredoc's marker.
    modes = ["{"]
    while True:
        mode = modes[-1]
        if mode in ("{", "${"):
            found = match_token(text, position)
            group = found.lastindex or 0
            start, position = found.span(group)
            kind = KINDS[group] or found[group]
            if kind in ("{", '"'):
                modes.append(kind)
            elif kind == HEREDOC:
                modes.append(heredoc_marker(found[group]))
            elif kind in ("}", "~}") and len(modes) > 1 and modes.pop() == "${":
                kind = SEQUENCE_END
        else:
            start = position
            kind, position = _template_token(text, start, mode)
            if kind == TEMPLATE_END:
                modes.pop()
            elif kind != TEXT:
                modes.append("${")
        yield kind, start, position
        if kind == END:
            return


def _template_token(text: str, start: int, mode: str) -> tuple[str, int]:
    end = (match_quoted_text if mode == '"' else line_text_matcher())(text, start).end()
    if end > start:
        if mode != '"' and closes_heredoc(text, start, end, mode):
            return TEMPLATE_END, start + len(text[start:end].rstrip("\r\n"))
        return TEXT, end
    if text.startswith(("${", "%{"), start):
        return text[start : start + 2], start + 2 + text.startswith("~", start + 2)
    if mode != '"' and start < len(text):
        return TEXT, start + 1
    return TEMPLATE_END, start + text.startswith('"', start)
