"""Calls to a backend that run beside the caller's own, so that their round trips overlap."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")


class Errands:
    """They run in order on one thread, since each further connection costs more round trips than it saves."""

    def __init__(self) -> None:
        self._thread: ThreadPoolExecutor | None = None

    def start(self, action: Callable[[], T]) -> Callable[[], T]:
        """Returns what waits for the result. A failure is raised only there."""
        from concurrent.futures import ThreadPoolExecutor

        self._thread = self._thread or ThreadPoolExecutor(1)
        return self._thread.submit(action).result

    def finish(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            thread.shutdown()
