from decimal import Decimal

import pytest

from berm.values import numbers
from berm.values.core import BadValue
from berm.values.numbers import format_number, parse_number


@pytest.mark.parametrize(
    ("text", "shown"),
    [("1.0", "1"), ("-.50", "-0.5"), ("1e3", "1000"), ("1E-7", "0.0000001"), ("+007", "7"), ("-0", "0")],
)
def test_round_trip(text, shown):
    number = parse_number(text)
    assert format_number(number) == shown
    assert type(number) is (Decimal if "." in shown else int)


@pytest.mark.parametrize("text", ["", " 1", "1\n", "1_0", "0x1", "NaN", "١", "1e99999"])
def test_not_numbers(text):
    with pytest.raises(BadValue):
        parse_number(text)


def test_arithmetic_keeps_512_bits():
    assert numbers.plus(2**200, 1) == 2**200 + 1
    assert numbers.times(Decimal("1.5"), 2) == 3
    assert format_number(numbers.divide(1, 3)).startswith("0." + "3" * 150)
    assert numbers.times(numbers.divide(1, 3), 3) == 1
    assert [numbers.modulo(-7, 2), numbers.modulo(7, -2), numbers.modulo(Decimal("5.5"), 2)] == [-1, 1, Decimal("1.5")]


def test_division_by_zero():
    assert format_number(numbers.divide(-1, 0)) == "-Inf"
    with pytest.raises(BadValue, match="zero by zero"):
        numbers.divide(0, 0)


def test_runaway_growth_is_refused():
    with pytest.raises(BadValue, match="digits"):
        numbers.times(10**3000, 10**3000)


def test_a_float_keeps_its_binary_value():
    assert format_number(numbers.from_float(0.1)) == "0.1"
    assert numbers.exact_decimal(numbers.from_float(0.1)) == Decimal.from_float(0.1)
