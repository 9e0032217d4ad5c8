"""`provisioner` and `connection` blocks, in resources and in `removed` blocks."""

from __future__ import annotations

from typing import TypeVar

from berm.diagnostics import Diagnostics
from berm.hcl import static
from berm.hcl.ast import Block, Body
from berm.model.declarations import Provisioner
from berm.sources.terraform.blocks import ESCAPE, Arguments, Shape
from berm.sources.terraform.references import references, unquoted

_Keyword = TypeVar("_Keyword", bound=str)

_PROVISIONER = Shape(
    ("when", "on_failure"), {"connection": 0, ESCAPE: 0, "lifecycle": 0}, reserved=("lifecycle",), open=True
)
_OWN_VALUES = ("self", "count.index", "each.key")
_WITHDRAWN = ("chef", "habitat", "puppet", "salt-masterless")


def read_provisioners(owner: Arguments) -> tuple[tuple[Provisioner, ...], Body | None]:
    """The owner's provisioners, and the connection that they share."""
    connection = _connection(owner)
    provisioners = tuple([_provisioner(block, owner.problems) for block in owner.blocks.get("provisioner", ())])
    bodies = [body for each in provisioners if each.when == "destroy" for body in (each.body, each.connection)]
    if bodies:
        for body in filter(None, [connection, *bodies]):
            with owner.problems.collecting():
                _check_self_contained(body, owner.problems)
    return provisioners, connection


def _provisioner(block: Block, problems: Diagnostics) -> Provisioner:
    arguments = Arguments([block], _PROVISIONER, problems)
    name = block.labels[0]
    if name in _WITHDRAWN:
        detail = "Run the tool with local-exec or remote-exec instead."
        problems.error(f'The "{name}" provisioner has been removed', detail, block.span)
    return Provisioner(
        span=block.span,
        type=name,
        body=arguments.rest,
        connection=_connection(arguments),
        when=_choice(arguments, "when", "create", "destroy"),
        on_failure=_choice(arguments, "on_failure", "fail", "continue"),
    )


def _connection(owner: Arguments) -> Body | None:
    return owner.blocks["connection"][0].body if "connection" in owner.blocks else None


def _choice(arguments: Arguments, name: str, default: _Keyword, other: _Keyword) -> _Keyword:
    expression = arguments.expression(name)
    if expression is None:
        return default
    keyword = static.keyword(unquoted(expression, arguments.problems, "keywords"))
    if keyword not in (default, other):
        arguments.problems.error(f'Invalid "{name}" keyword', f"Write {default} or {other}.", expression.span)
    return other if keyword == other else default


def _check_self_contained(body: Body, problems: Diagnostics) -> None:
    for attribute in body.content({}).attributes.values():
        for reference in references(attribute.expression):
            if not reference.key.startswith(("path.", "terraform.", "tofu.")) and reference.key not in _OWN_VALUES:
                problems.error(
                    "Invalid reference from destroy provisioner",
                    "Other objects may be gone by the time this runs, so a destroy provisioner and its connection can "
                    "refer only to self, count.index and each.key. Keep the value in the resource itself.",
                    reference.node.span,
                )
