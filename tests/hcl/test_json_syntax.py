import json

import pytest

from berm.hcl.json_syntax import expression_of, parse_json_file, template_of
from tests.hcl.trees import errors, outline, show, source, walk

BLOCKS = {"plain": 0, "named": 2}

FILES = {
    '{"a": [1.0, -0.10, true, null], "//": "note"}': "a=TupleConstructor([1 Decimal('-0.10') True None])",
    '{"a": {"//": "\\ud83d\\ude00\\ud800"}}': "a=ObjectConstructor([[JsonString(//) JsonString(😀\ufffd)]])",
    '[{"a": 1}, {"b": 2}]': "a=1 b=2",
    '{"plain": {"a": 1}, "plain": [{"a": 2}, {}], "plain": null}': "plain{a=1} plain{a=2} plain{}",
    '{"named": [{"a": {"b": {}, "c": [{}, {}]}}, {"d": {"e": null}}]}': "named/a/b{} named/a/c{} named/a/c{}",
}

INVALID = {
    "": ("Missing JSON value", ""),
    "1": ("Root value must be object", "1"),
    "{} x": ("Extraneous data after value", "x"),
    '{"a": 1': ("Unclosed object", "{"),
    '{"a": [1,]}': ("Trailing comma in array", ","),
    '{"a": 1 "b": 2}': ("Missing separator", '"b"'),
    '{"a" = 1}': ("Missing property value colon", "="),
    "{a: 1}": ("Invalid object property name", "a"),
    '{"a": 01}': ("Invalid JSON value", "01"),
    '{"a": NaN}': ("Invalid JSON value", "NaN"),
    '{"a": 1e99999}': ("Number out of range", "1e99999"),
    '{"a": "\n"}': ("Invalid JSON string", "\n"),
    "[" * 200: ("Nesting too deep", "["),
    "[1]": ("Incorrect JSON value type", "1"),
    '{"plain": "a"}': ("Incorrect JSON value type", '"a"'),
    '{"named": {"a": {}}}': ("Missing block label", "{}"),
}


def only_value(file):
    return parse_json_file(file).content({}).attributes["a"].expression


@pytest.mark.parametrize(("text", "expected"), FILES.items())
def test_file(text, expected):
    assert outline(parse_json_file(source(text)), BLOCKS) == expected


@pytest.mark.parametrize(("text", "expected"), INVALID.items(), ids=range(len(INVALID)))
def test_invalid(text, expected):
    found = errors(lambda file: parse_json_file(file).content(BLOCKS), text)
    assert [(summary, blamed) for summary, _, blamed in found] == [expected]


@pytest.mark.parametrize(
    ("parse", "content", "tree"),
    [
        (template_of, 'a\\n"', repr('a\\n"')),
        (template_of, "$${a}", "'${a}'"),
        (template_of, "${a}", "Interpolation(a)"),
        (expression_of, "list(string)", "Call(list [string])"),
    ],
)
def test_string_content(parse, content, tree):
    assert show(parse(only_value(source(json.dumps({"a": content}))))) == tree


def test_spans_point_into_the_file_across_escapes():
    template = template_of(only_value(source(json.dumps({"a": 'é😀\n${b["c"]}'}))))
    assert [node.span.text for node in walk(template)][2:] == ['b[\\"c\\"]', "b", '\\"c\\"']


def test_errors_point_into_the_file():
    found = errors(lambda file: template_of(only_value(file)), '{\n"a": "\\n\\n${b oops}"}')
    assert found == [("Extra characters after interpolation expression", 2, "oops")]
