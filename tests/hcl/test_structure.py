import pytest

from berm.hcl.parser import parse_file
from tests.hcl.trees import errors, outline, source, walk

FILES = {
    "": "",
    "# a\n// b\n/* c\nd */": "",
    'a = "x"\nb = 1\nc = d.e\nf = true\ng = [1]': "a='x' b=1 c=GetAttr(d e) f=True g=TupleConstructor([1])",
    'a\t/* b */ = "x" # c\né = 1 // d': "a='x' é=1",
    'a {\n}\nb "c" {\n}\nd "e" "" {\n f = 1\n g {\n }\n}': "a{} b/c{} d/e/{f=1 g{}}",
    'a b "c\\n" "$${d}" { # e\n}': "a/b/c\n/${d}{}",
    "a {}\nb { c = {\nd = 1\n} }\n": "a{} b{c=ObjectConstructor([['d' 1]])}",
}

INVALID = {
    "a = 1\nb = 2\na = [3]\n": [("Attribute redefined", 3, "a")],
    "a = 1, b = 2": [("Unexpected comma after argument", 1, ",")],
    "a = 1 +\n": [("Invalid expression", 1, "")],
    '"a" = 1': [("Invalid argument name", 1, '"a"')],
    "a.b = 1": [("Argument or block definition required", 1, ".")],
    "a {\n}\n}\n": [("Argument or block definition required", 3, "}")],
    'a "b"\n': [("Invalid block definition", 1, "")],
    'a "${b}" {\n}\n': [("Invalid string literal", 1, '"${b}"')],
    "a {} b {}\n": [("Missing newline after block definition", 1, "b")],
    "a {\n b = 1 }\n": [("Missing newline after argument", 2, "}")],
    "a { b {} }\n": [("Invalid single-argument block definition", 1, "{")],
    "a { b = 1\n}\n": [("Invalid single-argument block definition", 1, "")],
    "x = 1\na {\n b {\n c = 1\n": [("Unclosed configuration block", 3, "{")],
    "a = 1\rb = 2": [("Invalid character", 1, "\r")],
    "a {\n" * 200: [("Nesting too deep", 129, "{")],
    # Independent errors come together, and none of them echoes.
    "a {\n b = [1 2,\n 3]\n c = f(\n}\nd {\n e = <<E\n${@} }\nE\n f = *\n}\n": [
        ("Missing item separator", 2, "2"),
        ("Invalid expression", 5, "}"),
        ("Invalid character", 8, "@"),
        ("Invalid expression", 10, "*"),
    ],
    'a {\n b = "c\n d = ?\n}\n': [("Invalid multi-line string", 2, '"c'), ("Invalid expression", 3, "?")],
    'a "b"\n c = 1\n}\n': [("Invalid block definition", 1, "")],
    'a {\n b = "${c"\n d = "e"\n}\n': [("Unclosed template interpolation sequence", 2, "${")],
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("text", "expected"), FILES.items())
def test_file(text, expected, newline):
    assert outline(parse_file(source(text.replace("\n", newline)))) == expected


@pytest.mark.parametrize(("text", "expected"), INVALID.items(), ids=range(len(INVALID)))
def test_invalid(text, expected):
    assert errors(parse_file, text) == expected


def test_errors_are_capped():
    assert len(errors(parse_file, "a = @\n" * 1000)) == 50


@pytest.mark.parametrize("ending", ["\n", " # parsed token by token\n"])
def test_spans(ending):
    lines = ['a "b" "c" {', 'd = "e"', "f = 1", "g = h.i", "}"]
    text = ending.join(lines)
    spans = [node.span.text for node in walk(parse_file(source(text + ending)))]
    assert spans[1:] == ['a "b" "c"', text[10:], 'd = "e"', '"e"', "f = 1", "1", "g = h.i", "h.i", "h"]
