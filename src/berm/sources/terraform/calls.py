"""`module` blocks."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import Diagnostics, did_you_mean
from berm.hcl import static
from berm.hcl.ast import Block, Expression
from berm.hcl.bodies import just_attributes
from berm.model.declarations import Module, ModuleCall, ProviderReference
from berm.sources.terraform.blocks import ESCAPE, Arguments, Shape, check_name
from berm.sources.terraform.providers import provider_reference, show_reference
from berm.sources.terraform.references import depends_on
from berm.sources.terraform.resources import repetition

_CALL = Shape(
    {"source", "version", "count", "for_each", "depends_on", "providers", "ignore_nested_deprecations"},
    {ESCAPE: 0, "lifecycle": 0, "locals": 0, "provider": 1},
    required=("source",),
    reserved=("locals", "provider"),
    open=True,
)
_LIFECYCLE = Shape(("enabled",))


def read_call(layers: Sequence[Block], problems: Diagnostics) -> ModuleCall | None:
    arguments = Arguments(layers, _CALL, problems)
    check_name(layers[0].labels[0], "module instance name", arguments.span, problems)
    source, providers = arguments.expression("source"), arguments.expression("providers")
    if source is None:
        return None
    return ModuleCall(
        span=arguments.span,
        name=layers[0].labels[0],
        source=source,
        version=arguments.expression("version"),
        arguments={name: each.expression for name, each in just_attributes(arguments.rest, problems).items()},
        repetition=repetition(arguments, arguments.nested("lifecycle", _LIFECYCLE)),
        depends_on=depends_on(arguments),
        providers=passed_providers(providers, problems) if providers else None,
        ignore_nested_deprecations=arguments.flag("ignore_nested_deprecations"),
    )


def check_arguments(call: ModuleCall, called: Module, problems: Diagnostics) -> None:
    for name, expression in call.arguments.items():
        if name not in called.variables:
            detail = f'An argument named "{name}" is not expected here.{did_you_mean(name, called.variables)}'
            problems.error("Unsupported argument", detail, expression.span)
    for name, variable in called.variables.items():
        if variable.default is None and name not in call.arguments:
            detail = f'The argument "{name}" is required: its variable, at {variable.span}, has no default.'
            problems.error("Missing required argument", detail, call.span)


def passed_providers(
    expression: Expression, problems: Diagnostics
) -> tuple[tuple[ProviderReference, ProviderReference], ...]:
    pairs = static.pairs(expression)
    if pairs is None:
        detail = '"providers" takes a map written out in { }, such as { aws = aws.west }.'
        problems.error("Invalid expression", detail, expression.span)
    passed: dict[str, tuple[ProviderReference, ProviderReference]] = {}
    for key, value in pairs or ():
        with problems.collecting():
            inner, outer = provider_reference(key, problems), provider_reference(value, problems)
            name = show_reference(inner)
            if inner.key is not None:
                detail = "The module's own name for the configuration takes no key."
                problems.error("Invalid provider configuration reference", detail, key.span)
            elif name in passed:
                detail = f"A configuration was already passed as {name} at {passed[name][0].span}."
                problems.error("Duplicate provider address", detail, key.span)
            else:
                passed[name] = (inner, outer)
    return tuple(passed.values())
