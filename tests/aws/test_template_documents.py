import pytest

from berm.aws.documents import Document
from berm.diagnostics import BermError, SourceFile

YAML = "Version: 2012-10-17\nA:\n  - !GetAtt Db.Endpoint.Port\n  - !If [C, !Ref 1, yes]\n  - '010'\n"
JSON = (
    '{"Version": "2012-10-17",\n\t"A": [\n\t{"Fn::GetAtt": ["Db", "Endpoint.Port"]},\n'
    '\t{"Fn::If": ["C", {"Ref": "1"}, true]},\n\t"010"]}'
)
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 20}]\n" for n in range(9))


def read(text, name="t.yaml"):
    return Document(SourceFile.decode(name, text.encode()))


@pytest.mark.parametrize("text", [YAML, JSON, "\ufeff" + YAML.replace("\n", "\r\n"), JSON.replace("\n", "\r\n")])
def test_every_form_gives_the_same_data_and_lines(text):
    document = read(text)
    calls = [{"Fn::GetAtt": ["Db", "Endpoint.Port"]}, {"Fn::If": ["C", {"Ref": "1"}, True]}]
    assert document.data == {"Version": "2012-10-17", "A": [*calls, "010"]}
    assert [document.span(*path).line for path in (["A"], ["A", 1], ["A", 2, "absent"])] == [2, 4, 5]


@pytest.mark.parametrize(
    ("written", "value"),
    [("on", True), ("No", False), ("y", "y"), ("012", 10), ("089", "089"), ("1e3", "1e3"), ("1.10", 1.1), ("~", None)],
)
def test_scalars_mean_what_cfn_lint_takes_them_to(written, value):
    from cfnlint.decode.cfn_yaml import loads

    assert read(f"a: {written}").data == loads(f"a: {written}") == {"a": value}


def test_aliases_and_merges_are_expanded():
    document = read("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}")
    assert (document.data["b"], document.has_aliases) == ({"x": 1, "y": 2}, True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", "a: 1\na: 2", 't.yaml:2: Invalid template syntax: "a" is already set on line 1'),
        ("t.json", '{"a": 1,\n"a": 2}', 't.json:2: Invalid template syntax: "a" is already set'),
        ("t.json", '{"a": 1,\n}', "t.json:2: Invalid JSON"),
        ("t.yaml", "a: !Reff b", 'no tag !Reff. Did you mean "!Ref"'),
        ("t.yaml", "a:\n\tb: 1", "Indent with spaces"),
        ("t.yaml", "a: [", "This is not YAML"),
        ("t.yaml", "a: \0", "not allowed"),
        ("t.yaml", "a: 1\n---\nb: 2", "one document"),
        ("t.yaml", "a: &a [*a]", "No anchor"),
        ("t.yaml", LAUGHS, "Aliases expand"),
        ("t.yaml", "#" * 8_000_001, "File too large"),
        ("t.json", "[" * 500 + "]" * 500, "nested more than 100 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_refuses(name, text, message):
    with pytest.raises(BermError) as failure:
        read(text, name)
    assert message in str(failure.value)
