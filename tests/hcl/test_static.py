import pytest

from berm.hcl import static
from berm.hcl.ast import JsonString
from berm.hcl.parser import parse_expression
from berm.hcl.static import Key
from tests.hcl.trees import source


def native(text):
    return parse_expression(source(text))


def in_json(text):
    return JsonString(source(f'"{text}"'), 0, len(text) + 2, text)


@pytest.mark.parametrize("read", [native, in_json])
@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("a", ("a",)),
        ("null", ("null",)),
        ('a.b["c"][0].1', ("a", "b", Key("c"), Key(0), Key(1))),
        *((text, None) for text in ["a[b]", "a[*].b", "f().a", "(a)", '"a"', "1"]),
    ],
)
def test_traversal(read, text, steps):
    assert static.traversal(read(text)) == steps


def test_keyword():
    assert [static.keyword(in_json(text)) for text in ["all", "a.b", "not valid"]] == ["all", None, None]


def test_only_bare_object_keys_are_references():
    pairs = static.pairs(native('{aws = 1, aws.west = 2, "aws" = 3}'))
    assert [static.traversal(key) for key, _ in pairs] == [("aws",), ("aws", "west"), None]


def test_other_shapes():
    assert [item.name for item in static.items(native("[a, b]"))] == ["a", "b"]
    assert static.call(in_json("map(any)")).name == "map"
    assert [read(native("a")) for read in (static.items, static.pairs, static.call)] == [None, None, None]
