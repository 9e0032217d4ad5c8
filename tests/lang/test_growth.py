"""Ten times the input costs about ten times the work. The work is counted in calls, which unlike time never varies."""

import sys

import pytest

from berm.diagnostics import SourceFile
from berm.hcl.format import format_source
from berm.hcl.json_syntax import parse_json_file
from berm.hcl.parser import parse_expression
from berm.lang.compiler import constant, make_host
from berm.values.core import SENSITIVE, Object, Tuple
from berm.values.marks import mark
from berm.values.types import STRING


def calls(action):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


def check_linear(prepare):
    prepare(2)()
    assert calls(prepare(400)) < 13 * calls(prepare(40))


@pytest.mark.parametrize(
    "text",
    [
        "distinct(var.objects)",
        "[for each in var.objects : contains(var.objects, each)]",
        "[for each in var.objects : index(var.objects, each)]",
        "[for name in var.names : contains(var.secrets, name)]",
        "[for name in var.names : contains(var.unknowns, name)]",
        '[for name in var.names : lookup(var.by_name, name, "")]',
        '[for name in var.names : (name != "" ? var.by_name : {})[name]]',
        "setunion([for name in var.names : [name]]...)",
        "merge(var.unlike...)",
        "flatten([for name in var.names : [name, [name]]])",
        "concat([for name in var.names : [name]]...)",
        "toset(var.objects)",
        "tolist(var.unlike)",
        "true ? var.unlike : []",
        '{ for name in var.names : "all" => name... }',
    ],
)
def test_expressions(text):
    node = parse_expression(SourceFile("case", text))

    def prepare(size):
        names = [f"{index} of {size} in {text}" for index in range(size)]  # Nothing is cached about these yet.
        values = {
            "var.names": Tuple(names),
            "var.secrets": Tuple(mark(name, SENSITIVE) for name in names),
            "var.unknowns": Tuple([STRING.unknown] * size),
            "var.objects": Tuple(Object(name=name) for name in names),
            "var.unlike": Tuple(Object({name: name}) for name in names),
            "var.by_name": Object({name: Object(name=name) for name in names}),
        }
        return lambda: constant(node, host=make_host("."), resolve=lambda key, _: values[key])

    check_linear(prepare)


@pytest.mark.parametrize(
    ("read", "around", "repeated"),
    [
        (format_source, "%s", 'a "b" {\n  c = f(d.e, "${g}") # h\n  i = "${[\n1]}"\n}\n'),
        (format_source, "a = [%s]\n", "1, "),
        (format_source, "a = <<-E\n%sE\n", "  b ${c}\n"),
        (parse_json_file, "[%s{}]", '{"a": ["b\\n", 1.5]},'),
    ],
)
def test_syntax(read, around, repeated):
    check_linear(lambda size: lambda: read(SourceFile("case", around % (repeated * size))))
