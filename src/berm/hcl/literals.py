"""The values of number and string literals, and the limits that both syntaxes share."""

from __future__ import annotations

import re
from decimal import Decimal

from berm.diagnostics import BermError, SourceFile, Span, error

MAX_NESTING = 128
"""How deep blocks, brackets and templates may be inside one another."""
MAX_DIGITS = 1000
"""How long a number may be, and how large its power of ten."""

KEYWORDS = {"true": True, "false": False, "null": None}

_ESCAPED = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\", "$${": "${", "%%{": "%{"}


def too_deep(span: Span) -> BermError:
    return error(
        "Nesting too deep",
        f"Blocks and expressions can be nested {MAX_NESTING} levels deep. Move the inner part to a value of its own.",
        span,
    )


def number(source: SourceFile, start: int, end: int) -> int | Decimal:
    text = source.text[start:end]
    if len(text) < 20 and text.isdigit():
        return int(text)
    span = Span(source, start, end)
    parts = re.fullmatch(r"-?[0-9]+(?:\.[0-9]*)?(?:[eE]([+-]?[0-9]+))?", text)
    if parts is None:
        raise error("Invalid number literal", "Write a number like 12, 1.5 or 2e3, or put this text in quotes.", span)
    if len(text) > MAX_DIGITS or abs(int(parts[1] or 0)) > MAX_DIGITS:
        raise error(
            "Number out of range",
            f"A number can have {MAX_DIGITS} digits and an exponent between -{MAX_DIGITS} and {MAX_DIGITS}.",
            span,
        )
    value = Decimal(text)
    return int(value) if value == value.to_integral_value() else value


def normalized(text: str) -> str:
    if text.isascii():
        return text
    from unicodedata import normalize

    return normalize("NFC", text)


def unescaped(source: SourceFile, start: int, end: int) -> str:
    """The meaning of a stretch of literal text in a quoted string."""
    text = source.text[start:end]
    if "\\" not in text:
        return without_template_escapes(text)

    def meaning(escape: re.Match[str]) -> str:
        written = escape[0]
        if written in _ESCAPED:
            return _ESCAPED[written]
        if len(written) > 2:
            code = int(written[2:], 16)
            if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
                return chr(code)
            detail = "No Unicode character has this number."
        elif written in ("\\$", "\\%"):
            detail = 'To write "${" or "%{" as plain text, double the first character: "$${" or "%%{".'
        else:
            detail = r"The escapes are \n, \r, \t, \", \\, \uNNNN and \UNNNNNNNN. For a backslash itself, write \\."
        raise error("Invalid escape sequence", detail, Span(source, start + escape.start(), start + escape.end()))

    return re.sub(r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)|\$\$\{|%%\{", meaning, text)


def without_template_escapes(text: str) -> str:
    return text.replace("$${", "${").replace("%%{", "%{")
