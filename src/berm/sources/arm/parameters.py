"""A template's parameters as variables: declared, read from Azure's files, and checked against their constraints."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from berm.diagnostics import BermError, Diagnostic, SourceFile, error
from berm.hcl.ast import Expression
from berm.sources.arm.bicep import compile_parameters
from berm.sources.arm.documents import field, items_of, mapping, read_json
from berm.sources.arm.places import Places
from berm.sources.building import Builder
from berm.sources.table import Site
from berm.values.convert import convert
from berm.values.core import NULL, SENSITIVE, BadValue, Object, Value, is_wholly_known, traits
from berm.values.json_codec import inferred, parse_json, to_json
from berm.values.marks import bare, mark
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, Null

ARGUMENTS = ("parameters", "secret_parameters", "vault_references")
_PRIMITIVES = {"string": STRING, "int": NUMBER, "bool": BOOL}
_SHAPES = {"string": str, "int": int, "bool": bool, "object": dict, "array": list}


def resolved(template: Any, declaration: Any) -> dict[str, Any]:
    """With what its user-defined type says."""
    found = dict(declaration) if isinstance(declaration, dict) else {}
    seen = set()
    while isinstance(reference := found.pop("$ref", None), str) and reference not in seen:
        seen.add(reference)
        target = template
        for step in reference.split("/")[1:]:
            target = mapping(target, step)
        found = target | found
    return found


def is_secure(template: Any, declaration: Any) -> bool:
    """Whether a type is secure, or has a secure part."""
    parts, seen = [declaration], set()
    for node in parts:
        if isinstance(node, dict) and isinstance(reference := node.get("$ref"), str) and reference not in seen:
            seen.add(reference)
            node = resolved(template, node)
        if str(field(node, "type")).lower().startswith("secure"):
            return True
        parts += items_of(node)
    return False


def _kind(declaration: Any) -> str:
    return str(field(declaration, "type")).lower().removeprefix("secure")


class Parameters:
    def __init__(self, site: Site, template: Any, places: Places) -> None:
        self._site = site
        self._template = template
        self._places = places
        self._declared = {name: resolved(template, each) for name, each in mapping(template, "parameters").items()}

    def declare(self, builder: Builder) -> list[Expression]:
        """A default may be an expression, so it is left to Azure: the variable's own is null."""
        variables = []
        for name, declaration in self._declared.items():
            span, kind = self._places.of("parameters", name), _kind(declaration)
            if kind not in _SHAPES:
                raise error("Invalid template", f"The type of {name} must be one of {', '.join(_SHAPES)}.", span)
            is_optional = field(declaration, "defaultValue", ...) is not ... or field(declaration, "nullable")
            variable = builder.variable(
                name,
                None if kind in _PRIMITIVES else DYNAMIC,
                NULL if is_optional else None,
                span,
                description=str(field(mapping(declaration, "metadata"), "description", "")),
                sensitive=is_secure(self._template, declaration),
            )
            variables.append(variable)
        return variables

    def arguments(self, *values: Value) -> Value:
        """The stack's `ARGUMENTS`, from the variables' values."""
        groups: dict[str, dict[str, Value]] = {name: {} for name in ARGUMENTS}
        problems = []
        for (name, declaration), given in zip(self._declared.items(), values, strict=True):
            value = bare(given)
            if type(value) is Null:
                continue
            if isinstance(value, dict) and len(value) == 1 and field(mapping(value, "reference"), "keyVault"):
                groups["vault_references"][name] = field(value, "reference")
                continue
            try:
                value = convert(value, _PRIMITIVES.get(_kind(declaration), DYNAMIC))
                faults = list(_faults(json.loads(to_json(value)), declaration)) if is_wholly_known(value) else []
            except BadValue:
                faults = [f"be of type {_kind(declaration)}"]
            span = self._places.of("parameters", name)
            problems += [Diagnostic("Invalid parameter value", f"{name} must {each}.", span) for each in faults]
            groups["secret_parameters" if traits(given) & SENSITIVE else "parameters"][name] = value
        if problems:
            raise BermError(*problems)
        texts = {name: field(each, "defaultValue") for name, each in self._declared.items()} | groups["parameters"]
        self._places.values = {name: each for name, each in texts.items() if type(each) is str and each[:1] != "["}
        marks = {"secret_parameters": SENSITIVE}
        return Object({name: mark(Object(each), marks.get(name, 0)) if each else NULL for name, each in groups.items()})

    def read_file(self, source: SourceFile) -> dict[str, Value] | None:
        """None for Terraform's own forms."""
        if source.name.endswith(".bicepparam"):
            source = compile_parameters(self._site, source.name)
        elif not source.name.lower().endswith((".json", ".jsonc")) or source.name.endswith(".tfvars.json"):
            return None
        data = read_json(source, may_hold_secrets=True)
        entries = field(data, "parameters", data)
        if not isinstance(entries, dict):
            raise error("Invalid parameter file", f'{source.name} must hold an object under "parameters".')
        spellings = {name.lower(): name for name in self._declared}
        return {spellings.get(name.lower()) or str(name): _entry(source, name, each) for name, each in entries.items()}


def _entry(source: SourceFile, name: str, entry: Any) -> Value:
    plain = {"reference": reference} if (reference := field(entry, "reference")) else field(entry, "value", ...)
    if plain is ...:
        raise error("Invalid parameter file", f'In {source.name}, {name} needs a "value" or a "reference".')
    return inferred(parse_json(json.dumps(plain)))


def _faults(plain: Any, declaration: Mapping[str, Any]) -> Iterator[str]:
    if type(plain) is not _SHAPES[_kind(declaration)]:
        yield f"be of type {_kind(declaration)}"
        return
    if isinstance(allowed := field(declaration, "allowedValues"), list):
        choices = [json.dumps(each, sort_keys=True).lower() for each in allowed]
        whole, *items = (json.dumps(each).lower() for each in (plain, *(plain if type(plain) is list else ())))
        if whole not in choices and (type(plain) is not list or not set(items) <= set(choices)):
            yield f"be one of {', '.join(map(json.dumps, allowed))}"
    key, wording = ("Value", "be") if type(plain) is int else ("Length", "have a length of")
    measure: Any = len(plain) if isinstance(plain, str | list | dict) else plain
    if type(least := field(declaration, f"min{key}")) is int and measure < least:
        yield f"{wording} at least {least}"
    if type(most := field(declaration, f"max{key}")) is int and measure > most:
        yield f"{wording} at most {most}"
