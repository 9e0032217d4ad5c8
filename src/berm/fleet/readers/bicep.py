"""Lists a Bicep file's resources without the compiler.

It reads declarations, literals, objects and arrays, and follows a value that is one parameter or variable. Any other
expression is only skipped over, and is unresolved.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from berm.diagnostics import BermError, SourceFile, Span, error
from berm.fleet.readers.allowance import Allowance
from berm.fleet.records import SECRET, Fact, Gap, Plain, Reading, Resource, Use, leaves, unresolved

_TOKEN = re.compile(r"[ \t\r]*+(?:(?://[^\n]*+|/\*.*?\*/)[ \t\r]*+)*+('''.*?'''|/\*|\w++|.|\Z)", re.DOTALL)
_STRING_PART = re.compile(r"(?:[^'\\$\n]++|\\.|\$(?!\{))*+")
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|(.))")
_KEYWORDS = {"true": True, "false": False, "null": None}
_ENDS = ("\n", ",", "}", "]", ")", "")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}


class _Code(Struct, frozen=True):
    """An expression that is more than a literal."""

    span: Span
    names: list[str]


class _Declaration(Struct):
    symbol: str
    type: str
    start: int
    is_existing: bool = False
    body: Plain = None


def read_bicep(source: SourceFile, reading: Reading) -> None:
    """Raises `BermError`."""
    parser = _Parser(source)
    parser.file()
    reading.facts.append(Fact("tool", "Bicep", "", source.name))
    for each in parser.declarations:
        line = source.position(each.start)[0]
        if each.type == "module":
            reason = f"The parameters of {each.symbol} were not followed into its module"
            reading.gaps.append(Gap(source.name, line, "unfollowed", reason))
        uses = [
            Use(code.span.line, ".".join(step for step in path if isinstance(step, str)), target.symbol, target.type)
            for path, code in leaves(each.body)
            if type(code) is _Code
            for target in parser.targets(code, set())
        ]
        values = parser.resolved(each.body)
        resource = Resource(
            format="bicep",
            type=f"data.{each.type}" if each.is_existing else each.type,
            name=each.symbol,
            address=each.symbol,
            file=source.name,
            line=line,
            scope=source.name,
            fixed="Bicep is not edited",
            is_partial=type(values) is not dict or "..." in values,
        )
        reading.resources.append(resource.holding([values if type(values) is dict else {}], uses))


class _Parser:
    def __init__(self, source: SourceFile) -> None:
        self.declarations: list[_Declaration] = []
        self._named: dict[str, Plain] = {}
        self._values: dict[str, Plain] = {}
        self._by_symbol: dict[str, list[_Declaration]] = {}
        self._allowance = Allowance()
        self._source = source
        self._token = ""
        self._start = self._end = self._last_end = self._names_before = 0
        self._names: list[str] = []
        """Each identifier so far that does not follow a dot."""
        self._advance()

    def resolved(self, value: Plain) -> Plain:
        if type(value) is dict:
            return {key: self.resolved(item) for key, item in value.items()}
        if type(value) is list:
            return [self.resolved(item) for item in value]
        if type(value) is not _Code:
            return value
        text = value.span.text
        if text not in self._values:
            self._values[text] = unresolved(text)
            if text in self._named:
                self._values[text] = self.resolved(self._named[text])
        return self._allowance.spend(self._values[text])

    def targets(self, code: _Code, seen: set[str]) -> Iterator[_Declaration]:
        names = {*code.names} - seen
        seen |= names
        yield from (each for name in sorted(names) for each in self._by_symbol.get(name, ()))
        for _, inner in leaves([self._named.get(name) for name in sorted(names)]):
            if type(inner) is _Code:
                yield from self.targets(inner, seen)

    def file(self) -> None:
        is_secure = False
        while self._token:
            keyword = self._token
            if keyword == "@":
                is_secure |= "secure" in self._code().names
            elif keyword in ("resource", "module"):
                self._declaration("")
            elif keyword in ("param", "var"):
                self._advance()
                name = self._token
                self._skip_until("=", "\n", "")
                if self._token == "=":
                    self._advance()
                    self._named[name] = self._value()
                if is_secure:
                    self._named[name] = SECRET
            else:
                self._skip_until("\n", "")
            is_secure &= keyword in ("@", "\n")
            if self._token not in ("\n", ""):
                raise self._unexpected()
            self._advance()

    def _declaration(self, parent: str) -> None:
        keyword, start = self._token, self._start
        self._advance()
        symbol = self._token
        self._advance()
        if not self._token.startswith("'"):
            raise self._unexpected()
        kind = self._token.strip("'").partition("@")[0]
        kind = "module" if keyword == "module" else f"{parent}/{kind}" if parent and "." not in kind else kind
        self._advance()
        declaration = _Declaration(symbol, kind, start, self._token == "existing")
        self.declarations.append(declaration)
        self._by_symbol.setdefault(symbol, []).append(declaration)
        self._skip_until("=", "\n", "")
        self._expect("=")
        is_loop = self._token == "["
        if is_loop:
            self._advance()
            self._skip_until(":", "]", "")
            self._expect(":")
        self._skip_until("{", "]", "")
        declaration.body = self._object(kind)
        if is_loop:
            self._skip_until("]", "")
            self._expect("]")

    def _value(self) -> Plain:
        first, token = (self._start, self._names_before), self._token
        value: Plain
        if token == "{":
            value = self._object("")
        elif token == "[" and not re.compile(r"\s*for\s").match(self._source.text, self._end):
            self._advance()
            value = [self._value() for _ in self._items("]")]
        elif token in _KEYWORDS or (token.isascii() and token.isdigit() and len(token) < 19):
            value = _KEYWORDS[token] if token in _KEYWORDS else int(token)
            self._advance()
        elif token.startswith("'") and (token.startswith("'''") or "${" not in token.replace("\\$", "")):
            value = token[3:-3].lstrip("\r\n") if token.startswith("'''") else _ESCAPE.sub(_unescaped, token[1:-1])
            self._advance()
        else:
            return self._code()
        return value if self._token in _ENDS else self._code(first)

    def _code(self, first: tuple[int, int] | None = None) -> _Code:
        if first is None and self._token in _ENDS:
            raise self._unexpected()
        start, names = first or (self._start, self._names_before)
        self._skip_until(*_ENDS)
        # A conditional can go on in the next line.
        while self._token == "\n" and re.compile(r"\s*[?:]").match(self._source.text, self._end):
            self._advance()
            self._skip_until(*_ENDS)
        return _Code(Span(self._source, start, self._last_end), self._names[names:])

    def _object(self, parent: str) -> dict[str, Plain]:
        self._expect("{")
        fields = {}
        for _ in self._items("}"):
            key = self._token
            if key == "@":
                self._code()
            elif key == ".":
                fields["..."] = self._code()
            elif key == "resource" and re.compile(r"\s+\w").match(self._source.text, self._end):
                self._declaration(parent)
            else:
                self._advance()
                self._expect(":")
                fields[key.strip("'")] = self._value()
        return fields

    def _items(self, closer: str) -> Iterator[None]:
        while self._token != closer:
            if self._token in ("\n", ","):
                self._advance()
            elif self._token in _ENDS:
                raise self._unexpected()
            else:
                yield
        self._advance()

    def _skip_until(self, *ends: str) -> None:
        while self._token not in ends:
            closer = _CLOSERS.get(self._token)
            self._advance()
            if closer:
                self._skip_until(closer, "")
                self._expect(closer)

    def _expect(self, token: str) -> None:
        if self._token != token:
            raise self._unexpected()
        self._advance()

    def _advance(self) -> None:
        text = self._source.text
        if self._token.isidentifier() and text[self._start - 1 : self._start] != ".":
            self._names.append(self._token)
        last_end, names_before = self._end, len(self._names)
        found = _TOKEN.match(text, self._end)
        assert found
        self._token, (self._start, self._end) = found[1], found.span(1)
        if self._token == "/*":  # It is never closed.
            raise self._unexpected()
        if self._token == "'":
            start = self._start
            self._string()
            self._token, self._start = text[start : self._end], start
        self._last_end, self._names_before = last_end, names_before

    def _string(self) -> None:
        text = self._source.text
        while part := _STRING_PART.match(text, self._end):
            self._start, self._end = part.end(), part.end() + 1
            if text.startswith("'", self._start):
                return
            if not text.startswith("${", self._start):
                raise self._unexpected()
            self._token, self._end = "{", self._end + 1
            self._advance()
            self._skip_until("}", "")

    def _unexpected(self) -> BermError:
        return error("Invalid Bicep syntax", span=Span(self._source, min(self._start, len(self._source.text)), 0))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else {"n": "\n", "r": "\r", "t": "\t"}.get(escape[2], escape[2])
