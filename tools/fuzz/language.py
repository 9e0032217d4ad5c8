"""Feeds text to the parsers, the evaluator and the module loader."""

import re
from contextlib import suppress

from berm import BermError, Workspace
from berm.diagnostics import SourceFile
from berm.hcl import ast
from berm.hcl.format import format_source
from berm.hcl.json_syntax import parse_json_file, template_of
from berm.hcl.parser import parse_expression, parse_file, parse_template
from berm.lang.compiler import constant, make_host
from berm.values import msgpack_codec
from berm.values.core import ANY_UNKNOWN, SENSITIVE, type_of
from berm.values.marks import bare, mark
from berm.values.types import BOOL, NUMBER, STRING, list_of, map_of, object_of, set_of, tuple_of

_NAMED = {
    "string": STRING.unknown,
    "number": NUMBER.unknown,
    "bool": BOOL.unknown,
    "list": list_of(STRING).unknown,
    "set": set_of(STRING).unknown,
    "map": map_of(STRING).unknown,
    "tuple": tuple_of([STRING, NUMBER]).unknown,
    "object": object_of({"a": STRING, "b": NUMBER}).unknown,
    "secret": mark("secret", SENSITIVE),
}
_VARIABLES = b"""
variable "a" { default = null }
variable "b" { type = map(list(number)) }
variable "c" { type = set(object({ a = optional(string, "a"), b = optional(any) })) }
variable "d" { sensitive = true }
"""


def native(data, _):
    parse_file(_source(data))


def json_syntax(data, _):
    _read_all(parse_json_file(_source(data)))


def template(data, _):
    _check_well_formed(evaluated(data, parse_template))


def expression(data, _):
    _check_well_formed(evaluated(data))


def evaluated(data, parse=parse_expression):
    node = parse(_source(_without_file_functions(data)))
    return constant(node, host=make_host("."), resolve=lambda name, _: _NAMED.get(name.partition(".")[2], ANY_UNKNOWN))


def fmt(data, _):
    """Formatting keeps the meaning, and settles. As in the peers, one pass unwraps one layer of `"${"${x}"}"`."""
    source = _source(data)
    meaning = _meaning(parse_file(source))
    text = format_source(source, variable_types=False)
    try:
        for _pass in range(text.count("${") + 1):
            formatted = SourceFile(source.name, text)
            assert _meaning(parse_file(formatted)) == meaning, "formatting changed the meaning"
            text = format_source(formatted, variable_types=False)
            if text == formatted.text:
                return
    except BermError as failure:
        raise AssertionError("the formatted file does not parse") from failure
    raise AssertionError("formatting does not settle")


def variables(data, folder):
    name = "terraform.tfvars.json" if data.startswith(b"{") else "terraform.tfvars"
    with workspace(folder, {"main.tf": _VARIABLES, name: data}) as opened:
        opened.directory.given_variables()


def module(data, folder):
    """Loads a module that may call `./child`, and validates it, which compiles and evaluates its expressions."""
    name = "main.tf.json" if data.startswith(b"{") else "main.tf"
    with workspace(folder, {name: _without_file_functions(data), "child/main.tf": _VARIABLES}) as opened:
        opened.validate()


def plan(data, folder):
    """With the built-in provider only, and none of the words that lead to a backend or a key service."""
    data = re.sub(rb"backend|encryption|remote_state", b"x", _without_file_functions(data))
    with workspace(folder, {"main.tf": data, "child/main.tf": _VARIABLES}) as opened:
        opened.plan()


def test_file(data, folder):
    with workspace(folder, {"main.tf": _VARIABLES, "a.tftest.hcl": _without_file_functions(data)}) as opened:
        opened.validate()


def workspace(folder, files, **environment):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return Workspace(folder, environment={"HOME": str(folder), **environment})


def _source(data):
    return SourceFile.decode("input", data)


def _without_file_functions(data):
    """Each function that opens a file has this in its name."""
    return data.replace(b"file", b"fyle")


def _read_all(body):
    content = body.content({"resource": 2, "variable": 1, "locals": 0, "a": 0, "b": 1})
    for attribute in content.attributes.values():
        if type(attribute.expression) is ast.JsonString:
            with suppress(BermError):
                template_of(attribute.expression)
    for block in content.blocks:
        _read_all(block.body)


def _check_well_formed(value):
    """It can be sent to a provider and read back."""
    of = type_of(value)
    msgpack_codec.decode(msgpack_codec.encode(bare(value), of), of)


def _meaning(item):
    if type(item) in (ast.Interpolation, ast.Parenthesized):
        return _meaning(item.inner)
    if isinstance(item, ast.Node):
        return type(item), [_meaning(getattr(item, field)) for field in item.__struct_fields__[3:]]
    if isinstance(item, dict | list | tuple):
        return [_meaning(part) for part in (item.values() if isinstance(item, dict) else item)]
    return item
