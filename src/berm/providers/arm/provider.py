"""Implements `Provider` for deployment stacks. Azure's SDK is imported by the first call that needs it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from threading import Event, Lock
from typing import TYPE_CHECKING

from berm.model.host import Host
from berm.model.providers import Remote, Reply
from berm.providers.arm.schema import BLOCK, DOCUMENT, Stack
from berm.providers.builtin.stacks import StackProvider
from berm.providers.refusals import refusal
from berm.values.core import Value, is_wholly_known
from berm.values.types import Null

if TYPE_CHECKING:
    from berm.providers.arm.stacks import Stacks


class ArmProvider(StackProvider):
    document = DOCUMENT
    block = BLOCK

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._stopping = Event()
        self._lock = Lock()
        self._stacks: Stacks | None = None

    async def _run(self, work: Callable[[Stacks], Reply]) -> Reply:
        return await self._in_thread(lambda: work(self._started()))

    def _started(self) -> Stacks:
        with self._lock:
            from berm.providers.arm.stacks import Stacks

            self._stacks = self._stacks or Stacks(self._host.environment, self._stopping)
            return self._stacks

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        return await self._run(lambda stacks: stacks.locate(import_id))

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        return await self._run(lambda stacks: stacks.read(Stack(current.value)))

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        if type(proposed) is Null:
            return await self._run(lambda stacks: stacks.plan_delete(Stack(prior.value)))
        if not is_wholly_known(proposed["template"]):
            detail = "The template depends on a value that is known only after apply. Apply that first, with -target."
            return refusal("The template is not known yet", detail)
        if type(prior.value) is Null:
            return await self._run(lambda stacks: stacks.plan_create(proposed))
        return await self._run(lambda stacks: stacks.plan_update(Stack(prior.value), proposed, Stack(config)))

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        if type(planned.value) is Null:
            return await self._run(lambda stacks: stacks.delete(Stack(prior)))
        before = None if type(prior) is Null else Stack(prior)
        return await self._run(lambda stacks: stacks.deploy(before, Stack(planned.value)))

    async def stop(self) -> None:
        self._stopping.set()

    async def close(self) -> None:
        await self.stop()
        await asyncio.to_thread(self._threads.shutdown)
