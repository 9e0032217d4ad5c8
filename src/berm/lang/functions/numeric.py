"""Functions of numbers."""

from __future__ import annotations

import math
from decimal import Decimal
from functools import reduce

from berm.lang.functions.go_floats import natural_log, power
from berm.lang.functions.signature import ArgumentError, Catalogue, takes, whole_number
from berm.values.convert import convert
from berm.values.core import BadValue, List, Value
from berm.values.limits import LimitExceeded
from berm.values.marks import mark, unmark
from berm.values.numbers import MAX_DIGITS, Number, from_float, negate, plus
from berm.values.types import NUMBER, STRING, Null, Type, Unknown, list_of

FUNCTIONS = Catalogue()

MAX_RANGE = 1024
"""The peers' limit, which modules probe with `can`."""
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_UNTYPED_NUMBER = takes(NUMBER, untyped=True)


@FUNCTIONS.define(NUMBER, num=takes(NUMBER, untyped=True, marked=True))
def abs_(number: Value) -> Value:
    number, marks = unmark(number)
    return mark(negate(number) if number < 0 else number, marks)


@FUNCTIONS.define(NUMBER, num=NUMBER)
def ceil(number: Number) -> Number:
    return math.ceil(number) if Decimal(number).is_finite() else number


@FUNCTIONS.define(NUMBER, num=NUMBER)
def floor(number: Number) -> Number:
    return math.floor(number) if Decimal(number).is_finite() else number


@FUNCTIONS.define(NUMBER, num=NUMBER)
def signum(number: Number) -> int:
    return (whole_number(number, 0) > 0) - (number < 0)


def _some(numbers: tuple[Number, ...]) -> tuple[Number, ...]:
    if not numbers:
        raise BadValue("at least one number is required")
    return numbers


@FUNCTIONS.define(NUMBER, variadic=True, numbers=_UNTYPED_NUMBER)
def max_(*numbers: Number) -> Number:
    return max(_some(numbers))


@FUNCTIONS.define(NUMBER, variadic=True, numbers=_UNTYPED_NUMBER)
def min_(*numbers: Number) -> Number:
    return min(_some(numbers))


def _float(number: Number, index: int) -> float:
    result = float(Decimal(number))
    if math.isinf(result) and Decimal(number).is_finite():
        raise ArgumentError(index, "the number is too large for a 64-bit float")
    return result


@FUNCTIONS.define(NUMBER, num=NUMBER, base=NUMBER)
def log(number: Number, base: Number) -> Number:
    dividend, divisor = natural_log(_float(number, 0)), natural_log(_float(base, 1))
    return from_float(dividend / divisor if divisor else dividend * math.inf)


@FUNCTIONS.define(NUMBER, num=NUMBER, power=NUMBER)
def pow_(base: Number, exponent: Number) -> Number:
    result = power(_float(base, 0), _float(exponent, 1))
    # A large power of two, as in IPv6 arithmetic, keeps all its digits.
    return int(result) if result > 1 and math.frexp(result)[0] == 0.5 else from_float(result)


def _parsed_type(text: Value, _: Value) -> Type:
    if type(text) is not str and not (type(text) is Unknown and text.type is STRING):
        raise ArgumentError(0, "a string is required")
    return NUMBER


@FUNCTIONS.define(_parsed_type, number=takes(), base=NUMBER)
def parseint(text: Value, base: Value) -> int:
    _parsed_type(text, base)
    if not 2 <= whole_number(base, 1) <= len(_DIGITS):
        raise ArgumentError(1, f"the base must be from 2 to {len(_DIGITS)}")
    digits = text[1:] if text.startswith(("+", "-")) else text
    if base <= 36 and digits.isascii():
        digits = digits.lower()
    if not digits or not set(digits) <= set(_DIGITS[:base]):
        raise ArgumentError(0, f'cannot parse "{text}" as a base {base} integer')
    if len(digits) * math.log10(base) > MAX_DIGITS:
        raise LimitExceeded(f"the number has more than {MAX_DIGITS} digits")
    result = reduce(lambda total, digit: total * base + _DIGITS.index(digit), digits, 0)
    return -result if text[0] == "-" else result


@FUNCTIONS.define(list_of(NUMBER), variadic=True, params=NUMBER)
def range_(*given: Number) -> List:
    if not 1 <= len(given) <= 3:
        raise BadValue("one, two or three arguments are required")
    number, limit = (0, given[0]) if len(given) == 1 else given[:2]
    step = given[2] if len(given) == 3 else -1 if limit < number else 1
    if limit > number if step < 0 else limit < number:
        raise ArgumentError(1, "the step must lead from the start towards the limit")
    result = List((), NUMBER)
    while number > limit if step < 0 else number < limit:
        if len(result) == MAX_RANGE:
            raise BadValue(f"more than {MAX_RANGE} values were generated; use a smaller range or a larger step")
        result.append(number)
        number = plus(number, step)
    return result


@FUNCTIONS.define(NUMBER, list_=takes(whole=True))
def sum_(items: Value) -> Number:
    if not isinstance(items, list) or not items:
        raise ArgumentError(0, "a list, set or tuple of at least one number is required")
    if Null in map(type, items):
        raise ArgumentError(0, "cannot add null")
    return reduce(plus, [convert(item, NUMBER) for item in items])
