"""YAML as Kubernetes reads it."""

import pytest

from berm.diagnostics import BermError, SourceFile
from berm.sources.kubernetes.documents import as_yaml, named_span, objects_in, parse, span_for


def read(text, name="a.yaml"):
    return [value for value, _ in parse(SourceFile.decode(name, text.encode()))]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[yes, 'yes', n, ~, !!str 1]", [True, "yes", False, None, "1"]),
        ("[0644, 0o17, 0x1f, 1_000, 1e3, 0.5, 089, -0]", [420, 15, 31, 1000, 1000, 0.5, 89, 0]),
        ("[2024-01-01, 12:30, 1.2.3, =, 1e999]", ["2024-01-01", "12:30", "1.2.3", "=", "1e999"]),
        ("{80: a, true: b}", {"80": "a", "true": "b"}),
        ("[&a {x: 1, z: 2}, {<<: *a, z: 3}]", [{"x": 1, "z": 2}, {"x": 1, "z": 3}]),
        ("[{z: 3, <<: {z: 2}}, {<<: [{z: 1}, {z: 2}]}]", [{"z": 2}, {"z": 1}]),
        ("[0X1f, 0B11, ._5, !!binary aGk=, on, oN, 1.10]", [31, 3, "._5", "hi", True, "oN", 1.1]),
        ("\ufeffa: |\r\n  b\r\n  c\r\n", {"a": "b\nc\n"}),
    ],
)
def test_values(text, value):
    assert repr(read(text)) == repr([value])


def test_json_with_tabs_and_surrogates():
    assert read('{\n\t"a": "\\ud83d\\ude00 \\\\ud83d\\/"\n}', "a.json") == [{"a": "😀 \\ud83d/"}]


def test_json_values_may_follow_one_another():
    source = SourceFile("a.json", f'{{"{"k" * 2000}": 1.0}}\n\n{{"<<": "\x85"}}')
    assert repr(parse(source)) == repr([({"k" * 2000: 1}, 1), ({"<<": "\x85"}, 3)])


@pytest.mark.parametrize("text", ['{"a": 1, "a": 2}', '"\\ud83d"', "[" * 200 + "]" * 200, "[" * 100_000], ids=range(4))
def test_bad_json(text):
    with pytest.raises(BermError):
        read(text, "a.json")


def test_written_text_is_read_back_as_text():
    document = {"on": ["y", "1e3", "0o7", "012", "", "~", ".inf", "a\nb\n", 1, True]}
    assert read(as_yaml(document)) == [document]


def test_a_null_in_a_map_of_texts_is_an_empty_text():
    (written,) = read(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {b: }, annotations: }, data: {c: }}"
    )
    (found,) = objects_in(written, named_span("a"))
    assert (found.manifest["metadata"], found.manifest["data"]) == ({"name": "a", "labels": {"b": ""}}, {"c": ""})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: 1\na: 2", 'a.yaml:2: .*the key "a" is there twice'),
        ("[" * 200 + "]" * 200, "nested more than 128 levels"),
        ("&a [*a]", "no finished anchor"),
        ("a: !Ref b", "does not know the tag !Ref"),
        ("a: .inf", "no number .inf"),
        ("a: !!int b", "does not fit its tag"),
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


@pytest.mark.parametrize("newline", ["\r", "\x85", "\u2028"])
def test_rare_line_breaks(newline):
    source = SourceFile("a.yaml", newline.join(["a: 1", "---", "b: 2"]))
    assert [(value, span_for(value, source, line).line) for value, line in parse(source)] == [
        ({"a": 1}, 1),
        ({"b": 2}, 1),
    ]


def test_the_hidden_lines_of_many_secrets_share_their_text():
    source = SourceFile("a.yaml", "{kind: Secret}\n---\n" * 1000)
    spans = [span_for(value, source, line) for value, line in parse(source)]
    assert (spans[-1].line, len({id(each.source) for each in spans})) == (1999, 11)


def test_lists_and_nulls():
    items = "[{apiVersion: v1, kind: A, metadata: {name: a}, spec: {b: ~}}, {apiVersion: x.io/v1, kind: B, metadata: {name: b}, spec: {b: ~}}]"  # noqa: E501
    (listed,) = read(f"{{kind: List, items: {items}}}")
    assert [each.manifest["spec"] for each in objects_in(listed, named_span("a"))] == [{}, {"b": None}]
