"""Bringing an existing object under management, and looking one up without doing so."""

from __future__ import annotations

from collections.abc import Iterator

from berm.diagnostics import BermError, Diagnostics, Span, error
from berm.engine.contract import with_empty_blocks
from berm.engine.expansion import invalid
from berm.engine.instances import Live, live_object, report
from berm.engine.nodes import ImportRule, ResourceNode
from berm.engine.refresh import read_live
from berm.engine.scopes import Scope
from berm.lang.constructors import entries
from berm.lang.frames import Frame
from berm.model.addresses import Address, InstanceKey, ProviderAddress
from berm.model.plans import Importing
from berm.model.providers import Provider, Remote
from berm.model.schemas import ResourceSchema
from berm.model.state import StoredObject
from berm.values.convert import convert
from berm.values.core import BadValue, Object, traits
from berm.values.types import STRING, object_of


def requested_imports(node: ResourceNode, root: Scope) -> dict[Address, tuple[Importing, Span]]:
    found: dict[Address, tuple[Importing, Span]] = {}
    for rule in node.imports:
        span = rule.declaration.span
        for frame in _frames(rule, root):
            address = _address(rule, frame)
            if address in found:
                raise error(
                    "Duplicate import configuration", f"{address} is also imported at {found[address][1]}.", span
                )
            found[address] = (_source(node, rule, frame), span)
    return found


def _frames(rule: ImportRule, root: Scope) -> Iterator[Frame]:
    """Unlike a resource's, an import's `for_each` may be any collection."""
    if rule.repeat is None:
        return iter([root.frame])
    items = rule.repeat.code.evaluate(root.frame)
    if not isinstance(items, list | dict):
        raise invalid(rule.repeat, root.frame, "It must be a collection, known before apply and not sensitive.")
    return (root.frame_with({"each.key": key, "each.value": item}) for key, item in entries(items))


def _address(rule: ImportRule, frame: Frame) -> Address:
    keys: list[InstanceKey] = [code.evaluate(frame) if code else None for code in rule.keys]
    if any(type(key) not in (str, int, type(None)) for key in keys):
        detail = "A key in an import's address must be a string or a whole number, known and not sensitive."
        raise error("Invalid import target", detail, rule.declaration.to.span)
    target = rule.declaration.resource
    module = tuple((name, key) for (name, _), key in zip(target.module, keys, strict=False))
    return Address(module, "managed", target.type, target.name, keys[-1])


def _source(node: ResourceNode, rule: ImportRule, frame: Frame) -> Importing:
    what, code = ("id", rule.id) if rule.id else ("identity", rule.identity)
    assert code
    identity = node.schema.identity
    try:
        value = code.evaluate(frame)
        if traits(value):
            raise BadValue("it must be known before apply, and neither sensitive nor ephemeral")
        if rule.id:
            if type(value := convert(value, STRING)) is not str or not value:
                raise BadValue("it is null or empty")
            return Importing(id=value, generate=node.generated)
        if identity is None:
            raise BadValue(f"{node.declaration.type} has no identity; import it by id")
        optional = frozenset(identity.attributes) - frozenset(identity.required)
        if type(value := convert(value, object_of(identity.type.attributes, optional))) is not Object:
            raise BadValue("it is null")
        return Importing(identity=value, generate=node.generated)
    except BadValue as cause:
        raise error(
            f"Invalid import {what} argument", f"The {what} is unsuitable: {cause}.", rule.declaration.span
        ) from None


async def find_object(
    provider: Provider,
    owner: ProviderAddress,
    schema: ResourceSchema,
    type_name: str,
    source: Importing,
    problems: Diagnostics,
) -> Live | None:
    """None if the provider says that there is no such object."""
    reply = await provider.import_object(type_name, source.id, source.identity)
    report(reply.diagnostics, problems)
    if type(reply.remote.value) is not Object:
        return None
    remote = Remote(with_empty_blocks(schema.block, reply.remote.value), reply.remote.private, reply.remote.identity)
    stub = live_object(schema, remote, (), StoredObject(provider=owner, attributes=b""))
    return await read_live(provider, schema, type_name, stub, None, problems)


def not_found(address: Address) -> BermError:
    detail = f"The provider found nothing to import as {address}. Check the id, and the provider's region or endpoint."
    return error("Cannot import non-existent remote object", detail)
