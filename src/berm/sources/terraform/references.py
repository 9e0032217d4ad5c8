"""References that are read for their shape when a module is loaded, long before anything has a value."""

from __future__ import annotations

from berm.diagnostics import BermError, Diagnostics
from berm.hcl import static
from berm.hcl.ast import Expression, GetAttr, Index, JsonString, Literal
from berm.lang.compiler import compile_expression
from berm.lang.references import Reference
from berm.sources.terraform.blocks import Arguments


def references(expression: Expression) -> list[Reference]:
    """Raises `BermError` if one is malformed."""
    return compile_expression(expression).references


def unquoted(expression: Expression, problems: Diagnostics, what: str = "references") -> Expression:
    """A reference or keyword in native syntax, even if it was written as a string, in JSON or as before version 0.12.

    A string that holds no expression comes back as it is, for the caller to refuse.
    """
    if type(expression) is Literal and type(expression.value) is str and expression.span.text.startswith('"'):
        native = from_json(JsonString(expression.source, expression.start, expression.end, expression.value))
        if type(native) is JsonString:
            return expression
        problems.warn(f"Quoted {what} are deprecated", "Remove the quotes.", expression.span)
        return native
    return from_json(expression)


def from_json(expression: Expression) -> Expression:
    """What a JSON string holds, where the language expects a reference. Anything else comes back as it is."""
    if type(expression) is not JsonString:
        return expression
    from berm.hcl.json_syntax import expression_of

    try:
        return expression_of(expression)
    except BermError:
        return expression


def without_keys(expression: Expression) -> tuple[Expression, list[Expression]]:
    """A reference with its indexes taken out, and their keys."""
    steps, keys = [], []
    while isinstance(expression, GetAttr | Index):
        if isinstance(expression, Index):
            keys.append(expression.key)
        else:
            steps.append(expression)
        expression = expression.target
    for step in reversed(steps):
        expression = GetAttr(step.source, step.start, step.end, expression, step.name)
    return expression, keys


def depends_on(arguments: Arguments) -> tuple[Expression, ...]:
    found = []
    for item in arguments.items("depends_on"):
        reference = unquoted(item, arguments.problems)
        if static.traversal(reference) is None:
            detail = "Each item of depends_on is a plain reference, such as aws_vpc.main or module.network."
            arguments.problems.error("Invalid expression", detail, item.span)
        else:
            found.append(reference)
    return tuple(found)
