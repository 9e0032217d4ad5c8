"""One HTTP/1.1 connection on the event loop, direct or through a proxy.

The asynchronous HTTP libraries take longer to import than a plan may, and `http.client` on threads costs more CPU
for a request than the rest of Berm spends on the object.
"""

from __future__ import annotations

import asyncio
import base64
import ssl
import time
import zlib
from collections.abc import AsyncIterator, Iterable
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Struct

from berm.kubernetes.access import Access
from berm.net.proxies import proxy_for

BROKEN = (OSError, EOFError, ValueError, zlib.error, asyncio.LimitOverrunError)
"""What a connection raises."""
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_BUFFER_BYTES = 1 << 20
_IDLE_SECONDS = 30
"""Load balancers forget a quiet connection without a word, as while a person reads the plan."""


class Head(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    """By lower-case name. Repeated ones are joined with newlines."""


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._used = time.monotonic()

    @classmethod
    async def open(cls, access: Access, tls: ssl.SSLContext) -> Connection:
        server = urlsplit(access.server)
        host, port = _place(server)
        proxy = _proxy(access)
        connection = cls(*await asyncio.open_connection(*_place(proxy or server), limit=_BUFFER_BYTES))
        try:
            if proxy:
                await connection._tunnel(proxy, host, port, tls)
            if server.scheme == "https":
                await connection._writer.start_tls(tls, server_hostname=access.cluster.get("tls-server-name") or host)
        except BaseException:
            connection.close()
            raise
        return connection

    @property
    def is_reusable(self) -> bool:
        is_closed = self._reader.at_eof() or self._writer.is_closing()
        return not is_closed and time.monotonic() - self._used < _IDLE_SECONDS

    def close(self) -> None:
        self._writer.transport.abort()

    async def ask(self, method: str, target: str, headers: Iterable[tuple[str, str]], body: bytes = b"") -> Head:
        self._used = time.monotonic()
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers])
        self._writer.write(f"{method} {target} HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        while True:
            first, *rest = (await self._reader.readuntil(b"\r\n\r\n"))[:-4].decode(errors="replace").split("\r\n")
            if not (first.startswith("HTTP/1.") and first[9:12].isdecimal()):
                raise ConnectionError("what answers there does not speak HTTP")
            if (status := int(first[9:12])) >= 200:
                break
        found = {"connection": "close"} if first.startswith("HTTP/1.0") else {}
        for line in rest:
            name, _, value = line.partition(":")
            name, value = name.lower(), value.strip()
            found[name] = f"{found[name]}\n{value}" if name in found else value
        return Head(status, found)

    async def body(self, head: Head) -> bytes:
        content = b"".join([piece async for piece in self.pieces(head)])
        return zlib.decompress(content, wbits=31) if head.headers.get("content-encoding") == "gzip" else content

    async def pieces(self, head: Head) -> AsyncIterator[bytes]:
        """The body, as it arrives."""
        reader, headers = self._reader, head.headers
        if "chunked" in headers.get("transfer-encoding", "").lower():
            while size := int((await reader.readuntil(b"\r\n")).partition(b";")[0], 16):
                yield (await reader.readexactly(size + 2))[:-2]
            while await reader.readuntil(b"\r\n") != b"\r\n":
                pass
        elif "content-length" in headers or head.status in (204, 304):
            yield await reader.readexactly(int(headers.get("content-length", 0)))
        else:
            while piece := await reader.read(_BUFFER_BYTES):
                yield piece
        if "close" in headers.get("connection", "").lower():
            self.close()

    async def _tunnel(self, proxy: SplitResult, host: str, port: int, tls: ssl.SSLContext) -> None:
        login = [unquote(proxy.username).encode(), unquote(proxy.password or "").encode()] if proxy.username else []
        if proxy.scheme.startswith("socks5"):
            await self._socks_tunnel(login, host, port)
            return
        if proxy.scheme == "https":  # As in kubectl, it is trusted on the same terms as the cluster.
            await self._writer.start_tls(tls, server_hostname=proxy.hostname)
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        headers = [("Host", target)]
        headers += [("Proxy-Authorization", f"Basic {base64.b64encode(b':'.join(login)).decode()}")] if login else []
        if (status := (await self.ask("CONNECT", target, headers)).status) >= 300:
            raise ConnectionError(f"the proxy answered with status {status}")

    async def _socks_tunnel(self, login: list[bytes], host: str, port: int) -> None:
        """RFC 1928, with the passwords of RFC 1929. The proxy resolves the name."""

        async def exchange(message: bytes, *accepted: int) -> int:
            self._writer.write(message)
            if (answer := (await self._reader.readexactly(2))[1]) not in accepted:
                raise ConnectionError(f"the SOCKS proxy refused, with code {answer}")
            return answer

        def counted(text: bytes) -> bytes:
            return bytes([len(text)]) + text

        methods = b"\0\2" if login else b"\0"
        if await exchange(b"\5" + counted(methods), *methods):
            await exchange(b"\1" + b"".join(map(counted, login)), 0)
        await exchange(b"\5\1\0\3" + counted(host.encode("idna")) + port.to_bytes(2), 0)
        _, address_type, first = await self._reader.readexactly(3)
        await self._reader.readexactly({1: 3, 4: 15}.get(address_type, first) + 2)


def _place(url: SplitResult) -> tuple[str, int]:
    if url.scheme not in _PORTS or not url.hostname:
        raise ValueError
    return url.hostname, url.port or _PORTS[url.scheme]


def _proxy(access: Access) -> SplitResult | None:
    proxy = str(access.cluster.get("proxy-url") or proxy_for(access.server, access.environment) or "")
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
