"""What a template's module and a CDK app's have in common: a stack's arguments, its outputs, and `synth`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from berm.aws.documents import Document
from berm.diagnostics import Span
from berm.hcl.ast import Expression
from berm.model.addresses import Address
from berm.sources.building import Builder
from berm.sources.cloudformation import parameters
from berm.sources.table import Site
from berm.values.core import SENSITIVE, List, Map, Marked, Object, Value
from berm.values.marks import bare, mark
from berm.values.types import STRING, list_of, map_of

TYPE = "cloudformation_stack"
TEXTS = map_of(STRING)


def new_builder(site: Site, span: Span) -> Builder:
    builder = Builder(site, span, "cloudformation", _show)
    builder.module.variable_file = parameters.read_file
    return builder


def _show(stacks: Sequence[tuple[Address, Value]]) -> str:
    texts = []
    for address, config in stacks:
        template = config["template"] if type(config["template"]) is str else "# (known after apply)"
        texts.append(f"# {address}\n{template.rstrip()}\n")
    return "---\n".join(texts)


def parameter_values(builder: Builder, document: Document, variables: Mapping[str, Expression]) -> Expression:
    """An object of texts."""

    def check(*values: Value) -> Value:
        return Object(parameters.checked(document, dict(zip(variables, values, strict=True))))

    return builder.computed(check, *variables.values())


def parameter_arguments(builder: Builder, values: Expression) -> dict[str, Expression]:
    def chosen(secret: bool, given: Value) -> Value:
        found = {name: bare(value) for name, value in given.items() if (type(value) is Marked) == secret}
        return mark(Map(found, STRING), SENSITIVE * secret) if found else TEXTS.null

    return {
        "parameters": builder.computed(partial(chosen, False), values),
        "secret_parameters": builder.computed(partial(chosen, True), values),
    }


def artifact_list(artifacts: Iterable[Mapping[str, str]]) -> Value:
    return List([Map(each, STRING) for each in artifacts], TEXTS) or list_of(TEXTS).null
