"""The client for code that runs on threads: its calls go to an event loop on a thread of its own."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterator
from threading import Lock, Thread
from typing import Any, TypeVar

from berm.kubernetes.access import Access
from berm.kubernetes.client import JSON, Client, Json

T = TypeVar("T")


class BlockingClient:
    """The methods are those of a persistent `Client`, and any thread may call them."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._starting = Lock()
        self._running: tuple[Client, asyncio.AbstractEventLoop, Thread] | None = None

    def request(self, method: str, path: str, body: Any = None, content_type: str = JSON) -> Json:
        return self._wait(self._started()[0].request(method, path, body, content_type))

    def request_unless(self, codes: tuple[int, ...], method: str, path: str, body: Any = None) -> Json | None:
        return self._wait(self._started()[0].request_unless(codes, method, path, body))

    def find(self, path: str) -> Json | None:
        return self._wait(self._started()[0].find(path))

    def list(self, path: str, **query: Any) -> Json:
        return self._wait(self._started()[0].list(path, **query))

    def watch(self, path: str, resource_version: str, **query: str) -> Iterator[tuple[str, Json]]:
        events = self._started()[0].watch(path, resource_version, **query)
        try:
            while event := self._wait(anext(events, None)):
                yield event
        finally:
            self._wait(events.aclose())

    def close(self) -> None:
        if self._running:
            client, loop, thread = self._running
            self._wait(client.close())
            self._running = None
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def _started(self) -> tuple[Client, asyncio.AbstractEventLoop, Thread]:
        with self._starting:
            if self._running is None:
                loop = asyncio.new_event_loop()
                thread = Thread(target=loop.run_forever, daemon=True)
                thread.start()
                self._running = (Client(self.access, is_persistent=True), loop, thread)
            return self._running

    def _wait(self, call: Awaitable[T]) -> T:
        async def run() -> T:
            return await call

        return asyncio.run_coroutine_threadsafe(run(), self._started()[1]).result()
