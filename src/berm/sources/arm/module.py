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
from berm.sources.arm.documents import declared_resources, field, mapping, read_json
from berm.sources.arm.parameters import ARGUMENTS, Parameters
from berm.sources.arm.places import Places
from berm.sources.arm.secrecy import secret_outputs
from berm.sources.building import Builder
from berm.sources.stacks import default_name, output_value
from berm.sources.table import Site
from berm.values.core import NULL, List, Value
from berm.values.types import DYNAMIC, STRING

_SETTINGS = ("name", "subscription_id", "resource_group", "management_group", "location")


def template_module(site: Site, name: str) -> Module:
    source = site.read(name)
    compiled, warnings = compile_template(site, name) if name.endswith(".bicep") else (source, [])
    template = read_json(compiled)
    places = Places(site, name, template)
    _check_outline(template, places)
    builder = Builder(site, places.of("resources"), "arm", _show)
    builder.module.lint = lambda: warnings
    parameters = Parameters(site, template, places)
    builder.module.variable_file = parameters.read_file
    given = builder.computed(parameters.arguments, *parameters.declare(builder))
    defaults = {"name": (site.is_root and site.host.selections.get("stack")) or default_name(site)}
    settings = {each: builder.variable(f"stack_{each}", STRING, defaults.get(each, NULL)) for each in _SETTINGS}
    secret = secret_outputs(template)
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
            infers_sensitive=True,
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


def _checked_name(name: Value) -> Value:
    if type(name) is str and not re.fullmatch(r"[-\w.()]{1,90}", name):
        raise error("Invalid stack name", f'"{name}" must have 1 to 90 letters, digits or characters among -_.()')
    return name
