"""A Bicep file or an ARM template as a module: one stack, a variable for each parameter, and its outputs."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from berm.diagnostics import Diagnostics, error
from berm.model.addresses import Address
from berm.model.declarations import Module
from berm.sources.arm.bicep import compile_template
from berm.sources.arm.documents import declared_resources, field, inline_template, mapping, read_json
from berm.sources.arm.parameters import ARGUMENTS, Parameters, is_secure
from berm.sources.arm.places import Places
from berm.sources.building import Builder
from berm.sources.stacks import default_name, output_value
from berm.sources.table import Site
from berm.values.core import NULL, List, Value
from berm.values.types import DYNAMIC, STRING

_SETTINGS = ("name", "subscription_id", "resource_group", "location")


def template_module(site: Site, name: str) -> Module:
    source = site.read(name)
    compiled, warnings = compile_template(site, name) if name.endswith(".bicep") else (source, [])
    template = read_json(compiled)
    places = Places(site, name, template)
    _check_outline(template, places)
    builder = Builder(site, places.of("resources"), "arm", _show)
    builder.module.warnings += warnings
    parameters = Parameters(site, template, places)
    builder.module.variable_file = parameters.read_file
    given = builder.computed(parameters.arguments, *parameters.declare(builder))
    defaults = {"name": (site.is_root and site.host.selections.get("stack")) or default_name(site)}
    settings = {each: builder.variable(f"stack_{each}", STRING, defaults.get(each, NULL)) for each in _SETTINGS}
    secret = _secret_outputs(template)
    arguments = {
        **settings,
        **{each: builder.attribute(given, each) for each in ARGUMENTS},
        "name": builder.computed(_checked_name, settings["name"]),
        "template": builder.constant(json.dumps(template, indent=2)),
        "secret_output_names": builder.constant(List(secret, STRING) if secret else NULL),
    }
    stack = builder.resource("arm_stack", "this", arguments, part_origin=places.origin)
    if not site.is_root:
        builder.output("stack_id", builder.attribute(stack, "id"))
    for output, declaration in mapping(template, "outputs").items():
        builder.output(
            output,
            builder.computed(partial(output_value, output, of=DYNAMIC), stack),
            places.of("outputs", output),
            description=str(field(mapping(declaration, "metadata"), "description", "")),
            sensitive=output in secret,
        )
    return builder.finish()


def _show(stacks: Sequence[tuple[Address, Value]]) -> str:
    return "".join(f"{config['template']}\n" for _, config in stacks)


def _check_outline(template: Any, places: Places) -> None:
    problems = Diagnostics()
    if not isinstance(field(template, "resources"), list | dict):
        problems.error("Invalid template", 'A template needs "resources".', places.of("resources"))
    for key, resource in declared_resources(template):
        if not isinstance(field(resource, "type"), str):
            problems.error("Invalid template", f'The resource {key} needs a "type".', places.of("resources"))
    for section in ("parameters", "outputs"):
        if not isinstance(field(template, section, {}), dict):
            problems.error("Invalid template", f'"{section}" must be an object.', places.of(section))
    for name in mapping(template, "parameters").keys() & {f"stack_{each}" for each in _SETTINGS}:
        detail = f"Berm uses {name} for the stack itself. Rename the parameter."
        problems.error("Reserved parameter name", detail, places.of("parameters", name))
    problems.raise_errors()


def _secret_outputs(template: Any) -> list[str]:
    """Those that are secure, or use a secure parameter, a `list...` function or a module's secret output."""
    declared = mapping(template, "parameters").items()
    signs = [r"\blist\w*\(", *(re.escape(f"parameters('{name}')") for name, p in declared if is_secure(template, p))]
    for _, resource in declared_resources(template):
        signs += [rf"\.outputs\.{re.escape(name)}\b" for name in _secret_outputs(inline_template(resource))]

    def is_secret(node: Any) -> bool:
        return bool(re.search("|".join(signs), json.dumps(node), re.IGNORECASE))

    variables = dict(mapping(template, "variables"))
    while found := [name for name, value in variables.items() if is_secret(value)]:
        signs += [re.escape(f"variables('{name}')") for name in found]
        variables = {name: value for name, value in variables.items() if name not in found}
    return [name for name, each in mapping(template, "outputs").items() if is_secret(each) or is_secure(template, each)]


def _checked_name(name: Value) -> Value:
    if type(name) is str and not re.fullmatch(r"[-\w.()]{1,90}", name):
        raise error("Invalid stack name", f'"{name}" must have 1 to 90 letters, digits or characters among -_.()')
    return name
