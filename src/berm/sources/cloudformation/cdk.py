"""A CDK app, or its cloud assembly, as a module: a resource for each stack, and an output that holds its outputs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial

from berm.aws.documents import section
from berm.aws.parameters import BOOTSTRAP_VERSION, no_echo, outputs_using
from berm.diagnostics import Diagnostics, Span, error
from berm.model.declarations import Module
from berm.sources.building import Builder
from berm.sources.cloudformation import parameters, stack_module
from berm.sources.cloudformation.assembly import AssembledStack, read_stacks
from berm.sources.cloudformation.cdk_app import synthesize
from berm.sources.cloudformation.template import as_json
from berm.sources.stacks import output_value
from berm.sources.table import Site
from berm.values.core import List, Map, Object, Value
from berm.values.types import STRING


def load(site: Site) -> Module | None:
    if settings := site.matching("cdk.json"):
        directory = synthesize(site, settings[0])
    elif '"aws:cloudformation:stack"' in (text := site.files.read(site.matching("manifest.json")[0]).text) or (
        '"cdk:cloud-assembly"' in text
    ):
        directory = site.directory
    else:
        return None
    if site.is_root and "stack" in site.host.selections:
        detail = "A CDK app names its own stacks. To deploy one, use -target=cloudformation_stack.NAME."
        raise error("-stack does not apply", detail)
    stacks = {stack.id: stack for stack in read_stacks(site, directory)}
    problems = Diagnostics(problem for stack in stacks.values() for problem in stack.annotations())
    problems.raise_errors()
    for stack in stacks.values():
        if _is_empty(stack):
            problems.warn("Empty stack", f"{stack.id} has no resources, so it is not deployed.", stack.span())
    builder = stack_module.new_builder(site, Span(next(iter(site.was_read.values())), 0, 1))
    builder.module.warnings += problems
    uses = Counter(name for stack in stacks.values() for name in _parameters(stack))
    for stack in stacks.values():
        # Stacks may give one name different meanings and defaults.
        names = {name: name if uses[name] == 1 else f"{_name(stack.id)}_{name}" for name in _parameters(stack)}
        if not _is_empty(stack):
            _declare(builder, stack, _prerequisites(stack, stacks), names)
    return builder.finish()


def _is_empty(stack: AssembledStack) -> bool:
    """CloudFormation refuses such a stack."""
    return not section(stack.document.data, "Resources")


def _parameters(stack: AssembledStack) -> list[str]:
    return [name for name in section(stack.document.data, "Parameters") if name != BOOTSTRAP_VERSION]


def _prerequisites(stack: AssembledStack, stacks: Mapping[str, AssembledStack]) -> list[str]:
    """An empty stack stands for those that it depends on."""
    found = list(stack.dependencies)
    for name in found:
        if name in stacks and _is_empty(stacks[name]):
            found += [each for each in stacks[name].dependencies if each not in found]
    return [name for name in found if name in stacks and not _is_empty(stacks[name])]


def _name(artifact_id: str) -> str:
    return re.sub(r"[^\w-]", "_", artifact_id)


def _declare(builder: Builder, stack: AssembledStack, after: list[str], names: Mapping[str, str]) -> None:
    properties, store, document = stack.properties, stack.template_store, stack.document
    variables = parameters.declare(builder, document, properties.parameters, names)
    values = stack_module.parameter_values(builder, document, variables)
    given: dict[str, Value] = {
        "name": properties.stack_name or stack.id,
        "template": document.source.text if document.source.text.isascii() else as_json(document.data, document),
        "account": stack.account.replace("unknown-account", ""),
        "region": stack.region.replace("unknown-region", ""),
        "notification_arns": List(properties.notification_arns, STRING),
        "role_arn": properties.cloud_formation_execution_role_arn,
        "deploy_role_arn": properties.assume_role_arn,
        "lookup_role_arn": properties.lookup_role.arn,
        "artifact_bucket": store and store.bucket_name,
        "artifact_role_arn": store and store.assume_role_arn,
    }
    given = {name: value for name, value in given.items() if value} | {
        "tags": Map(properties.tags, STRING),
        "termination_protection": bool(properties.termination_protection),
        "artifacts": stack_module.artifact_list(stack.artifacts),
    }
    resource = builder.resource(
        stack_module.TYPE,
        _name(stack.id),
        {name: builder.constant(value, stack.span()) for name, value in given.items()}
        | stack_module.parameter_arguments(builder, values),
        span=stack.span(),
        part_origin=stack.origin,
        depends_on=tuple(builder.reference(stack_module.TYPE, _name(each)) for each in after),
    )
    if outputs := list(section(document.data, "Outputs")):
        is_secret = bool(outputs_using(document.data, no_echo(document.data)))
        builder.output(
            _name(stack.id),
            builder.computed(partial(_outputs, outputs), resource),
            sensitive=is_secret,
            infers_sensitive=True,
        )


def _outputs(names: list[str], stack: Value) -> Value:
    return Object({name: output_value(name, stack) for name in names})
