import pytest

from berm.values.convert import convert
from berm.values.core import BadValue
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, list_of, map_of, object_of, set_of, tuple_of
from berm.values.unify import unify
from tests.lang.outcomes import describe, evaluate

WITH_OPTIONAL = object_of({"a": STRING, "b": list_of(NUMBER)}, frozenset({"b"}))


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("1.50", STRING, '"1.5"'),
        ('"1e2"', NUMBER, "100"),
        ('"0"', BOOL, "false"),
        ("null", list_of(STRING), "null<list(string)>"),
        ('[1, "a", null]', list_of(DYNAMIC), 'list(string)["1", "a", null<string>]'),
        ('["2", 1, 2]', set_of(NUMBER), "set(number)[1, 2]"),
        ("[]", list_of(WITH_OPTIONAL), "list(object({a = string, b = list(number)}))[]"),
        ("{ a = 1, extra = 2 }", WITH_OPTIONAL, '{"a" = "1", "b" = null<list(number)>}'),
        ("{ a = [1], b = [] }", map_of(DYNAMIC), 'map(list(number)){"a" = list(number)[1], "b" = list(number)[]}'),
        ("[1, 1]", tuple_of([STRING, NUMBER]), '["1", 1]'),
        ("[sensitive(1), 2]", list_of(STRING), 'list(string)[sensitive("1"), "2"]'),
        ("[sensitive(1), 2]", set_of(NUMBER), "sensitive(set(number)[1, 2])"),
        ("local.any", WITH_OPTIONAL, "unknown<object({a = string, b = list(number)})>"),
        ("local.tuple", list_of(DYNAMIC), "unknown<list(string); >= 2; <= 2>"),
        ('toset(["a", local.string])', list_of(STRING), "unknown<list(string)>"),
    ],
)
def test_converts(text, target, expected):
    assert describe(convert(evaluate(text), target)) == expected


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("1", BOOL, "bool required, but have number"),
        (
            '{ k = [{ a = 1, b = ["x"] }] }',
            map_of(list_of(WITH_OPTIONAL)),
            '"k": element 0: "b": element 0: a number is required',
        ),
        ("{}", WITH_OPTIONAL, 'attribute "a" is required'),
        ("[1, []]", list_of(DYNAMIC), "all list elements must have the same type"),
        ("local.map", STRING, "string required, but have map of string"),
        ('sensitive({ secret = "x" })', map_of(NUMBER), "a number is required"),
    ],
)
def test_refuses(text, target, message):
    with pytest.raises(BadValue) as raised:
        convert(evaluate(text), target)
    assert str(raised.value) == message


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ([NUMBER, STRING, BOOL], STRING),
        ([NUMBER, BOOL], None),
        ([set_of(NUMBER), list_of(STRING)], list_of(STRING)),
        ([tuple_of([]), tuple_of([NUMBER])], list_of(NUMBER)),
        ([object_of({"a": NUMBER}), object_of({"a": STRING})], object_of({"a": STRING})),
        ([object_of({"a": NUMBER}), object_of({"b": STRING})], map_of(STRING)),
        ([object_of({}), tuple_of([])], None),
        ([], None),
    ],
)
def test_unify(types, expected):
    assert unify(types) is expected
