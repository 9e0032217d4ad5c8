"""`variable` and `output` blocks."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import BermError, Diagnostics, error
from berm.hcl import static
from berm.hcl.ast import Block, Expression, Literal
from berm.lang.compiler import constant
from berm.lang.constraints import ANY, Constraint, parse_constraint
from berm.model.declarations import Output, Variable
from berm.sources.terraform.blocks import Arguments, Shape, check_name
from berm.sources.terraform.conditions import conditions
from berm.sources.terraform.references import depends_on
from berm.sources.terraform.secrecy import misfit, withheld
from berm.values.core import BadValue, Value, is_null
from berm.values.types import DYNAMIC, STRING, list_of, map_of

_VARIABLE = Shape(
    {"type", "default", "description", "sensitive", "ephemeral", "nullable", "deprecated", "const"}, {"validation": 0}
)
_OUTPUT = Shape(
    {"value", "type", "description", "sensitive", "ephemeral", "deprecated", "depends_on"},
    {"precondition": 0},
    required=("value",),
)
_RESERVED_NAMES = frozenset(
    {"source", "version", "providers", "count", "for_each", "depends_on", "lifecycle", "locals", "provider", "_"}
)
_BARE_COLLECTIONS = {"list": Constraint(list_of(DYNAMIC)), "map": Constraint(map_of(DYNAMIC))}


def read_variable(layers: Sequence[Block], problems: Diagnostics) -> Variable:
    name = layers[0].labels[0]
    arguments = Arguments(layers, _VARIABLE, problems)
    check_name(name, "variable name", arguments.span, problems)
    if name in _RESERVED_NAMES:
        detail = f'"{name}" has a meaning of its own in a module block. Give the variable another name.'
        problems.error("Invalid variable name", detail, arguments.span)
    # "const" admits a variable to module sources, where Berm takes any variable. Only its type needs checking.
    arguments.flag("const")
    constraint = _constraint(arguments)
    sensitive, ephemeral = arguments.flag("sensitive"), arguments.flag("ephemeral")
    nullable = arguments.flag("nullable", True)
    default = None
    if (written := arguments.expression("default")) is not None:
        try:
            default = _default(written, constraint or ANY, nullable, sensitive or ephemeral)
        except BermError as failure:
            problems.extend(map(withheld, failure.diagnostics) if sensitive or ephemeral else failure.diagnostics)
    return Variable(
        span=arguments.span,
        name=name,
        constraint=constraint or ANY,
        has_type=constraint is not None,
        default=default,
        description=arguments.text("description"),
        sensitive=sensitive,
        ephemeral=ephemeral,
        nullable=nullable,
        deprecated=_deprecation(arguments),
        validations=conditions(arguments, "validation", f"var.{name}"),
    )


def read_output(layers: Sequence[Block], problems: Diagnostics) -> Output | None:
    arguments = Arguments(layers, _OUTPUT, problems)
    check_name(layers[0].labels[0], "output name", arguments.span, problems)
    expression = arguments.expression("value")
    if expression is None:
        return None
    return Output(
        span=arguments.span,
        name=layers[0].labels[0],
        expression=expression,
        constraint=_constraint(arguments),
        description=arguments.text("description"),
        sensitive=arguments.flag("sensitive"),
        ephemeral=arguments.flag("ephemeral"),
        deprecated=_deprecation(arguments),
        depends_on=depends_on(arguments),
        preconditions=conditions(arguments, "precondition"),
    )


def _constraint(arguments: Arguments) -> Constraint | None:
    expression = arguments.expression("type")
    if expression is None:
        return None
    if type(expression) is Literal and type(expression.value) is str:
        modern = f"{expression.value}(string)" if expression.value in _BARE_COLLECTIONS else expression.value
        detail = f"Types are written without quotes: type = {modern}"
        arguments.problems.error("Invalid quoted type constraints", detail, expression.span)
        return None
    try:
        return _BARE_COLLECTIONS.get(static.keyword(expression) or "") or parse_constraint(expression)
    except BermError as failure:
        arguments.problems.extend(failure.diagnostics)
        return None


def _default(expression: Expression, constraint: Constraint, nullable: bool, is_secret: bool) -> Value:
    summary = "Invalid default value for variable"
    try:
        value = constraint.apply(constant(expression))
    except BadValue as failure:
        detail = f"The default does not fit the variable's type: {misfit(failure, is_secret)}."
        raise error(summary, detail, expression.span) from None
    if not nullable and is_null(value):
        raise error(summary, "The default cannot be null, because nullable is false.", expression.span)
    return value


def _deprecation(arguments: Arguments) -> str:
    message = arguments.constant("deprecated", STRING)
    if message is not None and not message.strip():
        detail = "The message cannot be empty. Say what to use instead."
        arguments.problems.error("Invalid deprecation message", detail, arguments.attributes["deprecated"].span)
    return message or ""
