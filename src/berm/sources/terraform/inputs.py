"""The values of the root module's variables, from the environment, variable files and the command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from berm.diagnostics import BermError, Diagnostic, Diagnostics, SourceFile, Span, did_you_mean, error
from berm.hcl.ast import Attribute, Expression
from berm.hcl.bodies import just_attributes
from berm.hcl.literals import normalized
from berm.hcl.parser import parse_expression
from berm.lang.compiler import constant
from berm.model.declarations import Module, Variable
from berm.sources.terraform.files import Files, parse
from berm.sources.terraform.secrecy import misfit, withheld
from berm.values.core import BadValue, Tuple, Value
from berm.values.types import PRIMITIVE_KINDS

_ENVIRONMENT_PREFIX = "TF_VAR_"
_DEFAULT_FILES = ("terraform.tfvars", "terraform.tfvars.json")
_AUTOMATIC_SUFFIXES = (".auto.tfvars", ".auto.tfvars.json")
_MAX_UNDECLARED_WARNINGS = 2


class _Text(Struct, frozen=True):
    text: str
    origin: str
    """As a message names it: `TF_VAR_region` or `-var region`."""


class _Written(Struct, frozen=True):
    expression: Expression
    beside_secret: bool
    """Whether the file also sets a secret, which quoting any of its lines might show."""


class _Read(Struct, frozen=True):
    value: Value
    origin: str


def collect_variables(
    module: Module,
    *,
    root: Path,
    environment: Mapping[str, str],
    arguments: Sequence[tuple[Literal["var", "var-file"], str]],
    problems: Diagnostics,
) -> dict[str, Value]:
    """The values that were given, unconverted. Later sources win, and only the winner has to be valid.

    A variable whose value is invalid is left out, and the reason goes to `problems`.
    """
    collector = _Collector(module, Files(root), problems)
    for name in module.variables:
        if (text := environment.get(_ENVIRONMENT_PREFIX + name)) is not None:
            collector.given[name] = _Text(text, _ENVIRONMENT_PREFIX + name)
    with problems.collecting():
        for name in automatic_files(collector.files.names(".")):
            collector.add_file(name)
    values: dict[str, Value] = {}
    for kind, argument in arguments:
        if gathering := _gathering_variable(module, kind, argument):
            values[gathering] = Tuple([*values.get(gathering, ()), argument])
        elif kind == "var":
            collector.add_option(argument)
        else:
            collector.add_file(argument, may_be_pipe=True)
    collector.warn_of_undeclared()
    for name, given in collector.given.items():
        with problems.collecting():
            values[name] = _value(module.variables[name], given)
    return values


def _gathering_variable(module: Module, kind: str, argument: str) -> str:
    if kind != "var":
        return module.yaml_files if argument.endswith((".yaml", ".yml")) else ""
    name, equals, _ = argument.partition("=")
    return module.nested_options if equals and ("." in name or "[" in name) else ""


def automatic_files(present: Sequence[str]) -> list[str]:
    """Those of a directory's sorted files that set variables without being named, weakest first."""
    usual = [name for name in present if name.rpartition("/")[2] in _DEFAULT_FILES]
    return usual + [name for name in present if name.endswith(_AUTOMATIC_SUFFIXES)]


def parse_variable(variable: Variable, text: str) -> Value:
    """The value that an answer at the prompt stands for. Raises `BermError`."""
    return _value(variable, _Text(text, "the prompt"))


class _Collector:
    def __init__(self, module: Module, files: Files, problems: Diagnostics) -> None:
        self.files = files
        self.given: dict[str, _Text | _Written | _Read] = {}
        self._variable_file = module.variable_file
        self._variables = module.variables
        self._secrets = {name for name, variable in module.variables.items() if _is_secret(variable)}
        self._problems = problems
        self._undeclared: dict[str, Attribute] = {}

    def add_option(self, argument: str) -> None:
        name, equals, text = argument.partition("=")
        if not equals:
            self._problems.error("Invalid -var option", 'A -var option has no "=". Write -var NAME=VALUE.')
        elif name not in self._variables:
            hint = did_you_mean(name, self._variables) or " Declare it, or remove the option."
            detail = f'-var sets "{name}", but the root module has no such variable.{hint}'
            self._problems.error("Value for undeclared variable", detail)
        else:
            self.given[name] = _Text(text, f"-var {name}")

    def add_file(self, name: str, may_be_pipe: bool = False) -> None:
        problems = Diagnostics()
        attributes: Mapping[str, Attribute] = {}
        with problems.collecting():
            source = self.files.read(name, may_be_pipe=may_be_pipe)
            if self._variable_file and (values := self._variable_file(source)) is not None:
                self._add_values(name, values)
                return
            attributes = just_attributes(parse(source), problems)
        # In a file that cannot be read there is no telling which lines hold secrets.
        self._problems.extend(map(_unquoting, problems) if self._secrets else problems)
        beside_secret = not self._secrets.isdisjoint(attributes)
        for key, attribute in attributes.items():
            if key in self._variables:
                self.given[key] = _Written(attribute.expression, beside_secret)
            else:
                self._undeclared[key] = attribute

    def _add_values(self, file: str, values: Mapping[str, Value]) -> None:
        for name, value in values.items():
            if name in self._variables:
                self.given[name] = _Read(value, file)
            else:
                detail = f'{file} sets "{name}", but there is no such parameter.{did_you_mean(name, self._variables)}'
                self._problems.error("Value for undeclared variable", detail)

    def warn_of_undeclared(self) -> None:
        """These name the place but quote no line: a misspelled variable may well be a secret."""
        names = list(self._undeclared)
        for name in names[:_MAX_UNDECLARED_WARNINGS]:
            hint = did_you_mean(name, self._variables)
            detail = f'{self._undeclared[name].span} sets "{name}", but the root module has no such variable.{hint}'
            self._problems.warn("Value for undeclared variable", detail)
        if rest := names[_MAX_UNDECLARED_WARNINGS:]:
            self._problems.warn("Values for undeclared variables", f"Also set but not declared: {', '.join(rest)}.")


def _value(variable: Variable, given: _Text | _Written | _Read) -> Value:
    is_secret = _is_secret(variable)
    hides_line = is_secret or (isinstance(given, _Written) and given.beside_secret)
    try:
        if isinstance(given, _Written):
            value = constant(given.expression)
        else:
            value = given.value if isinstance(given, _Read) else _from_text(variable, given)
    except BermError as failure:
        hide = _unquoting if is_secret else withheld
        raise BermError(*(map(hide, failure.diagnostics) if hides_line else failure.diagnostics)) from None
    try:
        variable.constraint.apply(value)
    except BadValue as failure:
        span: Span = given.expression.span if isinstance(given, _Written) else variable.span
        origin = "" if isinstance(given, _Written) else f" from {given.origin}"
        detail = f"The value{origin} does not fit var.{variable.name}, declared at {variable.span}: "
        problem = Diagnostic("Invalid value for input variable", f"{detail}{misfit(failure, is_secret)}.", span)
        raise BermError(withheld(problem) if hides_line else problem) from None
    return value


def _from_text(variable: Variable, given: _Text) -> Value:
    """Text is a string, unless the variable's type is one that only an expression can give."""
    try:
        given.text.encode()
    except UnicodeEncodeError:
        raise error("Invalid character encoding", f"The value from {given.origin} is not valid UTF-8.") from None
    if not variable.has_type or variable.constraint.type.kind in PRIMITIVE_KINDS:
        return normalized(given.text)
    return constant(parse_expression(SourceFile(f"<value for var.{variable.name} from {given.origin}>", given.text)))


def _is_secret(variable: Variable) -> bool:
    return variable.sensitive or variable.ephemeral


def _unquoting(problem: Diagnostic) -> Diagnostic:
    """The details of a syntax or evaluation error can quote the text at fault."""
    if problem.span is None:
        return problem
    column = problem.span.source.position(problem.span.start)[1]
    detail = f"Check column {column}. A value here is a constant, and a string in it needs double quotes."
    return withheld(structs.replace(problem, detail=detail))
