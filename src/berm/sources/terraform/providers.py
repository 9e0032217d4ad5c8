"""`provider` blocks, and the local names by which a module refers to providers."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import BermError, Diagnostics, Span, error
from berm.hcl import static
from berm.hcl.ast import Block, Expression, Index, Interpolation, JsonString
from berm.hcl.bodies import read
from berm.model.address_parsing import is_provider_name, parse_provider_source
from berm.model.addresses import ProviderSource
from berm.model.declarations import ProviderBlock, ProviderReference
from berm.model.versions import parse_constraints
from berm.sources.terraform.blocks import ESCAPE, Arguments, Shape, check_name, typed_constant
from berm.sources.terraform.references import unquoted
from berm.values.types import STRING

_PROVIDER = Shape(
    {"alias", "version", "for_each", "count", "depends_on", "source"},
    {ESCAPE: 0, "lifecycle": 0, "locals": 0},
    reserved={"count", "depends_on", "source", "lifecycle", "locals"},
    open=True,
)


def alias_of(block: Block) -> str:
    """What tells a `provider` block from its namesakes. A bad alias is reported when the block is read."""
    ignored = Diagnostics()
    alias = read(block.body, attributes=("alias",), problems=ignored, partial=True).attributes.get("alias")
    return (alias and typed_constant(alias.expression, STRING, "alias", ignored)) or ""


def read_provider(layers: Sequence[Block], problems: Diagnostics) -> tuple[ProviderBlock, tuple[str, ...]]:
    """The block, and its version constraint if it has one."""
    arguments = Arguments(layers, _PROVIDER, problems)
    name, alias, for_each = layers[0].labels[0], arguments.text("alias"), arguments.expression("for_each")
    check_local_name(name, arguments.span)
    if "alias" in arguments.attributes:
        check_name(alias, "provider configuration alias", arguments.attributes["alias"].span, problems)
    elif for_each is not None:
        detail = "A provider's default configuration has exactly one instance. Give this block an alias."
        problems.error('Alias required when using "for_each"', detail, for_each.span)
    if (version := arguments.expression("version")) is not None:
        summary = "Version constraints inside provider configuration blocks are deprecated"
        problems.warn(summary, "Move the constraint to required_providers.", version.span)
    block = ProviderBlock(span=arguments.span, name=name, alias=alias, body=arguments.rest, for_each=for_each)
    return block, version_constraint(version, problems)


def version_constraint(expression: Expression | None, problems: Diagnostics) -> tuple[str, ...]:
    """The text of a valid constraint, or nothing."""
    if expression is None or not (text := typed_constant(expression, STRING, "version", problems)):
        return ()
    try:
        parse_constraints(text)
    except BermError as failure:
        problems.extend(located(failure, expression.span).diagnostics)
        return ()
    return (text,)


def located(failure: BermError, span: Span) -> BermError:
    """An error from parsing a string, at the place where the string was written."""
    return error(failure.diagnostics[0].summary, failure.diagnostics[0].detail, span)


def provider_source(text: str, default_registry: str, span: Span) -> ProviderSource:
    try:
        return parse_provider_source(text, default_registry)
    except BermError as failure:
        raise located(failure, span) from None


def check_local_name(name: str, span: Span) -> None:
    if not is_provider_name(name) or name != name.lower():
        detail = f'"{name}" cannot name a provider. Use lower-case letters, digits and single dashes between them.'
        raise error("Invalid provider local name", detail, span)


def implied_provider(resource_type: str, span: Span) -> ProviderReference:
    return ProviderReference(span=span, name=resource_type.partition("_")[0])


def provider_reference(expression: Expression, problems: Diagnostics) -> ProviderReference:
    """Raises `BermError`."""
    if type(expression) is JsonString and expression.value.startswith("${"):
        from berm.hcl.json_syntax import template_of

        template = template_of(expression)
        expression = template.inner if type(template) is Interpolation else expression
    node, key = unquoted(expression, problems), None
    if type(node) is Index:
        key, node = node.key, node.target
    match static.traversal(node):
        case (str(name),) if key is None:
            alias = ""
        case (str(name), str(alias)):
            pass
        case _:
            detail = "Write a provider's name, perhaps with an alias and a key: aws, aws.west or aws.each[each.key]."
            raise error("Invalid provider configuration reference", detail, expression.span)
    check_local_name(name, expression.span)
    return ProviderReference(span=expression.span, name=name, alias=alias, key=key)


def show_reference(reference: ProviderReference | ProviderBlock) -> str:
    return f"{reference.name}.{reference.alias}" if reference.alias else reference.name
