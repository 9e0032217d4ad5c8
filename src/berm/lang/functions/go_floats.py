"""Logarithms and powers, rounded step by step as Go rounds them.

The C library's results differ in the last digit, which is enough to change `ceil(log(243, 3))`.
"""

from __future__ import annotations

import math

# The classic argument reduction: ln 2 in two parts, and a polynomial for the rest.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ODD = 6.666666666666735130e-01, 2.857142874366239149e-01, 1.818357216161805012e-01, 1.479819860511658591e-01
_EVEN = 3.999999999940941908e-01, 2.222219843214978396e-01, 1.531383769920937332e-01


def natural_log(number: float) -> float:
    if not 0 < number < math.inf:
        return math.nan if number < 0 else number or -math.inf
    mantissa, exponent = math.frexp(number)
    if mantissa < math.sqrt(2) / 2:
        mantissa, exponent = mantissa * 2, exponent - 1
    excess = mantissa - 1
    ratio = excess / (2 + excess)
    square = ratio * ratio
    fourth = square * square
    rest = square * _polynomial(_ODD, fourth) + fourth * _polynomial(_EVEN, fourth)
    half_square = 0.5 * excess * excess
    return exponent * _LN2_HIGH - ((half_square - (ratio * (half_square + rest) + exponent * _LN2_LOW)) - excess)


def _polynomial(coefficients: tuple[float, ...], at: float) -> float:
    total = 0.0
    for coefficient in reversed(coefficients):
        total = coefficient + at * total
    return total


def power(base: float, exponent: float) -> float:
    try:
        return _by_squaring(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf
    except ValueError:
        return math.nan if base else math.inf


def _by_squaring(base: float, exponent: float) -> float:
    fraction, whole = math.modf(abs(exponent))
    if not 0 < abs(base) < math.inf or whole >= 2**63 or (base < 0 and fraction):
        return math.pow(base, exponent)
    if abs(exponent) == 0.5:
        return math.sqrt(base) if exponent > 0 else 1 / math.sqrt(base)
    if fraction > 0.5:
        fraction, whole = fraction - 1, whole + 1
    result, scale = math.exp(fraction * natural_log(base)) if fraction else 1.0, 0
    factor, factor_scale = math.frexp(base)
    for bit in reversed(f"{int(whole):b}"):
        if bit == "1":
            result, scale = result * factor, scale + factor_scale
        factor, carried = math.frexp(factor * factor)
        factor_scale = 2 * factor_scale + carried
    return math.ldexp(result, scale) if exponent > 0 else math.ldexp(1 / result, -scale)
