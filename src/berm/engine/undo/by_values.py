"""Puts an object back through its provider, with its earlier values standing in for a configuration."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from berm.diagnostics import Diagnostics, error
from berm.engine.instances import Live, report
from berm.engine.operations import Call
from berm.engine.proposal import as_configuration, proposed_new
from berm.engine.undo.rules import is_set
from berm.model.addresses import Address
from berm.model.providers import Provider, Remote, Reply
from berm.model.schemas import Block, ResourceSchema
from berm.model.state import StoredObject
from berm.values.core import BadValue, Object, Set, Value, rebuilt
from berm.values.equality import same
from berm.values.json_codec import parse_json
from berm.values.marks import marked_paths
from berm.values.paths import at, show_path
from berm.values.sets import make_set
from berm.values.types import Null


def settable(block: Block) -> list[str]:
    fixed = {name for name in block.computed if not block.attributes[name].optional or name == "id"}
    return [name for name in block.type.attributes if name not in fixed]


def substituted(value: Value, new_ids: Mapping[str, str]) -> Value:
    """Only whole strings: an id inside a longer text could be a coincidence."""
    if type(value) is str:
        return new_ids.get(value, value)
    if not new_ids or not isinstance(value, list | dict):
        return value
    if isinstance(value, dict):
        return rebuilt(value, {key: substituted(item, new_ids) for key, item in value.items()})
    items = [substituted(item, new_ids) for item in value]
    return make_set(items, value.element) if type(value) is Set else rebuilt(value, items)


def differing(block: Block, wanted: Value, found: Value, names: Collection[str]) -> list[str]:
    """Those of the attributes that do not mean the same in the two objects."""
    wanted, found = as_configuration(block, wanted), as_configuration(block, found)
    return [name for name in names if wanted[name] != found[name] and _meaning(wanted[name]) != _meaning(found[name])]


def _meaning(value: Value) -> object:
    """Providers mix up null and empty, and lay out JSON as they please."""
    if isinstance(value, dict):
        return {key: inner for key, item in value.items() if (inner := _meaning(item)) is not None} or None
    if isinstance(value, list):
        items = [_meaning(item) for item in value]
        return (sorted(items, key=repr) if type(value) is Set else items) or None
    if type(value) is str and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except BadValue:
            return value
    return value if is_set(value) else None


async def plan_revert(
    provider: Provider,
    address: Address,
    schema: ResourceSchema,
    current: Live,
    earlier: Live,
    target: Value,
    names: Collection[str],
) -> Call | None:
    """The update that gives the named attributes the target's values. None if the provider sees nothing to do."""
    block, prior = schema.block, current.remote.value
    config = Object(as_configuration(block, Object(prior | {name: target[name] for name in names})))
    for name in block.computed:
        if name not in names:
            config[name] = block.empty[name]
    reply = await _plan(provider, address, block, current.remote, config, earlier)
    planned = reply.remote.value
    if forcing := [show_path(path) for path in reply.requires_replace if at(prior, path) != at(planned, path)]:
        raise error("Undo would replace the object", f"Going back on {', '.join(forcing)} would replace it.")
    if lost := [part.name for part in reply.parts if part.loses_data]:
        raise error("Undo would lose data", f"Going back would delete or replace {', '.join(lost)}.")
    if same(prior, planned) and not reply.parts:
        return None
    return _call(address, schema, earlier, reply, config, current)


async def plan_recreate(
    provider: Provider, address: Address, schema: ResourceSchema, earlier: Live, target: Value, mirrors: Collection[str]
) -> Call:
    block = schema.block
    config = Object(as_configuration(block, target))
    for name in block.computed:
        if name == "id" or name in mirrors or config[name] in ("", [], {}):
            config[name] = block.empty[name]
    # A state fills in both sides of an either-or, such as a name and its prefix. The provider says which those are.
    while blamed := _droppable(block, config, await provider.validate("managed", address.type, config)):
        config = Object(config | {blamed: block.empty[blamed]})
    reply = await _plan(provider, address, block, Remote(block.type.null), config, earlier)
    return _call(address, schema, earlier, reply, config, None)


def _droppable(block: Block, config: Value, reply: Reply) -> str | None:
    blamed = {str(each.path[0]) for each in reply.diagnostics if each.severity == "error" and each.path}
    names = [
        name
        for name in blamed & block.attributes.keys()
        if type(config[name]) is not Null and block.attributes[name].optional
        if block.attributes[name].computed or not is_set(config[name])
    ]
    return max(names, key=lambda name: (not is_set(config[name]), name), default=None)


async def _plan(
    provider: Provider, address: Address, block: Block, prior: Remote, config: Value, earlier: Live
) -> Reply:
    reply = await provider.plan(address.type, prior, proposed_new(block, prior.value, config), config, None)
    report(reply.diagnostics, Diagnostics(), earlier.value)
    return reply


def _call(
    address: Address, schema: ResourceSchema, earlier: Live, reply: Reply, config: Value, current: Live | None
) -> Call:
    like: StoredObject = earlier.stored
    return Call(
        address=address,
        action="update" if current else "create",
        schema=schema,
        like=like,
        before=current,
        planned=reply.remote,
        config=config,
        secrets=earlier.value,
        sensitive=list(marked_paths(earlier.value)),
    )
