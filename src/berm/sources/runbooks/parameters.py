"""Parameters: their declarations, and the way from given values to the text that templates see."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, cast, get_args

from berm.diagnostics import BermError, Diagnostics, SourceFile, Span, error
from berm.lang.constraints import Constraint
from berm.model.declarations import Variable
from berm.model.runbooks import Parameter, ParameterType, Runbook
from berm.sources.runbooks.entries import Entry, plain_data, read_entries
from berm.sources.runbooks.plans import no_such
from berm.values.core import NULL, Value, is_null
from berm.values.json_codec import to_json
from berm.values.marks import bare
from berm.values.types import DYNAMIC

TRUTHS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
TRUTHS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_FIELDS = "name default required trigger type immutable enum pattern sensitive description"
_FOR_DISPLAY = "displayName group advanced hint"
_STRUCTURES = {"array": list, "map": dict}
_NUMBERS = {"integer": r"[-+]?[0-9]+", "number": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"}


def read_parameters(listed: Entry, *, in_package: bool) -> dict[str, Parameter]:
    parameters = {}
    for name, item in listed.named_items("parameter"):
        with listed.problems.collecting():
            fields = item.fields(f"{_FIELDS} {_FOR_DISPLAY}")
            parameter = parameters[name] = Parameter(
                name=name,
                span=item.span,
                type=cast(ParameterType, fields["type"].choice(get_args(ParameterType), "string")),
                description=fields["description"].text(),
                default=fields["default"].value_text(in_package) if fields["default"] else None,
                required=fields["required"].flag(True),
                trigger=fields["trigger"].text(),
                immutable=fields["immutable"].flag(),
                sensitive=fields["sensitive"].flag(),
                choices=tuple(each.value_text(in_package) for each in fields["enum"].items()),
                pattern=_pattern(fields["pattern"]),
            )
            if parameter.default and (fault := _fault(parameter, parameter.default)):
                raise fields["default"].invalid(fault)
    return parameters


def as_variable(parameter: Parameter) -> Variable:
    """It is null unless it was given: whether it is needed, and its default, depend on what is being run."""
    return Variable(
        span=parameter.span,
        name=parameter.name,
        constraint=Constraint(DYNAMIC),
        default=NULL,
        description=parameter.description,
        sensitive=parameter.sensitive,
    )


def as_text(value: Value) -> str:
    value = bare(value)
    return value if type(value) is str else to_json(value).decode()


def given_texts(runbook: Runbook, variables: Mapping[str, Value]) -> dict[str, str]:
    return {name: as_text(each) for name, each in variables.items() if name in runbook.parameters and not is_null(each)}


def read_values(text: str, runbook: Runbook, span: Span) -> dict[str, str]:
    """From a YAML mapping that may hold secrets, so errors point at `span` and quote nothing."""
    try:
        entries = read_entries(SourceFile("values", text), Diagnostics()).mapping() if text.strip() else {}
    except BermError:
        raise error("Invalid parameter file", "It must render to a YAML mapping of names to values.", span) from None
    for name in entries:
        if name not in runbook.parameters:
            raise error("Unknown parameter", no_such("parameter", name, runbook.parameters), span)
    return {name: each.value_text(True) for name, each in entries.items()}


def resolve(runbook: Runbook, given: Mapping[str, str], *, complete: bool = True) -> dict[str, str]:
    """The checked value of each parameter. Without `complete`, a required one that has none is just left out."""
    values, problems = {}, Diagnostics()
    for name, parameter in runbook.parameters.items():
        value = given.get(name, parameter.default)
        if value is None and parameter.required and parameter.type not in _STRUCTURES:
            if complete:
                problems.error("No value for required parameter", missing_detail(parameter), parameter.span)
            continue
        values[name] = value or ""
        is_unset = not value and (name not in given or not parameter.required or value == parameter.default)
        if not is_unset and (fault := _fault(parameter, values[name])):
            shown = "" if parameter.sensitive else f', not "{value}"'
            problems.error("Invalid value for parameter", f'"{name}" must {fault}{shown}.', parameter.span)
    problems.raise_errors()
    return values


def missing_detail(parameter: Parameter) -> str:
    return f'"{parameter.name}" has no default. Pass -var {parameter.name}=VALUE.'


def for_templates(runbook: Runbook, values: Mapping[str, str]) -> dict[str, Any]:
    """Only arrays and maps are parsed."""
    seen: dict[str, Any] = dict(values)
    for name, value in values.items():
        if structure := _STRUCTURES.get(runbook.parameters[name].type):
            seen[name] = (plain_data(value) if value.strip() else None) or structure()
    return seen


def secrets_among(runbook: Runbook, values: Mapping[str, str]) -> list[str]:
    """The texts to hide: each sensitive value, and each string inside one."""
    secret = {name: value for name, value in values.items() if runbook.parameters[name].sensitive}
    pending, found = [*secret.values(), *for_templates(runbook, secret).values()], []
    for each in pending:
        if isinstance(each, list | dict):
            pending += each.values() if isinstance(each, dict) else each
        elif isinstance(each, str) and each:
            found.append(each)
    return found


def _pattern(entry: Entry) -> str:
    try:
        _matches(entry.text(), "")
    except ValueError:
        raise entry.invalid("be a regular expression in Go's syntax") from None
    return entry.text()


def _matches(pattern: str, text: str) -> bool:
    if not pattern:
        return True
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.fullmatch(pattern, text, options) is not None
    except re2.error as cause:
        raise ValueError(pattern) from cause


def _fault(parameter: Parameter, value: str) -> str:
    """What the value must do and does not."""
    kind = parameter.type
    if kind in _NUMBERS and not re.fullmatch(_NUMBERS[kind], value):
        return "be a whole number" if kind == "integer" else "be a number"
    if kind == "boolean" and value not in TRUTHS:
        return "be true or false"
    if kind in _STRUCTURES and value.strip():
        try:
            fits = isinstance(plain_data(value), _STRUCTURES[kind] | None)
        except BermError:
            fits = False
        if not fits:
            return f"be a YAML {'list' if kind == 'array' else 'mapping'}"
    if parameter.choices and value not in parameter.choices:
        return f"be one of {', '.join(parameter.choices)}"
    return "" if _matches(parameter.pattern, value) else f"match {parameter.pattern}"
