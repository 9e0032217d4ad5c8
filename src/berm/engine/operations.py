"""The provider calls that change things, journalled, timed and retried. Apply and rollback both use these."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Diagnostics
from berm.engine.contract import departures, unknowns_as_null, with_empty_blocks
from berm.engine.instances import Live, live_object, masked, provider_fault
from berm.engine.proposal import without_write_only
from berm.engine.refresh import read_live
from berm.engine.runtime import Runtime
from berm.model.addresses import Address
from berm.model.events import Notice, Operation, StepFinished, StepStarted, StepWaiting
from berm.model.providers import Provider, ProviderLost, Remote, Reply
from berm.model.schemas import ResourceSchema
from berm.model.settings import TypeSettings
from berm.model.state import Intent, Outcome, Recording, StoredObject
from berm.values.core import BadValue, Object, Path, Value, is_wholly_known

_WAITING_SECONDS = 10
_NO_SETTINGS = TypeSettings()
# How providers word a request that was sent and never answered, which may or may not have taken effect.
_TIMED_OUT = ("context deadline exceeded", "context canceled", "timeout while waiting", "Client.Timeout exceeded")

Writes = tuple[tuple[Address, StoredObject | None], ...]


class Call(Struct, frozen=True, kw_only=True, gc=False):
    address: Address
    action: Literal["create", "update", "delete"]
    schema: ResourceSchema
    like: StoredObject
    """The provider, dependencies and flags that the resulting object gets."""
    before: Live | None = None
    planned: Remote
    config: Value
    secrets: Value = ""
    """The configuration with its marks, so that errors can be cleared of its secrets."""
    sensitive: Sequence[Path] = ()
    meta: Value | None = None
    deposes: str = ""
    """If the create gives an object, the one now at the address gets this deposed key."""
    reinstates: str = ""
    """If the delete succeeds, the object with this deposed key takes the address again."""
    absent_before: bool = False
    has_parts: bool = False


class Result(Struct, frozen=True, gc=False):
    live: Live | None
    diagnostics: Sequence[Diagnostic] = ()


def deletion(address: Address, schema: ResourceSchema, live: Live, private: bytes) -> Call:
    null = schema.block.type.null
    planned = Remote(null, private, live.remote.identity)
    return Call(
        address=address, action="delete", schema=schema, like=live.stored, before=live, planned=planned, config=null
    )


def planned_object(call: Call) -> StoredObject:
    return live_object(call.schema, Remote(unknowns_as_null(call.planned.value)), call.sensitive, call.like).stored


class JournalFailed(BermError):
    """The state can no longer be recorded, so nothing more may be changed, not even to undo."""


class Operations:
    def __init__(self, runtime: Runtime, recording: Recording) -> None:
        self.recording = recording
        self.journal_failed = False
        self._context = runtime.context
        self._pool = runtime.pool
        self._knowledge = runtime.knowledge
        self._calls = 0
        self._running: dict[Address, tuple[Operation, float, Provider | None]] = {}
        self._ticker: asyncio.TimerHandle | None = None
        self._told: dict[Address, int] = {}

    def begin(self, address: Address, operation: Operation, shown_id: str, provider: Provider | None = None) -> None:
        self._running[address] = (operation, time.monotonic(), provider)
        self._context.listener(StepStarted(address, operation, shown_id))
        if self._ticker is None:
            self._ticker = asyncio.get_running_loop().call_later(1, self._tick)

    def end(self, address: Address, shown_id: str = "", failed: bool = False) -> float:
        # Two resources can run one action at once; the later start then stands for both.
        operation, began, _ = self._running.pop(address, ("invoke", time.monotonic(), None))
        self._told.pop(address, None)
        seconds = time.monotonic() - began
        self._context.listener(StepFinished(address, operation, seconds, shown_id, failed))
        return seconds

    def _tick(self) -> None:
        now = time.monotonic()
        for address, (operation, began, provider) in self._running.items():
            if (periods := int(now - began) // _WAITING_SECONDS) > self._told.get(address, 0):
                self._told[address] = periods
                reason = provider.last_activity(address.type) if provider else ""
                self._context.listener(StepWaiting(address, operation, periods * _WAITING_SECONDS, reason))
        self._ticker = asyncio.get_running_loop().call_later(1, self._tick) if self._running else None

    def write(self, *writes: tuple[Address, StoredObject | None]) -> None:
        """A change to the state alone."""
        self.recording.record(Outcome(writes))

    async def perform(self, provider: Provider, call: Call) -> Result:
        """Whatever happens, the state and journal say as much as is known."""
        settings = self._context.settings.types.get(call.address.type, _NO_SETTINGS)
        result, may_retry = await self._attempt(provider, call, settings.deadline)
        for retry in range(settings.retries):
            text = " ".join(map(str, result.diagnostics))
            if (
                not may_retry
                or self._context.interrupt.count
                or not any(each in text for each in settings.retry_on or ("",))
            ):
                break
            delay = settings.retry_delay * 2**retry
            self._context.listener(
                Notice(f"{call.address}: failed; retry {retry + 1} of {settings.retries} in {delay:g}s")
            )
            if not await self._waited(delay):
                break
            result, may_retry = await self._attempt(provider, call, settings.deadline)
        if result.diagnostics:
            involved = (
                call.schema.block.with_sensitive_marks(call.planned.value),
                call.before.value if call.before else "",
            )
            return Result(result.live, masked(result.diagnostics, call.secrets, *involved))
        return result

    async def _waited(self, seconds: float) -> bool:
        """False as soon as Berm is asked to stop."""
        end = time.monotonic() + seconds
        while not self._context.interrupt.count and (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.1))
        return not self._context.interrupt.count

    async def _attempt(self, provider: Provider, call: Call, deadline: float | None) -> tuple[Result, bool]:
        intent = await self._intend(call)
        prior = call.before.remote.value if call.before else call.schema.block.type.null
        request = provider.apply(call.address.type, prior, call.planned, call.config, call.meta)
        try:
            reply = await (request if deadline is None else asyncio.wait_for(request, deadline))
        except ProviderLost as lost:
            self._pool.lost(call.like.provider, provider)
            return Result(call.before, lost.diagnostics), False
        except TimeoutError:
            detail = f"This {call.action} took longer than the {deadline:g} seconds that berm.toml allows it."
            return Result(call.before, [Diagnostic("Deadline exceeded", detail)]), False
        result = _interpreted(call, reply)
        failed = bool(result.diagnostics) and any(each.severity == "error" for each in result.diagnostics)
        if failed and call.action == "create" and result.live is None:
            text = " ".join(map(str, result.diagnostics))
            if any(phrase in text for phrase in _TIMED_OUT):
                return result, False
        is_unsure = failed and bool(intent) and call.action != "create"
        self.recording.record(Outcome(self._writes(call, result.live), "" if is_unsure else intent))
        if is_unsure and result.live:
            # A failed call can have done part of its work, or all of it, whatever it returned.
            with suppress(BermError):
                live = await read_live(provider, call.schema, call.address.type, result.live, call.meta, Diagnostics())
                self.recording.record(Outcome(self._writes(call, live), intent))
                result = Result(live, result.diagnostics)
        return result, failed and (call.action != "create" or result.live is None)

    async def _intend(self, call: Call) -> str:
        if self._knowledge.of(call.like.provider.source, call.address.type).state_only:
            return ""  # The call changes nothing outside the state, so a crash leaves nothing in doubt.
        self._calls += 1
        intent = Intent(
            id=f"{self.recording.id}/{self._calls}",
            address=call.address,
            action=call.action,
            before=call.before.stored if call.before else None,
            planned=None if call.action == "delete" else planned_object(call),
            absent_before=call.absent_before,
        )
        try:
            await self.recording.intend(intent)
        except BermError as cause:
            self.journal_failed = True
            raise JournalFailed(*cause.diagnostics) from None
        return intent.id

    def _writes(self, call: Call, live: Live | None) -> Writes:
        address = call.address
        if live is None:
            return () if call.action == "create" else self.removal(address, call.reinstates)
        if call.deposes:
            return (address.with_deposed(call.deposes), self.recording.state.objects[address]), (address, live.stored)
        return ((address, live.stored),)

    def removal(self, address: Address, reinstates: str) -> Writes:
        if not reinstates:
            return ((address, None),)
        deposed = address.with_deposed(reinstates)
        return (address, self.recording.state.objects[deposed]), (deposed, None)


def _interpreted(call: Call, reply: Reply) -> Result:
    """What exists now, going by the reply, and everything that is wrong with it."""
    value, block = reply.remote.value, call.schema.block
    faults: list[BadValue] = []
    if type(value) is not Object:
        if reply.failed:
            return Result(call.before, reply.diagnostics)  # An error with no object says nothing of the old one.
        if call.action == "delete":
            return Result(None, reply.diagnostics)
        faults.append(BadValue("it should exist now, but none was returned"))
        live = call.before
    else:
        if not is_wholly_known(value):
            faults.append(BadValue("it still has unknown values"))
        value = without_write_only(block, with_empty_blocks(block, unknowns_as_null(value)))
        if call.action == "delete":
            faults.append(BadValue("it should be gone now, but was returned"))
        elif not (reply.legacy or reply.authoritative):
            faults += departures(call.planned.value, value)
        like = call.like
        if faults or reply.failed:
            # It may still rely on what it did before.
            like = call.before.stored if call.before else replace(like, tainted=not reply.authoritative)
        identity = call.planned.identity if reply.remote.identity is None else reply.remote.identity
        remote = Remote(value, reply.remote.private, identity if identity and is_wholly_known(identity) else None)
        live = live_object(call.schema, remote, call.sensitive, like)
    if faults and not reply.failed:
        fault = provider_fault("Provider produced inconsistent result after apply", call.like.provider, faults)
        return Result(live, [*reply.diagnostics, *fault.diagnostics])
    return Result(live, reply.diagnostics)
