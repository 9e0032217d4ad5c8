"""Evaluates expressions in Berm and in a peer, and writes each outcome as one line, so that they can be compared.

A line shows the value with its type, its marks, and all that is known about its unknown parts. The peer's values are
read from its saved plan, because `show -json` leaves most of that out.
"""

import json
import zipfile
from decimal import Decimal

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from msgspec import msgpack

from berm.diagnostics import BermError, SourceFile
from berm.hcl.parser import parse_expression
from berm.lang.compiler import constant, make_host
from berm.values.core import List, Map, Marked, Object, Set, Tuple, type_of
from berm.values.marks import mark_paths
from berm.values.types import DYNAMIC, NUMBER, Null, Unknown, type_from_json

ERROR = "error"

# `local.string` and the others are unknown values of these examples' types. `local.any` has no known type.
UNKNOWN_EXAMPLES = {
    "string": '"a"',
    "number": "1",
    "bool": "true",
    "list": 'tolist(["a"])',
    "set": 'toset(["a"])',
    "map": 'tomap({ a = "a" })',
    "tuple": '["a", 1]',
    "object": '{ a = "a", b = 1 }',
}


def evaluate(text, directory="."):
    """Raises `BermError`."""

    def resolve(key, span):
        example = UNKNOWN_EXAMPLES.get(key.removeprefix("local."))
        return (type_of(evaluate(example)) if example else DYNAMIC).unknown

    return constant(parse_expression(SourceFile("case", text)), host=make_host(str(directory)), resolve=resolve)


def berm_outcome(text, directory="."):
    try:
        return describe(evaluate(text, directory))
    except BermError:
        return ERROR


def describe(value):
    kind = type(value)
    if kind is Marked:
        return f"sensitive({describe(value.value)})"
    if kind is Null:
        return f"null<{value.type}>"
    if kind is Unknown:
        lower = value.lower if value.type is NUMBER else value.lower or None
        facts = ["not null"] * value.not_null + [f"starts {json.dumps(value.prefix)}"] * bool(value.prefix)
        facts += [
            f"{sign} {describe(bound)}" for sign, bound in ((">=", lower), ("<=", value.upper)) if bound is not None
        ]
        return f"unknown<{'; '.join([str(value.type), *facts])}>"
    if isinstance(value, dict | list):
        tag = f"{type_of(value)}" if kind in (List, Set, Map) else ""
        if isinstance(value, list):
            return f"{tag}[{', '.join(map(describe, value))}]"
        return f"{tag}{{{', '.join(f'{json.dumps(key)} = {describe(value[key])}' for key in sorted(value))}}}"
    if kind in (str, bool) or (abs(value) < 2**63 and kind is int):
        return json.dumps(value)
    return f"{float(Decimal(value)):.15g}"


def peer_outcomes(peer, expressions):
    """One plan finds which expressions fail, and a second evaluates the rest."""
    succeeds = _planned(peer, [f"can({text})" for text in expressions])
    values = iter(_planned(peer, [text for text, ok in zip(expressions, succeeds, strict=True) if ok is not False]))
    return [ERROR if ok is False else describe(next(values)) for ok in succeeds]


def _planned(peer, expressions):
    """The loop over a variable hides the expressions from validation, where the unknowns have no type yet."""
    examples = ", ".join(f"{name} = {example}" for name, example in UNKNOWN_EXAMPLES.items())
    names = "".join(f"  {name} = terraform_data.unknowns.output.{name}\n" for name in UNKNOWN_EXAMPLES)
    items = "".join(f"    {text},\n" for text in expressions)
    peer.write(
        f'resource "terraform_data" "unknowns" {{\n  input = {{ {examples} }}\n}}\n'
        f"locals {{\n{names}  any = jsondecode(local.string)\n}}\n"
        f'resource "terraform_data" "values" {{\n  triggers_replace = [for _ in var.once : [\n{items}  ]][0]\n}}\n'
        'variable "once" {\n  default = [1]\n}\n'
    )
    peer.plan("-out=saved.plan", "-json")
    with zipfile.ZipFile(peer.directory / "saved.plan") as archive:
        (resource,) = (
            each for each in _fields(archive.read("tfplan"), 3) if b"terraform_data.values" in _fields(each, 13)
        )
    (change,) = _fields(resource, 9)
    after = _dynamic_value(_fields(change, 2)[-1])["triggers_replace"]
    paths = [tuple(map(_step, _fields(path, 1)))[1:] for path in _fields(change, 4)]
    return mark_paths(_decoded(after, DYNAMIC), paths)


def _fields(message, number):
    return [field.data for field in UnknownFieldSet(Empty.FromString(message)) if field.field_number == number]


def _dynamic_value(message):
    return msgpack.decode(_fields(message, 1)[0])


def _step(message):
    names = _fields(message, 1)
    return names[0].decode() if names else _dynamic_value(_fields(message, 2)[0])


def _decoded(packed, of):
    if packed is None:
        return of.null
    if isinstance(packed, msgpack.Ext):
        facts = msgpack.decode(packed.data) if packed.code else {}
        lower, upper = (_decoded(facts[n][0], NUMBER) if n in facts else facts.get(n + 2) for n in (3, 4))
        return Unknown(of, facts.get(1) is False, facts.get(2, ""), lower, None if upper == 2**63 - 1 else upper)
    if of is DYNAMIC:
        return _decoded(packed[1], type_from_json(json.loads(packed[0])))
    if of.kind == "object":
        return Object({name: _decoded(packed[name], part) for name, part in of.attributes.items()})
    if of.kind == "tuple":
        return Tuple(map(_decoded, packed, of.elements))
    if of.kind == "map":
        return Map({key: _decoded(item, of.element) for key, item in packed.items()}, of.element)
    if of.kind in ("list", "set"):
        return (List if of.kind == "list" else Set)([_decoded(item, of.element) for item in packed], of.element)
    return Decimal(packed) if of is NUMBER and type(packed) is not int else packed
