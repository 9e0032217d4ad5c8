"""Implements `Provider` for stacks. The SDK blocks, so each call gets a thread, and stacks deploy side by side."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from berm.model.events import Notice
from berm.model.host import Host
from berm.model.providers import Remote, Reply
from berm.providers.builtin.stacks import StackProvider
from berm.providers.cloudformation.schema import BLOCK, DOCUMENT, Stack
from berm.providers.refusals import refusal
from berm.values.core import Value, is_wholly_known
from berm.values.types import Null

if TYPE_CHECKING:
    from berm.providers.cloudformation.stacks import Stacks

_SHORTEST_MASKED = 3
_NEEDED_TO_PLAN = (
    "template",
    "artifacts",
    "profile",
    "account",
    "deploy_role_arn",
    "lookup_role_arn",
    "artifact_role_arn",
)


class CloudFormationProvider(StackProvider):
    document = DOCUMENT
    block = BLOCK

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._secrets: set[str] = set()

    @cached_property
    def _stacks(self) -> Stacks:
        from berm.providers.cloudformation.stacks import Stacks

        loop = asyncio.get_running_loop()

        def say(line: str) -> None:
            loop.call_soon_threadsafe(self._say, line)

        return Stacks(self._host, say)

    def _say(self, line: str) -> None:
        for secret in sorted(self._secrets, key=len, reverse=True):
            line = line.replace(secret, "(sensitive value)")
        if self._host.listener:
            self._host.listener(Notice(line))

    def _stack(self, value: Value) -> Stack:
        stack = Stack(value)
        given = stack.named("secret_parameters").values()
        self._secrets.update(each for each in given if type(each) is str and len(each) >= _SHORTEST_MASKED)
        return stack

    async def _run(self, work: Callable[[Stacks], Reply]) -> Reply:
        return await self._in_thread(work, self._stacks)

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        return await self._run(lambda stacks: stacks.locate(import_id))

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        stored = self._stack(current.value)
        return await self._run(lambda stacks: stacks.read(stored))

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        if type(proposed) is Null:
            return await self._run(lambda stacks: stacks.plan_delete(Stack(prior.value)))
        if unknown := [name for name in _NEEDED_TO_PLAN if not is_wholly_known(proposed[name])]:
            detail = f"Its {unknown[0]} depends on a value that is known only after apply. Apply that with -target."
            return refusal("The stack cannot be planned yet", detail)
        if type(prior.value) is Null:
            return await self._run(lambda stacks: stacks.plan_create(proposed))
        return await self._run(lambda stacks: stacks.plan_update(Stack(prior.value), proposed, config))

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        if type(planned.value) is Null:
            old = self._stack(prior)
            return await self._run(lambda stacks: stacks.delete(old))
        before, after = None if type(prior) is Null else self._stack(prior), self._stack(planned.value)
        return await self._run(lambda stacks: stacks.deploy(before, after))

    async def stop(self) -> None:
        if "_stacks" in vars(self):
            self._stacks.stopping.set()

    async def close(self) -> None:
        await self.stop()
        if "_stacks" in vars(self):
            await asyncio.to_thread(self._threads.shutdown)
            self._stacks.stopping.clear()
            await asyncio.to_thread(self._stacks.close)
