"""Ephemeral resources: opened when a walk reaches them, renewed while it lasts, and closed at its end."""

from __future__ import annotations

import asyncio
import time

from berm.diagnostics import Diagnostics
from berm.engine.instances import Instance
from berm.model.events import Listener, StepFinished, StepStarted
from berm.model.providers import Provider, Reply
from berm.values.core import EPHEMERAL, Value, is_wholly_known
from berm.values.marks import bare, mark, mark_paths, marked_paths


class _Open:
    def __init__(self, provider: Provider, instance: Instance, private: bytes) -> None:
        self.provider = provider
        self.instance = instance
        self.private = private
        self.renewing: asyncio.Task[None] | None = None


class Ephemerals:
    def __init__(self, problems: Diagnostics, listener: Listener) -> None:
        self._problems = problems
        self._listener = listener
        self._open: list[_Open] = []

    async def open(self, provider: Provider, instance: Instance, config: Value) -> Value:
        block, address = instance.node.schema.block, instance.address
        instance.report(
            (await provider.validate("ephemeral", address.type, bare(config))).diagnostics, self._problems, config
        )
        if not is_wholly_known(config):
            return mark(block.type.unknown, EPHEMERAL)
        began = time.monotonic()
        self._listener(StepStarted(address, "open"))
        reply = await provider.open_ephemeral(address.type, bare(config))
        self._listener(StepFinished(address, "open", time.monotonic() - began, failed=reply.failed))
        instance.report(reply.diagnostics, self._problems, config)
        opened = _Open(provider, instance, reply.remote.private)
        self._open.append(opened)
        if reply.renew_at is not None:
            opened.renewing = asyncio.create_task(self._renew(opened, reply))
        return mark(block.with_sensitive_marks(mark_paths(reply.remote.value, marked_paths(config))), EPHEMERAL)

    async def _renew(self, opened: _Open, reply: Reply) -> None:
        with self._problems.collecting():
            while reply.renew_at is not None:
                await asyncio.sleep(max(reply.renew_at - time.time(), 0.1))
                reply = await opened.provider.renew_ephemeral(opened.instance.address.type, opened.private)
                opened.instance.report(reply.diagnostics, self._problems)
                opened.private = reply.remote.private or opened.private

    async def close(self) -> None:
        """Last opened first, since a later one may have been opened through an earlier one."""
        while self._open:
            opened = self._open.pop()
            address, began = opened.instance.address, time.monotonic()
            if opened.renewing:
                opened.renewing.cancel()
            with self._problems.collecting():
                self._listener(StepStarted(address, "close"))
                reply = await opened.provider.close_ephemeral(address.type, opened.private)
                self._listener(StepFinished(address, "close", time.monotonic() - began, failed=reply.failed))
                opened.instance.report(reply.diagnostics, self._problems)
