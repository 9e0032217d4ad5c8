"""The built-in provider's functions, which turn values into HCL text and back. All raise `BadValue`."""

from __future__ import annotations

from berm.diagnostics import BermError, SourceFile
from berm.hcl.parser import parse_file
from berm.hcl.quoting import is_identifier, quote
from berm.lang.compiler import constant
from berm.lang.functions.signature import ArgumentError
from berm.values.convert import convert
from berm.values.core import Object, Value, is_wholly_known
from berm.values.types import STRING, Null


def encode_expr(value: Value) -> Value:
    return _expression(value, "") if is_wholly_known(value) else STRING.unknown


def encode_tfvars(variables: Value) -> Value:
    if not is_wholly_known(variables):
        return STRING.unknown
    if not isinstance(variables, dict):
        raise ArgumentError(0, "an object whose attribute names are variable names is required")
    for name in variables:
        if not is_identifier(name):
            raise ArgumentError(0, f'"{name}" is not a valid variable name')
    return _assignments(variables, "")


def decode_tfvars(text: Value) -> Value:
    if type(text) is not str:
        raise ArgumentError(0, "a string is required")
    try:
        body = parse_file(SourceFile("<decode_tfvars argument>", text)).content({})
        if body.blocks:
            raise ArgumentError(0, "variable definitions cannot have blocks")
        return Object({name: constant(attribute.expression) for name, attribute in body.attributes.items()})
    except BermError as failure:
        raise ArgumentError(0, f"invalid variable definitions: {failure}") from None


def _expression(value: Value, indent: str) -> str:
    if isinstance(value, dict):
        return f"{{\n{_assignments(value, indent + '  ')}{indent}}}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join([_expression(item, indent) for item in value])}]"
    if type(value) is Null:
        return "null"
    return quote(value) if type(value) is str else convert(value, STRING)


def _assignments(mapping: Value, indent: str) -> str:
    """Equals signs line up within each run of one-line values."""
    runs: list[list[tuple[str, str]]] = [[]]
    for key in sorted(mapping):
        entry = key if is_identifier(key) else quote(key), _expression(mapping[key], indent)
        if "\n" in entry[1]:
            runs += [[entry], []]
        else:
            runs[-1].append(entry)
    lines = []
    for run in filter(None, runs):
        width = max(len(name) for name, _ in run)
        lines += [f"{indent}{name:{width}} = {text}\n" for name, text in run]
    return "".join(lines)
