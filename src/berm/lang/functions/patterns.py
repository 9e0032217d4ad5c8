"""Regular expressions, in RE2's syntax and with Go's rules for empty matches and replacement templates."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any
from unicodedata import normalize

from berm.lang.functions.signature import ArgumentError, Catalogue
from berm.values.core import BadValue, List, Object, Tuple, Value
from berm.values.limits import MAX_ELEMENTS, check_count, check_length
from berm.values.types import DYNAMIC, STRING, Type, Unknown, list_of, object_of, tuple_of

FUNCTIONS = Catalogue()


class _Pattern:
    """Works on UTF-8, because RE2 would otherwise encode the whole text again for each match."""

    def __init__(self, source: str, index: int) -> None:
        import re2

        options = re2.Options()
        options.log_errors = False
        try:
            self._compiled = re2.compile(source.encode(), options)
        except re2.error as cause:
            reason = cause.args[0].decode(errors="replace") if isinstance(cause.args[0], bytes) else cause
            raise ArgumentError(index, f"invalid regular expression: {reason}") from None
        self.groups: int = self._compiled.groups
        self.names: dict[str, int] = {name.decode(): number for name, number in self._compiled.groupindex.items()}

    def matches(self, text: bytes) -> Iterator[Any]:
        """An empty match directly after another match does not count."""
        position, previous_end = 0, -1
        while position <= len(text) and (match := self._compiled.search(text, position)):
            start, end = match.span()
            inside_character = end < len(text) and text[end] & 0xC0 == 0x80
            if end > previous_end and not inside_character:
                yield match
                previous_end = end
            position = end if end > start else end + 1

    def result_type(self) -> Type:
        if not self.names:
            return tuple_of([STRING] * self.groups) if self.groups else STRING
        if len(self.names) < self.groups:
            raise ArgumentError(0, "invalid regular expression: name either all capture groups or none")
        return object_of(dict.fromkeys(self.names, STRING))

    def result(self, match: Any) -> Value:
        if self.names:
            return Object({name: _captured(match, number) for name, number in self.names.items()})
        if self.groups:
            return Tuple([_captured(match, number) for number in range(1, self.groups + 1)])
        return _captured(match, 0)

    def expand(self, template: list[str], match: Any) -> bytes:
        """`template` alternates between literal text and the names or numbers of groups."""
        parts = [part.encode() for part in template]
        for place in range(1, len(template), 2):
            name = template[place]
            is_number = name.isascii() and name.isdigit() and len(name) < 9 and str(int(name)) == name
            number = int(name) if is_number else self.names.get(name, self.groups + 1)
            parts[place] = b"$" if name == "$" else (number <= self.groups and match.group(number)) or b""
        check_length(sum(map(len, parts)))
        return b"".join(parts)


_compile = lru_cache(maxsize=1024)(_Pattern)


def _captured(match: Any, number: int) -> Value:
    found = match.group(number)
    return STRING.null if found is None else normalize("NFC", found.decode(errors="replace"))


def _match_type(pattern: Value, _: Value) -> Type:
    return DYNAMIC if type(pattern) is Unknown else _compile(pattern, 0).result_type()


@FUNCTIONS.define(_match_type, pattern=STRING, string=STRING)
def regex(source: str, text: str) -> Value:
    pattern = _compile(source, 0)
    pattern.result_type()
    for match in pattern.matches(text.encode()):
        return pattern.result(match)
    raise BadValue("pattern did not match any part of the given string")


@FUNCTIONS.define(lambda *arguments: list_of(_match_type(*arguments)), pattern=STRING, string=STRING)
def regexall(source: str, text: str) -> List:
    pattern = _compile(source, 0)
    matches = islice(pattern.matches(text.encode()), MAX_ELEMENTS + 1)
    result = List(map(pattern.result, matches), pattern.result_type())
    check_count(len(result))
    return result


@FUNCTIONS.define(STRING, str_=STRING, substr=STRING, replace=STRING)
def replace(text: str, old: str, new: str) -> str:
    if len(old) < 2 or old[0] != "/" or old[-1] != "/":
        check_length(text.count(old) * (len(new) - len(old)))
        return text.replace(old, new)
    pattern = _compile(old[1:-1], 1)
    template = re.split(r"\$(\$|\w+|\{\w+\})", new)
    template[1::2] = [name.strip("{}") for name in template[1::2]]
    encoded, result, position = text.encode(), bytearray(), 0
    for match in pattern.matches(encoded):
        result += encoded[position : match.start()] + pattern.expand(template, match)
        position = match.end()
        check_length(len(result))
    return (result + encoded[position:]).decode(errors="replace")
