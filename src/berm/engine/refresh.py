"""Brings stored objects up to date: into the provider's current schema, then to what is live.

Reading an object depends on nothing but its provider, so reads run ahead of planning whenever a worker is free.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics, error
from berm.engine.contract import with_empty_blocks
from berm.engine.instances import Live, display_id, live_object, report
from berm.engine.parts import shown_parts
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Skip
from berm.model.addresses import Address, ProviderAddress
from berm.model.events import StepFinished, StepStarted
from berm.model.plans import Change, Part, Unchecked
from berm.model.providers import Provider, Remote, Reply
from berm.model.schemas import ResourceSchema, Schemas
from berm.model.sensitive_paths import decode_sensitive_paths
from berm.model.state import StoredObject
from berm.values.core import BadValue, Value, is_wholly_known
from berm.values.equality import same
from berm.values.marks import marked_paths
from berm.values.types import Null


def schema_for(schemas: Schemas, provider: ProviderAddress, address: Address) -> ResourceSchema:
    schema = schemas[provider.source].resource(address.mode, address.type)
    if schema is None:
        detail = (
            f'The state has {address}, but {provider.source} has no type "{address.type}". Use a version that does.'
        )
        raise error("Unsupported resource type", detail)
    return schema


async def upgraded(
    provider: Provider,
    schema: ResourceSchema,
    type_name: str,
    stored: StoredObject,
    problems: Diagnostics,
    was: str = "",
) -> Live:
    """`was` is the type under which the object was stored, if it has moved from another."""
    if not was and stored.schema_version > schema.version:
        detail = "It was stored by a newer version of its provider. Upgrade the provider to work with this state."
        raise error("Resource instance managed by newer provider version", detail)
    reply = await (provider.move(type_name, was, stored) if was else provider.upgrade(type_name, stored))
    report(reply.diagnostics, problems)
    if type(reply.remote.value) is Null or not is_wholly_known(reply.remote.value):
        raise error("Invalid resource state upgrade", "The provider returned no usable object for the stored one.")
    value = with_empty_blocks(schema.block, reply.remote.value)
    remote = Remote(value, reply.remote.private if was else stored.private, reply.remote.identity)
    try:
        return live_object(schema, remote, decode_sensitive_paths(stored.sensitive_attributes), stored)
    except BadValue as cause:
        raise error("Invalid state", f"This object cannot be read: {cause}.") from None


async def read_live(
    provider: Provider, schema: ResourceSchema, type_name: str, last: Live, meta: Value | None, problems: Diagnostics
) -> Live | None:
    """None if the object is gone. `last` itself if nothing about it changed."""
    return _as_read(schema, last, await provider.read(type_name, last.remote, meta), problems)


def _as_read(schema: ResourceSchema, last: Live, reply: Reply, problems: Diagnostics) -> Live | None:
    if reply.diagnostics:
        report(reply.diagnostics, problems, last.value)
    remote = reply.remote
    if type(remote.value) is Null:
        return None
    if not is_wholly_known(remote.value):
        raise error("Provider produced invalid object", "The provider returned unknown values from a read.")
    value = with_empty_blocks(schema.block, remote.value)
    identity = last.remote.identity if remote.identity is None else remote.identity
    if remote.private == last.remote.private and identity == last.remote.identity and same(value, last.remote.value):
        return last
    return live_object(schema, Remote(value, remote.private, identity), list(marked_paths(last.value)), last.stored)


class Refresher:
    def __init__(
        self,
        objects: dict[Address, StoredObject],
        moved_from: Mapping[Address, Address],
        runtime: Runtime,
        problems: Diagnostics,
    ) -> None:
        """Keeps `objects` up to date with what it finds."""
        self.drift: list[Change] = []
        self.unchecked: list[Unchecked] = []
        self.was_read: set[Address] = set()
        self._objects = objects
        self._moved_from = moved_from
        self._schemas = runtime.schemas
        self._pool = runtime.pool
        self._problems = problems
        self._listener = runtime.context.listener
        self._found: dict[Address, Live | None] = {}
        self._running: dict[Address, asyncio.Event | None] = {}
        self._failed: set[Address] = set()

    def has_seen(self, address: Address) -> bool:
        return address in self._found

    async def current(self, address: Address, provider: ProviderAddress, read: bool, meta: Value | None) -> Live | None:
        """Each object is upgraded once and read at most once, whoever asks first. Its error is raised once too."""
        if address in self._running:
            waiting = self._running[address] = self._running[address] or asyncio.Event()
            await waiting.wait()
        if address in self._failed:
            raise Skip
        if address in self._found and (not read or address in self.was_read):
            return self._found[address]
        if address not in self._objects:
            return None
        self._running[address] = None
        try:
            return await self._refreshed(address, provider, read, meta)
        except (BermError, Skip):
            self._failed.add(address)
            raise
        finally:
            if event := self._running.pop(address):
                event.set()

    async def _refreshed(self, address: Address, owner: ProviderAddress, read: bool, meta: Value | None) -> Live | None:
        provider = await self._pool.serving(owner, address)
        schema = schema_for(self._schemas, owner, address)
        last = self._found.get(address)
        if last is None:
            stored, was = self._objects[address], self._moved_from.get(address, address).type
            last = await upgraded(
                provider, schema, address.type, stored, self._problems, was if was != address.type else ""
            )
            if stored.provider != owner:
                last = replace(last, stored=replace(last.stored, provider=owner))
        live: Live | None = last
        parts: tuple[Part, ...] = ()
        if read:
            began, shown = time.monotonic(), display_id(last.value)
            self._listener(StepStarted(address, "refresh", shown))
            reply = await provider.read(address.type, last.remote, meta)
            live = _as_read(schema, last, reply, self._problems)
            parts = shown_parts(reply.parts, None, last.value)
            self.unchecked += [Unchecked(address, *each) for each in reply.unchecked]
            self._listener(StepFinished(address, "refresh", time.monotonic() - began, shown))
            self.was_read.add(address)
        self._found[address] = live
        if live is None:
            del self._objects[address]
        else:
            self._objects[address] = live.stored
        changed = live is not last and (live is None or not same(live.remote.value, last.remote.value))
        changed = changed or bool(parts)
        if (changed or address in self._moved_from) and not address.deposed:
            self.drift.append(
                Change(
                    address=address,
                    provider=owner,
                    action="delete" if live is None else "update" if changed else "no-op",
                    before=last.value,
                    after=live.value if live else schema.block.type.null,
                    previous_address=self._moved_from.get(address),
                    parts=parts,
                )
            )
        return live
