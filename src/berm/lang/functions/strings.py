"""Plain string functions, with Go's ideas of case, space and words."""

from __future__ import annotations

from collections.abc import Callable

from berm.lang.functions.graphemes import graphemes
from berm.lang.functions.signature import ArgumentError, Catalogue, takes, whole_number
from berm.values.core import BadValue, List, Value
from berm.values.limits import check_count, check_length
from berm.values.types import BOOL, NUMBER, STRING, Null, Unknown, list_of

FUNCTIONS = Catalogue()

# Python's own idea of space also has the four ASCII separators, U+001C to U+001F.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _one_for_one(character: str, *changes: Callable[[str], str]) -> str:
    """Go changes case one code point at a time, so `ß` never becomes `SS`."""
    return next((changed for change in changes if len(changed := change(character)) == 1), character)


@FUNCTIONS.define(STRING, str_=STRING)
def lower(text: str) -> str:
    return text.lower() if text.isascii() else "".join([character.lower()[0] for character in text])


@FUNCTIONS.define(STRING, str_=STRING)
def upper(text: str) -> str:
    return text.upper() if text.isascii() else "".join([_one_for_one(each, str.upper, str.title) for each in text])


@FUNCTIONS.define(STRING, str_=STRING)
def title(text: str) -> str:
    result = []
    starts_word = True
    for character in text:
        result.append(_one_for_one(character, str.title) if starts_word else character)
        starts_word = not (character.isalnum() or character == "_") if character.isascii() else character in _SPACE
    return "".join(result)


@FUNCTIONS.define(STRING, str_=STRING)
def chomp(text: str) -> str:
    return text.rstrip("\r\n")


@FUNCTIONS.define(STRING, str_=STRING)
def trimspace(text: str) -> str:
    return text.strip(_SPACE)


@FUNCTIONS.define(STRING, str_=STRING, cutset=STRING)
def trim(text: str, cutset: str) -> str:
    return text.strip(cutset)


@FUNCTIONS.define(STRING, str_=STRING, prefix=STRING)
def trimprefix(text: str, prefix: str) -> str:
    return text.removeprefix(prefix)


@FUNCTIONS.define(STRING, str_=STRING, suffix=STRING)
def trimsuffix(text: str, suffix: str) -> str:
    return text.removesuffix(suffix)


@FUNCTIONS.define(BOOL, str_=takes(STRING, unknown=True), prefix=STRING)
def startswith(text: Value, prefix: str) -> Value:
    if type(text) is not Unknown:
        return text.startswith(prefix)
    return text.prefix.startswith(prefix) if len(text.prefix.encode()) >= len(prefix.encode()) else BOOL.unknown


@FUNCTIONS.define(BOOL, str_=STRING, suffix=STRING)
def endswith(text: str, suffix: str) -> bool:
    return text.endswith(suffix)


@FUNCTIONS.define(BOOL, nullable=True, str_=STRING, substr=STRING)
def strcontains(text: str, part: str) -> bool:
    return part in text


@FUNCTIONS.define(STRING, str_=STRING)
def strrev(text: str) -> str:
    return "".join(graphemes(text)[::-1])


@FUNCTIONS.define(STRING, str_=STRING, offset=NUMBER, length=NUMBER)
def substr(text: str, offset: Value, length: Value) -> str:
    offset, length = whole_number(offset, 1), whole_number(length, 2)
    rest = graphemes(text)[offset:]
    # The peers take a length of zero for "all" when the offset counts from the end.
    return "".join(rest if length < 0 or (length == 0 and offset < 0) else rest[:length])


@FUNCTIONS.define(STRING, spaces=NUMBER, str_=STRING)
def indent(spaces: Value, text: str) -> str:
    if whole_number(spaces, 0) < 0:
        raise ArgumentError(0, "the number of spaces must not be negative")
    check_length(spaces * (text.count("\n") + 1))
    return text.replace("\n", "\n" + " " * spaces)


@FUNCTIONS.define(list_of(STRING), separator=STRING, str_=STRING)
def split(separator: str, text: str) -> List:
    check_count(text.count(separator) + 1 if separator else len(text))
    return List(text.split(separator) if separator else text, STRING)


@FUNCTIONS.define(STRING, variadic=True, separator=STRING, lists=takes(list_of(STRING), whole=True))
def join(separator: str, *lists: List) -> str:
    if not lists:
        raise BadValue("at least one list is required")
    for index, items in enumerate(lists, 1):
        if Null in map(type, items):
            raise ArgumentError(index, f"element {items.index(STRING.null)} is null; only strings can be joined")
    parts = [item for items in lists for item in items]
    check_length(len(separator) * (len(parts) - 1) + sum(map(len, parts)))
    return separator.join(parts)
