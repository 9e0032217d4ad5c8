"""Makes `http.client` strict where it would take a part of a reply, or a hint before it, for the reply."""

from __future__ import annotations

import http.client
import io


class WholeReply(http.client.HTTPResponse):
    def begin(self) -> None:
        self.fp = _WholeLines(self.fp.detach())
        super().begin()
        # The base class skips only 100, and CDNs send 103.
        while 101 < self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _WholeLines(io.BufferedReader):
    """Otherwise a connection that ends among the headers gives an empty body, which can mean "there is no state"."""

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(size)
        if not line.endswith(b"\n"):
            raise http.client.IncompleteRead(b"")
        return line
