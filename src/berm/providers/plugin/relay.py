"""Hands a provider's work on to a fresh process every few thousand calls.

Providers built on the plugin framework keep some kilobytes for every call that they have served, which comes to
gigabytes in a large apply. Only those known to keep nothing else between calls are relayed: a cloud's provider holds
locks and sessions in its process.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from berm.diagnostics import BermError, Diagnostics
from berm.providers.plugin.connection import Connection
from berm.providers.plugin.launch import Process
from berm.providers.plugin.replies import read_diagnostics
from berm.providers.plugin.wire import Fields

CALLS_PER_PROCESS = 2500
_Answer = TypeVar("_Answer")


class Relay:
    """Stands in for a `Connection`. Each call goes to exactly one process, which lives until it has answered."""

    def __init__(self, first: Connection, connect: Callable[[], Awaitable[Connection]]) -> None:
        self._current = first
        self._connect = connect
        self._running = {first: 0}
        """The calls in flight to each process that is still open."""
        self._calls_left = CALLS_PER_PROCESS
        self._configuration: Fields | None = None
        self._handing_over: asyncio.Task[None] | None = None
        self._closing: list[asyncio.Task[None]] = []

    @property
    def process(self) -> Process:
        return self._current.process

    async def call(self, name: str, fields: Fields) -> Fields:
        if name == "StopProvider":
            await asyncio.gather(*(each.call(name, fields) for each in self._running), return_exceptions=True)
            return {}
        if name == "ConfigureProvider":
            self._configuration = fields
        self._calls_left -= 1
        if self._calls_left <= 0 and self._handing_over is None:
            self._handing_over = asyncio.create_task(self._hand_over())
        return await self._on_current(lambda connection: connection.call(name, fields))

    async def stream(self, name: str, fields: Fields, receive: Callable[[Fields], None]) -> None:
        await self._on_current(lambda connection: connection.stream(name, fields, receive))

    async def _on_current(self, ask: Callable[[Connection], Awaitable[_Answer]]) -> _Answer:
        connection = self._current
        self._running[connection] += 1
        try:
            return await ask(connection)
        finally:
            self._running[connection] -= 1
            if connection is not self._current:
                self._retire_if_idle(connection)

    async def _hand_over(self) -> None:
        """The old process goes on working meanwhile, and stays if no other can be had."""
        with suppress(BermError):
            fresh = await self._connect()
            self._running[fresh] = 0
            retiring, configured_with = fresh, None
            try:
                while self._configuration and self._configuration is not configured_with:
                    configured_with = self._configuration
                    Diagnostics(read_diagnostics(await fresh.call("ConfigureProvider", configured_with))).raise_errors()
                retiring, self._current = self._current, fresh
            finally:
                self._retire_if_idle(retiring)
        self._calls_left, self._handing_over = CALLS_PER_PROCESS, None

    def _retire_if_idle(self, connection: Connection) -> None:
        if not self._running[connection]:
            del self._running[connection]
            self._closing.append(asyncio.create_task(connection.close()))

    async def close(self) -> None:
        if self._handing_over:
            self._handing_over.cancel()
            await asyncio.wait([self._handing_over])
        await asyncio.gather(*(each.close() for each in self._running), *self._closing)
