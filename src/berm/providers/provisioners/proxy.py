"""Carries an SSH connection through an HTTP or HTTPS proxy, with CONNECT."""

from __future__ import annotations

import asyncio
from base64 import b64encode
from collections.abc import Callable
from typing import Any

from berm.providers.provisioners.connection import Proxy

_MAX_REPLY = 1 << 16


class ProxyTunnel:
    """Has the one method that asyncssh calls on a tunnel."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy

    async def create_connection(self, new_session: Callable[[], Any], host: str, port: int) -> tuple[Any, Any]:
        proxy = self._proxy
        name = f"[{host}]" if ":" in host else host.encode("idna").decode()
        lines = [f"CONNECT {name}:{port} HTTP/1.1", f"Host: {name}:{port}"]
        if proxy.user:
            lines.append(f"Proxy-Authorization: Basic {b64encode(f'{proxy.user}:{proxy.password}'.encode()).decode()}")
        transport, reply = await asyncio.get_running_loop().create_connection(
            _Reply, proxy.name, proxy.port, ssl=proxy.tls or None
        )
        try:
            transport.write("\r\n".join([*lines, "", ""]).encode())
            await reply.complete.wait()
            head, ended, early = reply.received.partition(b"\r\n\r\n")
            status = head.partition(b"\r\n")[0].decode(errors="replace")
            if not ended or not status.partition(" ")[2].startswith("2") or transport.is_closing():
                raise ConnectionError(f"the proxy answered {status[:200]!r}")
        except BaseException:
            transport.abort()
            raise
        session = new_session()
        transport.set_protocol(session)
        session.connection_made(transport)
        if early:  # The server's greeting can arrive together with the proxy's reply.
            session.data_received(early)
        return transport, session


class _Reply(asyncio.Protocol):
    def __init__(self) -> None:
        self.received = b""
        self.complete = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.received += data
        if b"\r\n\r\n" in self.received or len(self.received) > _MAX_REPLY:
            self.complete.set()

    def connection_lost(self, cause: Exception | None) -> None:
        self.complete.set()
