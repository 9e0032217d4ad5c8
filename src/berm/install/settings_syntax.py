"""Reads the syntax of CLI configuration files, which is HCL's first version and not the configuration language.

It has quoted argument names and nested one-line blocks, and no expressions. These files hold tokens, so errors give a
line number and never quote the text.
"""

from __future__ import annotations

import re
from typing import Any

import msgspec

from berm.diagnostics import BermError, SourceFile, error

MAX_DEPTH = 32
_TOKEN = (
    r"(?:[\s,]|#[^\n]*|//[^\n]*|/\*.*?\*/)*+"
    r'(?:(?P<string>"(?:[^"\\\n]|\\[^\n])*+")|(?P<word>[\w.-]+)'
    r"|<<-?(?P<marker>\w+)\r?\n(?P<heredoc>.*?)^[ \t]*(?P=marker)\r?$|(?P<symbol>.|\Z))"
)


class Section(list[tuple[str, Any]]):
    """A block's items in order, since names may repeat. Each label is one more level of sections."""


def parse_settings(source: SourceFile) -> Section:
    if not source.text.lstrip().startswith("{"):
        return _Parser(source).section("", 0)
    try:
        return _from_json(msgspec.json.decode(source.text))
    except (msgspec.DecodeError, RecursionError) as cause:
        raise invalid_settings(source.name, str(cause)) from None


def invalid_settings(place: str, problem: str) -> BermError:
    return error("Invalid CLI configuration", f"{place}: {problem}. Correct the file.")


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return Section((name, _from_json(item)) for name, item in value.items())
    return [_from_json(item) for item in value] if isinstance(value, list) else value


class _Parser:
    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self._tokens = re.finditer(_TOKEN, source.text, re.DOTALL | re.MULTILINE)
        self._token = next(self._tokens)

    def section(self, closer: str, depth: int) -> Section:
        section = Section()
        while not self._accept(closer):
            names = [self._name()]
            if not self._accept("="):
                while self._token["symbol"] != "{" and len(names) < MAX_DEPTH:
                    names.append(self._name())
            value = self._value(depth + 1)
            for label in reversed(names[1:]):
                value = Section([(label, value)])
            section.append((names[0], value))
        return section

    def _value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._invalid(f"blocks are nested over {MAX_DEPTH} deep")
        if self._accept("{"):
            return self.section("}", depth)
        if self._accept("["):
            items = []
            while not self._accept("]"):
                items.append(self._value(depth + 1))
            return items
        if self._token["marker"]:
            return self._advance()["heredoc"].replace("\r\n", "\n")
        try:
            value = msgspec.json.decode(self._token["string"] or self._token["word"] or "")
        except msgspec.DecodeError:
            raise self._invalid("expected a quoted string, a number, true, false, a list or a block") from None
        self._advance()
        return value

    def _name(self) -> str:
        if self._token["word"]:
            return self._advance()["word"]
        if self._token["string"]:
            return self._value(0)
        raise self._invalid('expected a name followed by "=" or a block, or a closing brace')

    def _accept(self, symbol: str) -> bool:
        found = self._token["symbol"] == symbol
        if found:
            self._advance()
        return found

    def _advance(self) -> re.Match[str]:
        token = self._token
        self._token = next(self._tokens, token)
        return token

    def _invalid(self, problem: str) -> BermError:
        return invalid_settings(f"{self._source.name}:{self._source.position(self._token.end())[0]}", problem)
