import pytest

from berm.hcl.parser import parse_expression, parse_file, parse_template
from tests.hcl.trees import errors, show, source, walk

EXPRESSIONS = {
    "12": "12",
    "1.50": "Decimal('1.50')",
    "2.0e3": "2000",
    "123456789012345678901234567890123456789": "123456789012345678901234567890123456789",
    "null": "None",
    "true.a": "GetAttr(True a)",
    "größe.a-b": "GetAttr(größe a-b)",
    "a . b [ 0 ].c.d": "GetAttr(GetAttr(Index(GetAttr(a b) 0) c) d)",
    "a.0.b": "GetAttr(Index(a 0) b)",
    "a[*].b[0]": "Splat(a Index(GetAttr(* b) 0))",
    "a.*.b[0]": "Index(Splat(a GetAttr(* b)) 0)",
    "a.*.b.0": "Splat(a Index(GetAttr(* b) 0))",
    "a[*].b[*].c": "Splat(a Splat(GetAttr(* b) GetAttr(* c)))",
    "1 - 2 - 3": "Binary(- Binary(- 1 2) 3)",
    "a || b && c == d < e + f * g": "Binary(|| a Binary(&& b Binary(== c Binary(< d Binary(+ e Binary(* f g))))))",
    "a * b + c % d": "Binary(+ Binary(* a b) Binary(% c d))",
    "-a.b * !c": "Binary(* Unary(- GetAttr(a b)) Unary(! c))",
    "(1 +\n2) / 3": "Binary(/ Parenthesized(Binary(+ 1 2)) 3)",
    "a ? b : c || d ? e : f": "Conditional(a b Conditional(Binary(|| c d) e f))",
    "a ? b ? c : d : e": "Conditional(a Conditional(b c d) e)",
    "f()": "Call(f [])",
    "f(\n1, # one\n2,\n)": "Call(f [1 2])",
    "provider::aws::arn_parse(a...).b": "GetAttr(Call(provider::aws::arn_parse [a] True) b)",
    "[\n1, /* two */ 2,\n]": "TupleConstructor([1 2])",
    '{a = 1, null: 2\n(b) = 3,\n"c" = 4\nd.e = 5\n}': (
        "ObjectConstructor([['a' 1] ['null' 2] [Parenthesized(b) 3] ['c' 4] [GetAttr(d e) 5]])"
    ),
    "{a = 1, for = 2}": "ObjectConstructor([['a' 1] ['for' 2]])",
    "[for v in a : v if v]": "For(v a v v)",
    "{\nfor k, v in a :\nv => k...\n}": "For(k v a v k True)",
    r'"a\n\t\"\\\u00e9\U0001F600"': repr('a\n\t"\\é😀'),
    '"e\u0301"': "'é'",
    '"$${a} %%{b} $ 5% $$${c}"': "'${a} %{b} $ 5% $${c}'",
    '"${a}"': "Interpolation(a)",
    '" ${~ a ~} "': "Template(['' a ''])",
    '"a${"b${c}"}"': "Template(['a' Template(['b' c])])",
    '"${{a = 1}}"': "Interpolation(ObjectConstructor([['a' 1]]))",
    '"%{if a}b%{endif}"': "Template([Conditional(a 'b' '')])",
    '"%{if a}${b}%{else}c%{endif}"': "Template([Conditional(a Template([b]) 'c')])",
    '"%{for k, v in a}${v},%{endfor}"': "Template([TemplateFor(For(k v a Template([v ','])))])",
    "<<E\nE\n": "''",
    "<<E\n a\\n\nEE\n  E \n": repr(" a\\n\nEE\n"),
    "<<E\r\na\r\nE\r\n": repr("a\r\n"),
    "<<E\n${a}E\nE\n": "Template([a 'E\\n'])",
    "<<-E\n    a\n\n \n  b\n  E\n": repr("  a\n\n \nb\n"),
    "<<-E\n  a\n${b}\nE\n": "Template(['  a\\n' b '\\n'])",
    "<<-E\n  ${a ~}\n  b\n  c\nE\n": "Template(['' a '  b\\nc\\n'])",
    "<<E\na\n  ${~ b}\nE\n": "Template(['a\\n' b '\\n'])",
}

INVALID = {
    "": ("Missing expression", ""),
    "1 2": ("Extra characters after expression", "2"),
    "1.2.3": ("Invalid number literal", "1.2.3"),
    "1e1001": ("Number out of range", "1e1001"),
    "a.0.1": ("Invalid legacy index syntax", "0.1"),
    "a.+": ("Invalid attribute name", "+"),
    "a.*.b.*": ("Nested splat expression not allowed", "*"),
    "a[*1]": ("Missing close bracket on splat index", "1"),
    "a[1": ("Unterminated index", "["),
    "(1": ("Unterminated parentheses", "("),
    "f(1,": ("Unterminated function call", "("),
    "f(1 2)": ("Missing argument separator", "2"),
    "f(a..., b)": ("Missing closing parenthesis", ","),
    "a::b + 1": ("Missing open parenthesis", "+"),
    "[1\n2]": ("Missing item separator", "2"),
    "{a = 1 b = 2}": ("Missing attribute separator", "b"),
    "{a b}": ("Missing key/value separator", "b"),
    "{for = 1}": ("Invalid 'for' expression", "="),
    "[for a in b : a => 1]": ("Invalid 'for' expression", "=>"),
    "{for a in b : a}": ("Invalid 'for' expression", "}"),
    "a ? b, c": ("Missing false expression in conditional", ","),
    "'a'": ("Invalid character", "'"),
    "a.b→c": ("Invalid character", "→"),
    "1 /* a": ("Unterminated comment", "/*"),
    r'"a\.b"': ("Invalid escape sequence", r"\."),
    r'"\ud800"': ("Invalid escape sequence", r"\ud800"),
    '"a\nb"': ("Invalid multi-line string", '"a'),
    '"${a"': ("Unclosed template interpolation sequence", "${"),
    '"${aws:username}"': ("Extra characters after interpolation expression", ":"),
    '"%{when a}"': ("Invalid template control keyword", "when"),
    '"%{if a}"': ("Unexpected end of template", "%{if a}"),
    '"%{endif}"': ("Unexpected endif directive", "%{endif}"),
    '"%{for a in b}%{else}%{endfor}"': ("Unexpected else directive", "%{else}"),
    "<<E\na\nE": ("Unterminated template string", "<<E"),
}

TOO_MUCH = {
    "parentheses": ("(" * 5000, "Nesting too deep"),
    "negations": ("-" * 5000, "Nesting too deep"),
    "strings": ('"${' * 5000, "Nesting too deep"),
    "directives": ('"' + "%{if a}" * 200 + '"', "Nesting too deep"),
    "directives within strings": (
        ('"' + "%{if a}" * 100 + "${") * 10 + "1" + ("}" + "%{endif}" * 100 + '"') * 10,
        "Expression too long",
    ),
    "splats": ("a" + "[*]" * 5000, "Nesting too deep"),
    "sums": ("1" + "+1" * 5000, "Expression too long"),
    "attributes": ("a" + ".b" * 5000, "Expression too long"),
    "indexes": ("a" + "[0]" * 5000, "Expression too long"),
    "conditions": ("a ? b : " * 5000 + "c", "Expression too long"),
    "chains within chains": ("(" * 10 + "1" + ("+1" * 500 + ")") * 10, "Expression too long"),
    "exponent": ("1e" + "9" * 5000, "Number out of range"),
}


@pytest.mark.parametrize(("text", "tree"), EXPRESSIONS.items())
def test_tree(text, tree):
    assert show(parse_expression(source(text))) == tree
    assert show(parse_file(source(f"x = {text}\n")).content({}).attributes["x"].expression) == tree


@pytest.mark.parametrize(("text", "expected"), INVALID.items())
def test_invalid(text, expected):
    assert [(summary, blamed) for summary, _, blamed in errors(parse_expression, text)] == [expected]


@pytest.mark.parametrize(("text", "summary"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_limits(text, summary):
    assert [problem[0] for problem in errors(parse_file, f"x = {text}\n")] == [summary]


def test_width_is_not_limited():
    assert len(parse_expression(source("[" + "a.b + 1," * 5000 + "]")).items) == 5000


def test_spans():
    text = 'f(a.b[0], "x${y}") + -(z)'
    assert [node.span.text for node in walk(parse_expression(source(text)))] == [
        *(text, 'f(a.b[0], "x${y}")', "a.b[0]", "a.b", "a", "0"),
        *('"x${y}"', "x", "y", "-(z)", "(z)", "z"),
    ]


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("", "''"),
        ('"a\\n"\rb', repr('"a\\n"\rb')),
        ("${a}", "Interpolation(a)"),
        ("%{ for a in b ~}\n  ${a}\n%{ endfor ~}\n", "Template([TemplateFor(For(a b Template(['  ' a '\\n']))) ''])"),
    ],
)
def test_template_file(text, tree):
    assert show(parse_template(source(text))) == tree
