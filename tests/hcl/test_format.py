import pytest

from berm.hcl.format import format_source
from tests.hcl.trees import errors, source

CASES = {
    "": "",
    "a=1\nlong=2 # b\nc=333   // d\n\ne=4": "a    = 1\nlong = 2   # b\nc    = 333 // d\n\ne = 4",
    "a=1\r\nbb {\r\n\tc=2  \r\n}\r\n": "a = 1\r\nbb {\r\n  c = 2\r\n}\r\n",
    "e\u0301=1\nab=2\n": "e\u0301  = 1\nab = 2\n",
    "a=1\nlong=[{\nb=2\n},{\n}]\n": "a = 1\nlong = [{\n  b = 2\n  }, {\n}]\n",
    "a=f (- 1,b -1,! c,d [ 0 ] . e ...)\n": "a = f(-1, b - 1, !c, d[0].e...)\n",
    "a={for k,v in[1]:k=>{ }}\n": "a = { for k, v in [1] : k => {} }\n",
    "a=p :: f(x?y:z)\n": "a = p::f(x ? y : z)\n",
    'a="x ${ b }${{c=1}} %{ if d ~} %{ endif }"\n': 'a = "x ${b}${ { c = 1 } } %{if d~} %{endif}"\n',
    "b {\na=<<-E\n x=${ y }\n E\nlong=1\n}\n": "b {\n  a    = <<-E\n x=${y}\n E\n  long = 1\n}\n",
    'b  c "\\u00e9"{d=1}\n': 'b "c" "é" { d = 1 }\n',
    'a="${b}"\nc=["${d}"]\n': 'a = b\nc = ["${d}"]\n',
    'a="${\nb ?\nc : d\n}"\n': "a = (b ?\nc : d)\n",
    'variable a {\ntype="list"\n}\nb {\ntype=map\n}\n': (
        'variable "a" {\n  type = list(string)\n}\nb {\n  type = map\n}\n'
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_format(text, expected):
    assert format_source(source(text)) == expected
    assert format_source(source(expected)) == expected


def test_two_indexes_do_not_become_one_number():
    assert format_source(source("a=b.0 .1 .c\n")) == "a = b.0. 1.c\n"


@pytest.mark.parametrize("text", ['a = "${(b)\n+ (c)}"\n', "a = b[true]\n", 'a "b$c" {}\n'])
def test_leaves_alone_what_tofu_fmt_would_break(text):
    assert format_source(source(text)) == text


def test_variable_types_can_be_left_alone():
    text = 'variable "a" {\n  type = list\n}\n'
    assert format_source(source(text), variable_types=False) == text


def test_refuses_invalid_syntax():
    assert errors(format_source, "a {\n") == [("Unclosed configuration block", 1, "{")]
