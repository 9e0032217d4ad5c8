from berm.diagnostics import Diagnostics
from berm.hcl.bodies import Overridden, Without, empty_body, just_attributes, read
from berm.hcl.json_syntax import parse_json_file
from berm.hcl.parser import parse_file
from tests.hcl.trees import blamed, outline, source


def body(text):
    return (parse_json_file if text.startswith("{") else parse_file)(source(text))


def test_read_keeps_the_valid_part_and_reports_the_rest():
    problems = Diagnostics()
    text = 'name = 1\nnmae = 2\nrule = 3\nname {}\nrule {}\nrule "a" "b" {}\nrule "a" {}\nrules {}\n'
    content = read(body(text), attributes=["name"], required=["size"], blocks={"rule": 1}, problems=problems)
    assert list(content.attributes) == ["name"]
    assert [block.labels for block in content.blocks] == [["a"]]
    assert [(problem.summary, problem.span.line, problem.detail.partition(". ")[2]) for problem in problems] == [
        ("Unsupported argument", 2, 'Did you mean "name"?'),
        ("Unsupported argument", 3, 'Did you mean a "rule" block? If so, remove the "=".'),
        ("Missing required argument", 1, "Add it here."),
        ("Unsupported block type", 4, 'Did you mean the argument "name"? If so, put "=" after its name.'),
        ("Missing label for rule", 5, ""),
        ("Extraneous label for rule", 6, ""),
        ("Unsupported block type", 8, 'Did you mean "rule"?'),
    ]


def test_repeated_json_key_is_an_error_only_when_read_as_an_attribute():
    repeated = body('{"a": 1, "b": {},\n"b": {}}')
    problems = Diagnostics()
    assert list(read(repeated, attributes=["a"], problems=problems, partial=True).attributes) == ["a"]
    assert len(read(repeated, attributes=["a"], blocks={"b": 0}, problems=problems).blocks) == 2
    assert not problems
    read(repeated, attributes=["a", "b"], problems=problems)
    just_attributes(repeated, problems)
    assert blamed(problems) == [("Attribute redefined", 2, '"b"')] * 2


def test_malformed_json_block_is_recorded_without_echoes():
    problems = Diagnostics()
    read(body('{"a": 1, "b": 2}'), required=["a"], blocks={"b": 0}, problems=problems)
    assert blamed(problems) == [("Incorrect JSON value type", 1, "2")]


def test_just_attributes():
    problems = Diagnostics()
    assert list(just_attributes(body("a = 1\nb {}\n"), problems)) == ["a"]
    assert blamed(problems) == [("Unsupported block type", 2, "b")]


def test_without():
    for text in ("count = 1\na = 2\nlifecycle {}\n", '{"count": 1, "a": 2, "lifecycle": {}}'):
        assert outline(Without(body(text), {"count"}, {"lifecycle"})) == "a=2"


def test_without_does_not_hide_a_name_used_in_the_wrong_form():
    assert outline(Without(body("lifecycle = 1\ncount {}\n"), {"count"}, {"lifecycle"})) == "lifecycle=1 count{}"


def test_overridden():
    base = body('a = 1\nb = 2\nc {}\nc {}\ndynamic "d" {}\ndynamic "e" {}\n')
    override = body('{"b": 3, "dynamic": {"c": {}}, "d": {}}')
    assert outline(Overridden(base, override), {"dynamic": 1, "d": 0}) == "a=1 b=3 dynamic/e{} dynamic/c{} d{}"


def test_empty_body():
    span = body("a = 1").span
    assert (outline(empty_body(span)), empty_body(span).span) == ("", span)
