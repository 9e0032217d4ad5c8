"""Turns a command's output into lines as it arrives, and remembers the last of them for an error."""

from __future__ import annotations

import codecs
from collections import deque
from collections.abc import Callable
from typing import Protocol

MAX_LINE = 1 << 20
"""A longer line is passed on in pieces, so that memory stays bounded."""
_TAIL_LINES = 50
_MAX_TAIL_LINE = 8192


class _Stream(Protocol):
    async def read(self, size: int, /) -> bytes: ...


class Transcript:
    def __init__(self, output: Callable[[str], None]) -> None:
        self._output = output
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)

    @property
    def tail(self) -> str:
        return "\n".join(self._tail)

    async def follow(self, stream: _Stream) -> None:
        """Returns at the end of the stream."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        pending = ""
        while chunk := await stream.read(1 << 16):
            *lines, pending = (pending + decoder.decode(chunk)).split("\n")
            if len(pending) > MAX_LINE:
                lines.append(pending)
                pending = ""
            for line in lines:
                self._add(line)
        if pending := pending + decoder.decode(b"", final=True):
            self._add(pending)

    def _add(self, line: str) -> None:
        line = line.rstrip("\r")
        # A line is kept whole or not at all: half a secret could not be masked.
        self._tail.append(line if len(line) <= _MAX_TAIL_LINE else f"(a line of {len(line)} characters)")
        self._output(line)
