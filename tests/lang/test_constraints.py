import pytest

from berm.diagnostics import BermError, SourceFile
from berm.hcl.parser import parse_expression
from berm.lang.compiler import constant
from berm.lang.constraints import parse_constraint
from berm.values.core import SENSITIVE, BadValue, Marked, Object, type_of
from berm.values.json_codec import to_json
from berm.values.types import STRING


def parsed(text):
    return parse_expression(SourceFile("main.tf", text))


CASES = [
    ("any", '[1, "a"]', '[1,"a"]', "tuple([number, string])"),
    ("set(any)", '[1, "a", 1]', '["1","a"]', "set(string)"),
    ("object({a = optional(string)})", "{b = 1}", '{"a":null}', "object({a = string})"),
    ("object({a = optional(string, 1)})", "{a = null}", '{"a":"1"}', "object({a = string})"),
    ("object({a = optional(string, 1)})", "null", "null", "object({a = string})"),
    ("map(object({a = optional(number, 1)}))", "{x = {}, y = {a = 2}}", '{"x":{"a":1},"y":{"a":2}}', None),
    ("list(object({a = optional(number, 1)}))", "[{}, null]", '[{"a":1},null]', None),
    ("tuple([bool, object({a = optional(number, 1)})])", "[true, {}]", '[true,{"a":1}]', None),
    ("object({a = optional(object({b = optional(number, 1)}), {})})", "{}", '{"a":{"b":1}}', None),
    ("object({a = optional(object({b = optional(number, 1)}))})", "{}", '{"a":null}', None),
    ("list(object({a = optional(any, 1)}))", '[{}, {a = "x"}]', '[{"a":"1"},{"a":"x"}]', None),
]


@pytest.mark.parametrize(("written", "given", "expected", "expected_type"), CASES)
def test_apply(written, given, expected, expected_type):
    constraint = parse_constraint(parsed(written))
    value = constraint.apply(constant(parsed(given)))
    assert to_json(value).decode() == expected
    assert expected_type in (None, str(type_of(value)))
    assert constraint.apply(value) == value


def test_marks_and_unknowns_stay():
    constraint = parse_constraint(parsed('object({a = optional(string, "x"), b = optional(string, "y")})'))
    value = constraint.apply(Marked(Object(a=STRING.unknown), SENSITIVE))
    assert value == Marked(Object(a=STRING.unknown, b="y"), SENSITIVE)


def test_misfit_has_a_path():
    with pytest.raises(BadValue, match='element 1: attribute "a" is required'):
        parse_constraint(parsed("list(object({a = bool, b = optional(bool, true)}))")).apply(
            constant(parsed("[{a = true}, {}]"))
        )


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("strng", 'Did you mean "string"'),
        ('"string"', "A type is a keyword"),
        ("list", "list.string."),
        ("string(1)", "no arguments"),
        ("tuple(string)", "one argument"),
        ("list(optional(string))", "object's attribute"),
        ('object({"a b" = string})', "attribute names"),
        ("object({a = string, a = bool})", "already has"),
        ('object({a = optional(number, "x")})', "Invalid default value"),
        ("object({a = optional(number, var.x)})", "Variables not allowed"),
    ],
)
def test_invalid(written, message):
    with pytest.raises(BermError, match=message):
        parse_constraint(parsed(written))
