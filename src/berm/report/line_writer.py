"""Writes lines from a thread, in batches, so that a slow or closed pipe never holds up or ends an apply."""

from __future__ import annotations

import threading
from collections import deque
from contextlib import suppress
from typing import TextIO

from berm.report.background import Background

_DELAY = 0.05


class LineWriter(Background):
    """Inside a `with` block a line appears within `_DELAY` seconds; outside one, at once."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._pending: deque[str] = deque()
        self._writing = threading.Lock()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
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

    def _run(self) -> None:
        while not self._closing.wait(_DELAY):
            self.flush()
