"""`format` and `formatlist`: the verbs of Go's `fmt`, on numbers of any size."""

from __future__ import annotations

import re
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache
from unicodedata import normalize

from msgspec import Struct

from berm.lang.functions.graphemes import graphemes
from berm.lang.functions.json_text import json_text
from berm.lang.functions.signature import ArgumentError, Catalogue, takes
from berm.values.convert import convert
from berm.values.core import BadValue, List, Set, Value, traits
from berm.values.limits import MAX_SIZE, LimitExceeded, check_length, checked_size, too_large
from berm.values.numbers import Number, exact_decimal
from berm.values.refinements import unknown_string
from berm.values.sets import has_known_length
from berm.values.types import BOOL, DYNAMIC, NUMBER, SEQUENCE_KINDS, STRING, Null, Unknown, list_of

FUNCTIONS = Catalogue()

MAX_WIDTH = 1_000_000
_ARGUMENT = takes(null=True, unknown=True, untyped=True)
_VERB = r"%(?:%|([-+ 0#]*)([1-9][0-9]{0,8})?(?:\.([0-9]{0,9}))?(?:\[([1-9][0-9]{0,8})\])?([a-zA-Z]))?"
_BASE_PREFIXES = {"b": "0b", "d": "", "o": "0", "x": "0x", "X": "0X"}
_EXACT = Context(prec=MAX_PREC)


class _Verb(Struct, frozen=True):
    text: str
    flags: str
    width: int
    precision: int | None
    argument: int
    """Counted from 1."""
    letter: str


@lru_cache(maxsize=1024)
def _parse(template: str) -> tuple[list[str | _Verb], int]:
    """The literal text and verbs in order, and how many arguments they use."""
    parts: list[str | _Verb] = []
    position = argument = used = 0
    for match in re.finditer(_VERB, template):
        parts.append(template[position : match.start()])
        position = match.end()
        flags, width, precision, index, letter = match.groups()
        if match[0] == "%%":
            parts.append("%")
            continue
        if letter is None:
            raise ArgumentError(0, f'invalid format verb at offset {match.start()}; write "%%" for a percent sign')
        if max(int(width or 0), int(precision or 0)) > MAX_WIDTH:
            raise LimitExceeded(f"a width or precision must not be over {MAX_WIDTH:,}")
        argument = int(index) if index else argument + 1
        used = max(used, argument)
        digits = None if precision is None else int(precision or 0)
        parts.append(_Verb(match[0], flags, int(width or 0), digits, argument, letter))
    return [*parts, template[position:]], used


def _render(template: str, arguments: tuple[Value, ...]) -> str:
    parts, used = _parse(template)
    if used > len(arguments):
        raise BadValue(f"not enough arguments: the format uses {used}, but have {len(arguments)}")
    if used < len(arguments):
        raise BadValue(f"too many arguments: the format uses {used}, but have {len(arguments)}")
    pieces, length = [], 0
    for part in parts:
        if not isinstance(part, str):
            part = _formatted(part, arguments)
            check_length(length := length + len(part))
        pieces.append(part)
    return "".join(pieces)


def _formatted(verb: _Verb, arguments: tuple[Value, ...]) -> str:
    value, letter = arguments[verb.argument - 1], verb.letter
    try:
        if letter == "v":
            return _padded(verb, _as_it_is(verb, value))
        if type(value) is Null:
            raise BadValue("null value cannot be formatted")
        if letter in "sq":
            text = convert(value, STRING)
            if verb.precision:
                text = "".join(graphemes(text)[: verb.precision])
            return _padded(verb, text if letter == "s" else json_text(text))
        if letter == "t":
            return json_text(convert(value, BOOL))
        if letter in _BASE_PREFIXES:
            return _integer(verb, convert(value, NUMBER))
        if letter in "eEfgG":
            return _real(verb, convert(value, NUMBER))
    except BadValue as failure:
        raise ArgumentError(verb.argument, f'unsupported value for "{verb.text}": {failure}') from None
    raise ArgumentError(0, f'unsupported format verb "{verb.text}"')


def _as_it_is(verb: _Verb, value: Value) -> str:
    if "#" not in verb.flags:
        if type(value) is str:
            return value
        if type(value) is int or isinstance(value, Decimal):
            return _real(_Verb("", "", 0, None, 0, "g"), value)
    return json_text(value)


def _padded(verb: _Verb, text: str) -> str:
    if not verb.width:
        return text
    padding = ("0" if "0" in verb.flags else " ") * (verb.width - len(graphemes(text)))
    return text + padding if "-" in verb.flags else padding + text


def _sign(verb: _Verb, number: Number) -> str:
    return "-" if number < 0 else "+" if "+" in verb.flags else " " if " " in verb.flags else ""


def _integer(verb: _Verb, number: Number) -> str:
    if not isinstance(number, int):
        raise BadValue("an integer is required")
    if number == 0 and verb.precision == 0:
        return ""
    lead = _sign(verb, number) + (_BASE_PREFIXES[verb.letter] if "#" in verb.flags else "")
    digits = format(abs(number), verb.letter).zfill(verb.precision or 0)
    if "-" in verb.flags:
        return (lead + digits).ljust(verb.width)
    if "0" in verb.flags and verb.precision is None:
        digits = digits.zfill(verb.width - len(lead))
    return (lead + digits).rjust(verb.width)


def _real(verb: _Verb, number: Number) -> str:
    sign = _sign(verb, number)
    if Decimal(number).is_infinite():
        sign, digits = " " if number > 0 and " " in verb.flags else sign or "+", "Inf"
    else:
        digits = _digits(verb.letter.lower(), verb.precision, number)
        digits = digits.upper() if verb.letter.isupper() else digits
        if "0" in verb.flags:
            digits = digits.zfill(verb.width - len(sign))
    return (sign + digits).ljust(verb.width) if "-" in verb.flags else (sign + digits).rjust(verb.width)


def _digits(letter: str, precision: int | None, number: Number) -> str:
    """The magnitude. Rounding works on the binary value, which is why 0.15 does not tie."""
    if letter != "g":
        exact = exact_decimal(number).copy_abs()
        places = 6 if precision is None else precision
        return format(exact, f".{places}f") if letter == "f" else _scientific(exact, places)
    if precision is None:
        rounded, limit = Decimal(number).normalize(_EXACT).copy_abs(), 6
    else:
        limit = precision or 1
        rounded = exact_decimal(number).normalize(Context(prec=limit)).copy_abs()
    if -4 <= rounded.adjusted() < limit:
        return format(rounded, "f")
    return _scientific(rounded, len(rounded.as_tuple().digits) - 1)


def _scientific(number: Decimal, places: int) -> str:
    mantissa, exponent = format(number, f".{places}e").split("e")
    return f"{mantissa}e{int(exponent) if number else 0:+03d}"


@FUNCTIONS.define(STRING, variadic=True, format=STRING, args=_ARGUMENT)
def format_(template: str, *arguments: Value) -> Value:
    if any(map(traits, arguments)):
        return unknown_string(template.partition("%")[0] if "%" in template else "")
    return _render(template, arguments)


@FUNCTIONS.define(list_of(STRING), variadic=True, format=STRING, args=_ARGUMENT)
def formatlist(template: str, *arguments: Value) -> Value:
    count, unknown = None, False
    for position, argument in enumerate(arguments, 1):
        if type(argument) is Unknown:
            unknown |= argument.type is DYNAMIC or argument.type.kind in SEQUENCE_KINDS
            if argument.type.kind == "tuple":
                argument = list(argument.type.elements)
        if type(argument) is Set and not has_known_length(argument):
            unknown = True
        elif isinstance(argument, list):
            if count not in (None, len(argument)):
                raise ArgumentError(position, f"it has {len(argument)} elements, but an earlier list has {count}")
            count = len(argument)
    if unknown:
        return list_of(STRING).unknown
    result, size = List((), STRING), 0
    for index in range(1 if count is None else count):
        row = tuple([each[index] if isinstance(each, list) else each for each in arguments])
        known = not any(map(traits, row))
        result.append(normalize("NFC", _render(template, row)) if known else Unknown(STRING, not_null=True))
        size += checked_size(result[-1])
        if size > MAX_SIZE:
            raise too_large()
    return result
