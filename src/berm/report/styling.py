"""Colour as plain ANSI codes, and keeping other people's text from acting on a terminal."""

from __future__ import annotations

from msgspec import Struct


class Palette(Struct, frozen=True):
    bold: str = ""
    dim: str = ""
    underline: str = ""
    red: str = ""
    green: str = ""
    yellow: str = ""
    cyan: str = ""
    reset: str = ""


_PLAIN = Palette()
_COLORED = Palette(*(f"\x1b[{code}m" for code in (1, 90, 4, 31, 32, 33, 36, 0)))


def palette(color: bool) -> Palette:
    return _COLORED if color else _PLAIN


def printable(line: str) -> str:
    """One line, with everything invisible but tabs written as an escape."""
    if line.isprintable():
        return line
    return "".join([each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in line])


def printable_lines(text: str) -> list[str]:
    return [printable(line.removesuffix("\r")) for line in text.split("\n")]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
