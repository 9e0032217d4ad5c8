"""How a request can fail without an answer to act on, and when it is tried again."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Fault(Exception):
    """A request failed. The text says why, and holds neither its address nor a secret."""


class Untrusted(Fault):
    """The server's certificate could not be verified."""


class Passing(Fault):
    """Another try may succeed. `wait` is how many seconds the server asked for first."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Retries(Struct, frozen=True):
    count: int = 6
    shortest: float = 0.25
    longest: float = 16

    def run(self, attempt: Callable[[bool], T], announce: Callable[[Passing], object] | None = None) -> T:
        """`attempt` is told whether it is the last one, whose `Passing` is raised."""
        for failures in range(self.count):
            try:
                return attempt(False)
            except Passing as fault:
                if announce:
                    announce(fault)
                # Clients that all paused alike would keep colliding.
                pause = self.shortest * 2 ** min(failures, 30) * (1 + os.urandom(1)[0] / 1024)
                time.sleep(min(max(pause, fault.wait), self.longest))
        return attempt(True)
