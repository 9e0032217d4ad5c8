"""Calls a Kubernetes API server: a few kept-alive connections, each on a thread, behind an asynchronous interface."""

from __future__ import annotations

import asyncio
import http.client
import socket
import ssl
import threading
import zlib
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import urlencode, urlsplit

import msgspec

from berm.diagnostics import BermError, Diagnostic
from berm.providers.kubernetes.kubeconfig import Access, Credentials
from berm.version import VERSION

Json: TypeAlias = dict[str, Any]
APPLY_PATCH = "application/apply-patch+yaml"

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 90
_WATCH_SECONDS = 300
_MAX_THROTTLES = 20
_MAX_PAUSE_SECONDS = 60
_PAGE = 500
_SUMMARIES = {401: "Kubernetes refused the credentials", 403: "Kubernetes denied the request"}


class Unreachable(BermError):
    """No answer came, so nobody knows what the request did."""


class ApiError(BermError):
    """The server's refusal. `causes` are the fields that it blames."""

    def __init__(self, code: int, status: Json) -> None:
        self.code = code
        self.message: str = status.get("message") or f"The server answered with status {code}"
        self.details: Json = status.get("details") or {}
        self.causes: list[Json] = self.details.get("causes") or []
        summary = _SUMMARIES.get(code, "Kubernetes rejected the request")
        super().__init__(Diagnostic(summary, f"{self.message.rstrip('.')}."))


class _Connection(http.client.HTTPConnection):
    """`http.client` cannot check a certificate against another name than the host's."""

    tls: ssl.SSLContext | None = None
    server_name: str | None = None

    def connect(self) -> None:
        super().connect()
        if self.tls:
            self.sock = self.tls.wrap_socket(self.sock, server_hostname=self.server_name)
        self.sock.settimeout(_REPLY_SECONDS)


class Client:
    """Raises `ApiError` and `Unreachable`. Throttled requests are repeated after the pause that the server asks for."""

    def __init__(self, access: Access, connections: int = 10) -> None:
        self.access = access
        self._url = urlsplit(access.server)
        self._threads = ThreadPoolExecutor(connections)
        self._idle: list[_Connection] = []
        self._logging_in = threading.Lock()
        self._credentials: Credentials | None = None

    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: Any
    ) -> Json:
        target = f"{path}?{urlencode(query)}" if query else path
        data = None if body is None else msgspec.json.encode(body)
        headers = {"Content-Type": content_type, "Accept-Encoding": "gzip"}
        loop, renewed = asyncio.get_running_loop(), False
        for _ in range(_MAX_THROTTLES):
            code, pause, reply = await loop.run_in_executor(
                self._threads, self._exchange, method, target, data, headers
            )
            if code == 429 or (code >= 500 and pause):
                await asyncio.sleep(min(int(pause), _MAX_PAUSE_SECONDS) if pause.isdecimal() else 1)
            elif code == 401 and not renewed:
                renewed = True
            else:
                break
        if code >= 300:
            raise ApiError(code, reply)
        return reply

    async def find(self, path: str) -> Json | None:
        """None if there is no such thing."""
        try:
            return await self.request("GET", path)
        except ApiError as refusal:
            if refusal.code != 404:
                raise
            return None

    async def list(self, path: str, **query: Any) -> Json:
        """All pages as one, with the `apiVersion` and `kind` that the server leaves out of items."""
        page = await self.request("GET", path, limit=_PAGE, **query)
        items = page.get("items") or []
        while token := page["metadata"].get("continue"):
            query["continue"] = token
            page = await self.request("GET", path, limit=_PAGE, **query)
            items += page.get("items") or []
        typed = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
        return page | {"items": [typed | item for item in items]}

    async def watch(self, path: str, resource_version: str, **query: str) -> AsyncIterator[tuple[str, Json]]:
        """The events after a list's `resourceVersion`, such as ("MODIFIED", object).

        It ends when the server or the network ends it, within minutes: list again, and watch again.
        """
        loop = asyncio.get_running_loop()
        query |= {"watch": "1", "resourceVersion": resource_version, "timeoutSeconds": str(_WATCH_SECONDS)}
        connection = self._connection()
        reader = ThreadPoolExecutor(1)
        try:
            response = await loop.run_in_executor(reader, self._send, connection, "GET", f"{path}?{urlencode(query)}")
            if response.status >= 300:
                raise ApiError(response.status, _decoded(await loop.run_in_executor(reader, response.read)))
            connection.sock.settimeout(_WATCH_SECONDS + _REPLY_SECONDS)
            with suppress(OSError, http.client.HTTPException):
                while (event := _decoded(await loop.run_in_executor(reader, response.readline))) and "type" in event:
                    if event["type"] == "ERROR":
                        return
                    yield event["type"], event["object"]
        except (OSError, http.client.HTTPException) as cause:
            raise self._unreachable(cause) from None
        finally:
            with suppress(OSError, AttributeError):
                socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)  # Wakes the thread that is reading.
            reader.submit(connection.close)
            reader.shutdown(wait=False)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        while self._idle:
            self._idle.pop().close()

    def _exchange(self, method: str, target: str, data: bytes | None, headers: Json) -> tuple[int, str, Json]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connection()
        was_open, credentials = connection.sock is not None, self._credentials
        try:
            try:
                response = self._send(connection, method, target, data, headers)
            except (ConnectionError, ssl.SSLEOFError):
                if not was_open:
                    raise
                connection.close()  # The server had dropped it while it was idle.
                response = self._send(connection, method, target, data, headers)
            content = response.read()
            if response.getheader("Content-Encoding") == "gzip":
                content = zlib.decompress(content, wbits=31)
        except (OSError, http.client.HTTPException, zlib.error) as cause:
            connection.close()
            raise self._unreachable(cause) from None
        if response.status == 401:
            connection.close()
            if credentials in (None, self._credentials):
                self._credentials = None
        self._idle.append(connection)
        reply = _decoded(content)
        if response.status < 300 and not reply:
            raise self._unreachable("what answers there is not a Kubernetes API server")
        return response.status, response.getheader("Retry-After", ""), reply

    def _send(
        self,
        connection: _Connection,
        method: str,
        target: str,
        data: bytes | None = None,
        headers: Mapping[str, str] = {},
    ) -> http.client.HTTPResponse:
        with self._logging_in:
            credentials = self._credentials = self._credentials or self.access.credentials()
        own = {"Accept": "application/json", "User-Agent": f"berm/{VERSION}", **headers}
        if self._url.scheme == "https":  # As in kubectl, credentials are never sent in the clear.
            connection.tls, own = credentials.tls, own | credentials.headers
        connection.request(method, self._url.path + target, data, own)
        return connection.getresponse()

    def _connection(self) -> _Connection:
        try:
            host, port = self._url.hostname or "", self._url.port or (443 if self._url.scheme == "https" else 80)
            if proxy := self._proxy(host):
                through = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
                if through.scheme != "http" or through.username:
                    raise self._unreachable("Berm supports only an http:// proxy that needs no password")
                connection = _Connection(through.hostname or "", through.port or 80, _CONNECT_SECONDS)
                connection.set_tunnel(host, port)
            else:
                connection = _Connection(host, port, _CONNECT_SECONDS)
        except (ValueError, http.client.InvalidURL):
            raise self._unreachable("its URL, or its proxy's, is malformed") from None
        connection.server_name = self.access.cluster.get("tls-server-name") or host
        return connection

    def _proxy(self, host: str) -> str:
        def setting(name: str) -> str:
            return self.access.environment.get(name.upper()) or self.access.environment.get(name, "")

        if own := self.access.cluster.get("proxy-url"):
            return own
        proxy = setting(f"{self._url.scheme}_proxy")
        exempt = ["localhost", "127.0.0.0/8", "::1", *setting("no_proxy").split(",")]
        return proxy if proxy and not any(_covers(each.strip(), host) for each in exempt) else ""

    def _unreachable(self, cause: Exception | str) -> Unreachable:
        reason = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or cause
        detail = f"No answer from {self.access.server}: {reason}. Check the kubeconfig, its context and the network."
        return Unreachable(Diagnostic("Kubernetes cluster is unreachable", detail))


def _covers(exemption: str, host: str) -> bool:
    from ipaddress import ip_address, ip_network

    with suppress(ValueError):
        return ip_address(host) in ip_network(exemption, strict=False)
    return exemption == "*" or f".{host}".endswith(f".{exemption.lstrip('*.')}")


def _decoded(content: bytes) -> Json:
    """Empty for anything but a JSON object."""
    try:
        return msgspec.json.decode(content, type=dict)
    except msgspec.DecodeError:
        return {}
