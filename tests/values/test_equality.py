import pytest

from berm.values.equality import equals
from tests.lang.outcomes import describe, evaluate

MAYBE = "unknown<bool; not null>"


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("1", "1.0", "true"),
        ("[1]", "[true]", "false"),
        ("[1]", "tolist([1])", "false"),
        ("null", "tostring(null)", "true"),
        ("toset([1, 2])", "toset([2, 1, 1])", "true"),
        ("[sensitive(1)]", "[1]", "sensitive(true)"),
        ("local.string", '"a"', MAYBE),
        ("local.string", "1", "false"),
        ('"a-${local.string}"', '"b"', "false"),
        ('"a-${local.string}"', "null", "false"),
        ("length(local.list)", "-1", "false"),
        ("[1, local.string]", '[2, "a"]', "false"),
    ],
)
def test_equals(left, right, expected):
    left, right = evaluate(left), evaluate(right)
    assert describe(equals(left, right)) == describe(equals(right, left)) == expected
