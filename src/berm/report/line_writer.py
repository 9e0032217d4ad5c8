"""Writes lines from a thread, in batches, so that a slow or closed pipe never holds up or ends an apply."""

from __future__ import annotations

import threading
from collections import deque
from contextlib import suppress
from typing import Self, TextIO

_DELAY = 0.05


class LineWriter:
    """Inside a `with` block a line appears within `_DELAY` seconds; outside one, at once."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._pending: deque[str] = deque()
        self._writing = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        self._closing.clear()
        self._thread = threading.Thread(target=self._drain, name="berm-progress", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()
            self._thread = None
        self.flush()

    def write_line(self, line: str) -> None:
        self._pending.append(line)
        if self._thread is None:
            self.flush()

    def flush(self) -> None:
        with self._writing, suppress(OSError):
            if lines := [self._pending.popleft() for _ in range(len(self._pending))]:
                self._stream.write("\n".join(lines) + "\n")
                self._stream.flush()

    def _drain(self) -> None:
        while not self._closing.wait(_DELAY):
            self.flush()
