"""YAML as Kubernetes reads it."""

import pytest

from berm.diagnostics import BermError, SourceFile
from berm.sources.kubernetes.documents import named_span, objects_in, parse


def read(text, name="a.yaml"):
    return [value for value, _ in parse(SourceFile.decode(name, text.encode()))]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[yes, 'yes', n, ~, !!str 1]", [True, "yes", False, None, "1"]),
        ("[0644, 0o17, 0x1f, 1_000, 1e3, 0.5, 089, -0]", [420, 15, 31, 1000, 1000, 0.5, 89, 0]),
        ("[2024-01-01, 12:30, 1.2.3, =, 1e999]", ["2024-01-01", "12:30", "1.2.3", "=", "1e999"]),
        ("{80: a, true: b}", {"80": "a", "true": "b"}),
        ("[&a {x: 1, z: 2}, {z: 3, <<: *a}]", [{"x": 1, "z": 2}, {"x": 1, "z": 3}]),
        ("\ufeffa: |\r\n  b\r\n  c\r\n", {"a": "b\nc\n"}),
    ],
)
def test_values(text, value):
    assert repr(read(text)) == repr([value])


def test_json_with_tabs_and_surrogates():
    assert read('{\n\t"a": "\\ud83d\\ude00 \\\\ud83d\\/"\n}', "a.json") == [{"a": "😀 \\ud83d/"}]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: 1\na: 2", 'a.yaml:2: .*the key "a" is there twice'),
        ("[" * 200 + "]" * 200, "nested more than 128 levels"),
        ("&a [*a]", "no finished anchor"),
        ("a: !Ref b", "does not know the tag !Ref"),
        ("[a]: b", "a key is not a string"),
        ("a: \x00", "does not allow"),
        (f"[&a {'x' * 100_000}, {'*a, ' * 300}]", "aliases expand"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, problem):
    with pytest.raises(BermError, match=problem):
        read(text)


def test_a_line_near_a_secret_is_not_quoted():
    with pytest.raises(BermError) as failure:
        read("kind: Secret\nstringData: {a: hunter2]")
    span = failure.value.diagnostics[0].span
    assert span.line == 2 and "hunter2" not in span.source.text


def test_lists_and_nulls():
    items = "[{apiVersion: v1, kind: A, metadata: {name: a}, spec: {b: ~}}, {apiVersion: x.io/v1, kind: B, metadata: {name: b}, spec: {b: ~}}]"  # noqa: E501
    (listed,) = read(f"{{kind: List, items: {items}}}")
    assert [each.manifest["spec"] for each in objects_in(listed, named_span("a"))] == [{}, {"b": None}]
