"""A CloudFormation or SAM template as a module: one stack, a variable for each parameter, and its outputs."""

from __future__ import annotations

import re
from functools import partial

from berm.aws.documents import section
from berm.aws.parameters import no_echo, outputs_using
from berm.diagnostics import error
from berm.model.declarations import Module
from berm.sources.cloudformation import parameters, stack_module
from berm.sources.cloudformation.packaging import unbuilt
from berm.sources.cloudformation.rendering import Renderer
from berm.sources.cloudformation.samconfig import read_samconfig
from berm.sources.cloudformation.stack_module import TEXTS
from berm.sources.cloudformation.template import Template
from berm.sources.stacks import default_name, output_value
from berm.sources.table import Site
from berm.values.core import Map, Value
from berm.values.types import BOOL, STRING


def template_module(site: Site, name: str) -> Module:
    template, sam = Template(site, name), read_samconfig(site)
    document = template.document
    builder = stack_module.new_builder(site, document.span("Resources"))
    builder.module.warnings += [problem for each in template.walk() for problem in unbuilt(each, site.host.root)]
    variables = parameters.declare(builder, document, sam.get("parameter_overrides", {}))
    values = stack_module.parameter_values(builder, document, variables)
    chosen = site.host.selections.get("stack") if site.is_root else None
    # A parameter's name has no underscore, so these cannot clash with one.
    settings = {
        argument: builder.variable(f"stack_{argument}", of, of.null if default is None else default)
        for argument, (of, default) in {
            "name": (STRING, chosen or sam.get("stack_name") or default_name(site)),
            "region": (STRING, sam.get("region")),
            "profile": (STRING, sam.get("profile")),
            "tags": (TEXTS, Map(sam["tags"], STRING) if "tags" in sam else None),
            "role_arn": (STRING, sam.get("role_arn")),
            "termination_protection": (BOOL, None),
            "artifact_bucket": (STRING, sam.get("s3_bucket")),
            "imports": (TEXTS, None),
            "import_existing": (BOOL, None),
        }.items()
    }
    renderer = Renderer(template, site.host)
    builder.module.lint = renderer.findings
    rendered = builder.computed(renderer.render, values, settings["region"], settings["artifact_bucket"])
    arguments = {
        **settings,
        **stack_module.parameter_arguments(builder, values),
        "name": builder.computed(_checked_name, settings["name"]),
        "template": builder.attribute(rendered, "template"),
        "artifacts": builder.attribute(rendered, "artifacts"),
    }
    stack = builder.resource(stack_module.TYPE, "this", arguments, part_origin=template.origin)
    secret = outputs_using(template.data, no_echo(template.data))
    for output, declaration in section(template.data, "Outputs").items():
        if "::" in output:  # A loop, whose outputs have no names yet.
            builder.output("stack_outputs", builder.attribute(stack, "outputs"))
            continue
        builder.output(
            output,
            builder.computed(partial(output_value, output), stack),
            document.span("Outputs", output),
            description=str(section(declaration).get("Description", "")),
            sensitive=output in secret,
            infers_sensitive=True,
        )
    if not site.is_root:
        builder.output("stack_id", builder.attribute(stack, "id"))
    return builder.finish()


def _checked_name(name: Value) -> Value:
    if type(name) is str and not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,127}", name):
        detail = f'"{name}" must start with a letter, and have at most 128 letters, digits and hyphens.'
        raise error("Invalid stack name", detail)
    return name
