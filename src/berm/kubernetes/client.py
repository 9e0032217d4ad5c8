"""Calls a Kubernetes API server over a few kept-alive connections. A client belongs to one event loop."""

from __future__ import annotations

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, MutableSequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from berm.diagnostics import BermError, Diagnostic
from berm.kubernetes.access import Access, Credentials
from berm.kubernetes.connection import BROKEN, Connection, Head
from berm.version import VERSION

Json: TypeAlias = dict[str, Any]
_Headers: TypeAlias = list[tuple[str, str]]
JSON = "application/json"
APPLY_PATCH = "application/apply-patch+yaml"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

_CONNECT_SECONDS = 30
_REPLY_SECONDS = 120
_WATCH_SECONDS = 300
_MAX_THROTTLES = 20
_MAX_PAUSE_SECONDS = 60
_RETRY_SECONDS = (0.25, 0.5, 1, 2, 4, 8)
_FEW_CONNECTIONS = 10
_HANDSHAKE_SECONDS = 0.0025
"""The CPU time that one more connection costs the two sides."""
_PAGE = 500
_NAMES_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_SUMMARIES = {401: "Kubernetes refused the credentials", 403: "Kubernetes denied the request"}


class Unreachable(BermError):
    """No answer came, so nobody knows what the request did."""


class ApiError(BermError):
    """The server's refusal. `causes` are the fields that it blames."""

    def __init__(self, code: int, status: Json) -> None:
        self.code = code
        self.message = str(status.get("message") or f"The server answered with status {code}")
        self.details: Json = details if isinstance(details := status.get("details"), dict) else {}
        self.causes: list[Json] = self.details.get("causes") or []
        summary = _SUMMARIES.get(code, "Kubernetes rejected the request")
        super().__init__(Diagnostic(summary, f"{self.message.rstrip('.')}."))


def api_path(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


def path_of(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    collection = _collection(api_version, plural, namespace)
    return f"{collection}/{quote(name, safe='')}" if name else collection


@lru_cache
def _collection(api_version: str, plural: str, namespace: str) -> str:
    within = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{api_path(api_version)}{within}/{quote(plural)}"


_query_text = lru_cache(urlencode)


class Client:
    """Raises `ApiError` and `Unreachable`. Throttled requests are repeated after the pause that the server asks for.

    `is_persistent` repeats any request after a broken connection or a server's error, for callers whose writes are all
    conditional or idempotent. Otherwise only reads and dry runs are, and only once the server has been reached.
    """

    def __init__(self, access: Access, most_connections: int = _FEW_CONNECTIONS, is_persistent: bool = False) -> None:
        self.access = access
        self._server = access.server
        self._most = most_connections
        self._is_persistent = is_persistent
        self._idle: list[tuple[Connection, Credentials]] = []
        self._busy = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._round_trip = 0.0
        """The shortest so far."""
        self._is_answering = False
        self._logging_in = asyncio.Lock()
        self._credentials: Credentials | None = None

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = JSON,
        *,
        accept: str = JSON,
        warnings: MutableSequence[str] | None = None,
        **query: Any,
    ) -> Json:
        """`warnings` gets the server's, such as that an API version is deprecated."""
        target = f"{path}?{_query_text(tuple(query.items()))}" if query else path
        data = b"" if body is None else msgspec.json.encode(body)
        headers = [("Accept", accept), ("Content-Type", content_type), ("Accept-Encoding", "gzip")]
        # A request keeps its turn while it pauses, so a server that throttles gets fewer.
        async with self._turn():
            head, reply = await self._insist(method, target, headers, data, method == "GET" or "dryRun" in query)
        if head.status >= 300:
            raise ApiError(head.status, reply)
        if not reply:
            raise self._unreachable("what answers there is not a Kubernetes API server")
        if warnings is not None and "warning" in head.headers:
            said = re.findall(r'299 \S+ "((?:[^"\\]|\\.)*)"', head.headers["warning"])
            warnings += [re.sub(r"\\(.)", r"\1", each) for each in said]
        return reply

    async def request_unless(self, codes: tuple[int, ...], method: str, path: str, body: Any = None) -> Json | None:
        """None if the server refuses with one of these."""
        try:
            return await self.request(method, path, body)
        except ApiError as refusal:
            if refusal.code not in codes:
                raise
            return None

    async def find(self, path: str) -> Json | None:
        return await self.request_unless((404,), "GET", path)

    async def list(self, path: str, *, names_only: bool = False, **query: Any) -> Json:
        """All pages as one, with the `apiVersion` and `kind` that the server leaves out of items."""
        accept = _NAMES_ONLY if names_only else JSON
        page = await self.request("GET", path, accept=accept, limit=_PAGE, **query)
        items = page.get("items") or []
        while token := page["metadata"].get("continue"):
            query["continue"] = token
            page = await self.request("GET", path, accept=accept, limit=_PAGE, **query)
            items += page.get("items") or []
        typed = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
        return page | {"items": [typed | item for item in items]}

    async def watch(self, path: str, resource_version: str, **query: str) -> AsyncGenerator[tuple[str, Json], None]:
        """The events after a list's `resourceVersion`, such as ("MODIFIED", object).

        It ends when the server or the network ends it, within minutes: list again, and watch again.
        """
        query |= {"watch": "1", "resourceVersion": resource_version, "timeoutSeconds": str(_WATCH_SECONDS)}
        credentials = await self._logged_in()
        connection, unfinished = await self._connect(credentials), b""
        # By closing, since a timeout that cancels would hit whatever the caller is doing.
        alarm = asyncio.get_running_loop().call_later(_WATCH_SECONDS + _REPLY_SECONDS, connection.close)
        try:
            head = await self._ask(connection, credentials, "GET", f"{path}?{urlencode(query)}", [("Accept", JSON)])
            if head.status >= 300:
                raise ApiError(head.status, _decoded(await connection.body(head)))
            with suppress(*BROKEN):
                async for piece in connection.pieces(head):
                    *lines, unfinished = (unfinished + piece).split(b"\n")
                    for event in map(_decoded, lines):
                        if event.get("type", "ERROR") == "ERROR":
                            return
                        yield event["type"], event["object"]
        except BROKEN as cause:
            raise self._unreachable(cause) from None
        finally:
            alarm.cancel()
            connection.close()

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()
        await asyncio.sleep(0)  # The loop closes the sockets.

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Another connection is opened while the waiting that it saves is more than its handshake costs."""
        saved = len(self._waiting) * self._round_trip / max(self._busy, 1) ** 2
        is_cheap = self._idle or self._busy < _FEW_CONNECTIONS or saved > _HANDSHAKE_SECONDS
        if self._busy < self._most and is_cheap:
            self._busy += 1
        else:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self._pass_turn()
                raise
        try:
            yield
        finally:
            self._pass_turn()

    def _pass_turn(self) -> None:
        while self._waiting and self._busy <= self._most:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                return
        self._busy -= 1

    async def _insist(
        self, method: str, target: str, headers: _Headers, data: bytes, is_read: bool
    ) -> tuple[Head, Json]:
        pauses, throttles, renewed = iter(_RETRY_SECONDS), 0, False
        while True:
            credentials = await self._logged_in()
            try:
                head, reply = await self._exchange(credentials, method, target, headers, data)
            except Unreachable as lost:
                is_repeatable = self._is_persistent or (is_read and self._is_answering)
                if isinstance(lost, _Misconfigured) or not is_repeatable or not (pause := next(pauses, 0)):
                    self._is_answering &= not is_repeatable  # Or each of those that wait would try as long.
                    raise
                await asyncio.sleep(pause)
                continue
            asked = head.headers.get("retry-after", "")
            is_throttled = head.status == 429 or (head.status >= 500 and asked)
            if is_throttled:  # The pauses leave connections idle and requests waiting, which would open more.
                self._most = min(self._most, _FEW_CONNECTIONS)
            if head.status == 401 and not renewed:
                renewed = True
                self._credentials = None if self._credentials is credentials else self._credentials
            elif is_throttled and (throttles := throttles + 1) < _MAX_THROTTLES:
                await asyncio.sleep(min(int(asked[:9]), _MAX_PAUSE_SECONDS) if asked.isdecimal() else 1)
            elif head.status >= 500 and self._is_persistent and (pause := next(pauses, 0)):
                await asyncio.sleep(pause)
            else:
                return head, reply

    async def _exchange(
        self, credentials: Credentials, method: str, target: str, headers: _Headers, data: bytes
    ) -> tuple[Head, Json]:
        kept = self._take_idle(credentials)
        while True:
            connection, head = kept or await self._connect(credentials), None
            began = time.monotonic()
            try:
                async with asyncio.timeout(_REPLY_SECONDS):
                    head = await self._ask(connection, credentials, method, target, headers, data)
                    content = await connection.body(head)
                break
            except BaseException as cause:
                connection.close()
                if not isinstance(cause, BROKEN):
                    raise
                if head or not kept or isinstance(cause, TimeoutError):
                    raise self._unreachable(cause) from None
                kept = None  # The server had dropped it while it was idle.
        took = time.monotonic() - began
        self._round_trip, self._is_answering = min(self._round_trip or took, took), True
        self._idle.append((connection, credentials))
        return head, _decoded(content)

    def _take_idle(self, credentials: Credentials) -> Connection | None:
        """A connection that was opened with earlier credentials may stand on an expired certificate."""
        while self._idle:
            connection, opened_with = self._idle.pop()
            if connection.is_reusable and opened_with is credentials:
                return connection
            connection.close()
        return None

    async def _logged_in(self) -> Credentials:
        if self._credentials is None:
            async with self._logging_in:
                if self._credentials is None:
                    log_in = self.access.credentials
                    self._credentials = await asyncio.to_thread(log_in) if self.access.user.get("exec") else log_in()
        return self._credentials

    async def _connect(self, credentials: Credentials) -> Connection:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await Connection.open(self.access, credentials.tls)
        except ValueError as cause:  # A certificate that is not trusted is one too.
            reason = getattr(cause, "verify_message", "its URL, or its proxy's, is malformed")
            raise _Misconfigured(*self._unreachable(reason).diagnostics) from None
        except BROKEN as cause:
            raise self._unreachable(cause) from None

    async def _ask(
        self,
        connection: Connection,
        credentials: Credentials,
        method: str,
        target: str,
        own: _Headers,
        data: bytes = b"",
    ) -> Head:
        url = urlsplit(self._server)
        headers = [("Host", url.netloc), ("User-Agent", f"berm/{VERSION}"), *own]
        if url.scheme == "https":  # As in kubectl, credentials are never sent in the clear.
            headers += credentials.headers
        return await connection.ask(method, url.path + target, headers, data)

    def _unreachable(self, cause: BaseException | str) -> Unreachable:
        detail = f"No answer from {self._server}: {_reason(cause)}. Check the kubeconfig and the network."
        return Unreachable(Diagnostic("Kubernetes cluster is unreachable", detail))


class _Misconfigured(Unreachable):
    """Trying again cannot help."""


def _reason(cause: BaseException | str) -> str:
    if isinstance(cause, str):
        return cause
    if isinstance(cause, TimeoutError):
        return "it timed out"
    if isinstance(cause, ConnectionRefusedError):
        return "the connection was refused"
    return (isinstance(cause, OSError) and (cause.strerror or str(cause))) or "the reply was cut short or malformed"


def _decoded(content: bytes) -> Json:
    """Empty for anything but a JSON object."""
    try:
        return msgspec.json.decode(content, type=dict)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {}
