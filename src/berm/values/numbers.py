"""Numbers as the peers compute them: binary floating point with a 512-bit mantissa.

Whole numbers are `int`. Any other is the shortest `Decimal` that identifies its binary value, which is also how the
peers print and compare it, so only arithmetic on fractions needs the binary form. Do not use `Decimal`'s own
operators on these: they round to 28 digits.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from operator import add, mul, sub, truediv
from typing import TYPE_CHECKING, Any, TypeAlias

from berm.values.core import BadValue
from berm.values.limits import LimitExceeded

if TYPE_CHECKING:
    from fractions import Fraction

Number: TypeAlias = int | Decimal

MAX_DIGITS = 4000
"""Before the decimal point, or as zeros after it."""
_MAX_BITS = MAX_DIGITS * 10 // 3
_MANTISSA_BITS = 512
_SYNTAX = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?|[iI]nf)\Z")
_OUT_OF_RANGE = f"the number has more than {MAX_DIGITS} digits"


class Float64(Decimal):
    """A number that came from a 64-bit float, whose binary value is therefore that float's."""

    __slots__ = ()


def from_decimal(number: Decimal) -> Number:
    if not number.is_finite():
        return number
    if number and abs(number.adjusted()) > MAX_DIGITS:
        raise LimitExceeded(_OUT_OF_RANGE)
    return int(number) if number == number.to_integral_value() else number


def from_float(number: float) -> Number:
    if number != number:
        raise BadValue("the result is not a number")
    return int(Decimal(repr(number))) if number.is_integer() else Float64(repr(number))


def parse_number(text: str) -> Number:
    if not _SYNTAX.match(text):
        raise BadValue("a number is required")
    return from_decimal(Decimal(text))


def format_number(number: Number) -> str:
    if isinstance(number, int):
        return str(number)
    if number.is_infinite():
        return "+Inf" if number > 0 else "-Inf"
    return format(number, "f").rstrip("0")


def plus(left: Number, right: Number) -> Number:
    if type(left) is int and type(right) is int and (result := left + right).bit_length() <= _MAX_BITS:
        return result
    return _compute(add, left, right)


def minus(left: Number, right: Number) -> Number:
    if type(left) is int and type(right) is int and (result := left - right).bit_length() <= _MAX_BITS:
        return result
    return _compute(sub, left, right)


def times(left: Number, right: Number) -> Number:
    if type(left) is int and type(right) is int and left.bit_length() + right.bit_length() <= _MANTISSA_BITS:
        return left * right
    return _compute(mul, left, right)


def divide(left: Number, right: Number) -> Number:
    if right == 0:
        if left == 0:
            raise BadValue("can't divide zero by zero")
        return Decimal("Infinity" if left > 0 else "-Infinity")
    if type(left) is int and type(right) is int and left % right == 0:
        return left // right
    return _compute(truediv, left, right)


def modulo(left: Number, right: Number) -> Number:
    """The result has the sign of the dividend."""
    if right == 0:
        return left
    if type(left) is int and type(right) is int:
        return abs(left) % abs(right) * (-1 if left < 0 else 1)
    if _is_infinite(left) or _is_infinite(right):
        raise BadValue("can't use modulo with infinity")
    return minus(left, times(right, int(divide(left, right))))


def negate(number: Number) -> Number:
    return -number if isinstance(number, int) else type(number)(number.copy_negate())


def exact_decimal(number: Number) -> Decimal:
    """Every digit of a finite number's binary value."""
    exact = _binary(number)
    return Context(prec=2 * _MAX_BITS).divide(exact.numerator, exact.denominator)


def _is_infinite(number: Number) -> bool:
    return isinstance(number, Decimal) and number.is_infinite()


def _compute(operation: Callable[[Any, Any], Any], left: Number, right: Number) -> Number:
    if _is_infinite(left) or _is_infinite(right):
        return from_float(operation(float(Decimal(left)), float(Decimal(right))))
    result = _rounded(operation(_binary(left), _binary(right)))
    if max(result.numerator.bit_length(), result.denominator.bit_length() - _MANTISSA_BITS) > _MAX_BITS:
        raise LimitExceeded(_OUT_OF_RANGE)
    # 512 bits are 154.1 digits: rounding to 153 finds any shorter form, and 156 always identify the value.
    for digits in range(153, 157):
        context = Context(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN)
        shortest = context.divide(result.numerator, result.denominator).normalize(context)
        if _binary(shortest) == result:
            break
    return from_decimal(shortest)


def _binary(number: Number) -> Fraction:
    from fractions import Fraction

    return Fraction(float(number)) if type(number) is Float64 else _rounded(Fraction(number))


def _rounded(exact: Fraction) -> Fraction:
    two = type(exact)(2)
    scale = two ** (_MANTISSA_BITS - exact.numerator.bit_length() + exact.denominator.bit_length())
    if abs(exact * scale) >= 1 << _MANTISSA_BITS:
        scale /= 2
    return round(exact * scale) / scale
