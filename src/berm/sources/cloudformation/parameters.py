"""A template's parameters as variables: declared, read from the usual files, and checked against their constraints."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from berm.aws.documents import Document, section
from berm.aws.parameters import as_text, defaults, is_list, is_looked_up, no_echo
from berm.diagnostics import BermError, Diagnostic, SourceFile, error
from berm.hcl.ast import Expression
from berm.sources.building import Builder
from berm.values.convert import convert
from berm.values.core import SENSITIVE, BadValue, Map, Value, is_wholly_known, traits
from berm.values.marks import bare, mark
from berm.values.types import STRING, Null, list_of


def declare(
    builder: Builder, document: Document, given: Mapping[str, str], names: Mapping[str, str] | None = None
) -> dict[str, Expression]:
    """`given` are defaults that win over the template's. `names` chooses the parameters, and names their variables."""
    usual, secret = defaults(document.data) | dict(given), no_echo(document.data)
    return {
        name: builder.variable(
            names[name] if names else name,
            None,
            usual.get(name),
            document.span("Parameters", name),
            description=str(section(declaration).get("Description", "")),
            sensitive=name in secret,
        )
        for name, declaration in section(document.data, "Parameters").items()
        if names is None or name in names
    }


def checked(document: Document, values: Mapping[str, Value]) -> dict[str, Value]:
    """Each as text, or unknown, with its marks. A list is joined with commas, and null stands for the default."""
    texts, problems, usual = {}, [], defaults(document.data)
    for name, value in values.items():
        span, plain = document.span("Parameters", name), bare(value)
        try:
            text = _text(usual.get(name, plain) if type(plain) is Null else plain)
        except BadValue:
            problems.append(Diagnostic("Invalid parameter value", f"{name} needs a text, a number or a list.", span))
            continue
        declaration = section(document.data, "Parameters", name)
        for fault in _faults(text, declaration) if type(text) is str and not is_looked_up(declaration) else ():
            detail = f"{name} must {fault}. {declaration.get('ConstraintDescription', '')}".strip()
            problems.append(Diagnostic("Invalid parameter value", detail, span))
        texts[name] = mark(text, traits(value) & SENSITIVE)
    if problems:
        raise BermError(*problems)
    return texts


def _text(value: Value) -> Value:
    if not is_wholly_known(value):
        return STRING.unknown
    items = convert(value, list_of(STRING)) if isinstance(value, list) else [convert(value, STRING)]
    if not all(type(item) is str for item in items):
        raise BadValue("it is null")
    return ",".join(items)


def _faults(text: str, declaration: Mapping[str, Any]) -> Iterator[str]:
    items = [each.strip() for each in text.split(",")] if is_list(declaration) else [text]
    is_number = "Number" in str(declaration.get("Type"))
    numbers = [_number(each) for each in items] if is_number else []
    if None in numbers:
        yield "be a number"
        return
    allowed = declaration.get("AllowedValues")
    if isinstance(allowed, list):
        fits = set(numbers) <= set(map(_number, allowed)) if is_number else set(items) <= set(map(as_text, allowed))
        if not fits:
            yield f"be one of {', '.join(map(as_text, allowed))}"
    if (pattern := declaration.get("AllowedPattern")) and not all(_matches(str(pattern), each) for each in items):
        yield f"match {pattern}"
    sizes = [] if is_number or is_list(declaration) else [len(text)]
    for key, measures, unit in (("Value", numbers, ""), ("Length", sizes, " characters long")):
        least, most = _number(declaration.get(f"Min{key}")), _number(declaration.get(f"Max{key}"))
        if least is not None and any(each is not None and each < least for each in measures):
            yield f"be at least {least:g}{unit}"
        if most is not None and any(each is not None and each > most for each in measures):
            yield f"be at most {most:g}{unit}"


def _number(value: Any) -> float | None:
    """Python alone would also take "nan" and "1_0"."""
    return (
        float(value) if re.fullmatch(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*", str(value)) else None
    )


def _matches(pattern: str, text: str) -> bool:
    """A pattern that only Java understands is left to the service."""
    import regex

    try:
        return bool(regex.fullmatch(pattern, text, timeout=1))
    except (regex.error, TimeoutError):
        return True


def read_values(source: SourceFile) -> Any:
    """An error does not quote its line, which may hold a secret."""
    try:
        return Document(source, as_written=True).data
    except BermError as cause:
        first = cause.diagnostics[0]
        raise error("Invalid parameter file", f"{first.span or source.name}: {first.detail}") from None


def read_file(source: SourceFile) -> dict[str, Value] | None:
    """The AWS CLI's lists, CodePipeline's and Git sync's files, or a YAML mapping. None for Terraform's own forms."""
    name = source.name.lower()
    if not name.endswith((".json", ".yaml", ".yml")) or name.endswith(".tfvars.json"):
        return None
    data = read_values(source)
    if isinstance(data, list):
        return dict(_entry(source, each) for each in data)
    if not isinstance(data, dict):
        raise error("Invalid parameter file", f"{source.name} must hold a list or a mapping of parameters.")
    lowered = {key.lower(): item for key, item in data.items() if isinstance(item, dict)}
    if "parameters" not in lowered and "tags" not in lowered:
        return None if name.endswith(".json") else dict(_texts(source, data))
    if "stackpolicy" in lowered:
        raise error("Stack policies are not supported", f"Remove StackPolicy from {source.name}, and use the AWS CLI.")
    values: dict[str, Value] = dict(_texts(source, section(lowered, "parameters")))
    if tags := section(lowered, "tags"):
        values["stack_tags"] = Map(_texts(source, tags), STRING)
    return values


def _texts(source: SourceFile, given: Mapping[str, Any]) -> dict[str, str]:
    for name, value in given.items():
        if any(isinstance(each, dict) for each in (value if isinstance(value, list) else [value])):
            raise error("Invalid parameter file", f"In {source.name}, {name} must be a text, a number or a list.")
    return {name: as_text(value) for name, value in given.items()}


def _entry(source: SourceFile, entry: Any) -> tuple[str, str]:
    match entry:
        case {"ParameterKey": str(name), "ParameterValue": value}:
            return name, _texts(source, {name: value})[name]
        case str() if found := re.fullmatch(r"(?s)(\w+)=(.*)", entry):
            return found[1], found[2]
    detail = f'Each entry of {source.name} needs a ParameterKey and a ParameterValue, or the form "NAME=VALUE".'
    raise error("Invalid parameter file", detail)
