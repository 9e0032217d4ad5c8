"""Requests over kept-alive connections, with redirects that leak no credential.

It stands on `http.client`, since importing urllib3 or httpx takes as long as the peers need for a whole small command.
"""

from __future__ import annotations

import http.client
import select
import socket
import ssl
import time
import zlib
from binascii import b2a_base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from threading import Lock
from typing import cast
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from berm.net.proxies import proxy_for
from berm.net.replies import WholeReply
from berm.net.retries import Fault, Passing, Untrusted
from berm.net.tls import quick_context, tls_context
from berm.version import VERSION

MOST_REDIRECTS = 10
_CONNECT_SECONDS = 30
# Gateways forget a quiet connection without a word, and a request on it would then wait for its whole timeout.
_IDLE_SECONDS = 20
_CHUNK_BYTES = 1 << 20
_PORTS = {"http": 80, "https": 443}
_PUBLIC_HEADERS = ("accept", "accept-encoding")
_MALFORMED = "its address, a proxy's, a header or a credential is malformed"

Origin = tuple[str, str, int]


class TooLarge(Fault):
    """A reply is longer than its reader allows."""


def origin(url: str) -> Origin:
    """The scheme, host and port. Raises `ValueError` unless it is an HTTP or HTTPS address."""
    address = urlsplit(url)
    if address.scheme not in _PORTS or not address.hostname or address.port == 0:
        raise ValueError
    return address.scheme, address.hostname, address.port or _PORTS[address.scheme]


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + b2a_base64(f"{user}:{password}".encode(), newline=False).decode()


class Response:
    """Its body can be read once, inside the block that `Client.open` began."""

    def __init__(self, url: str, raw: http.client.HTTPResponse) -> None:
        self.url = url
        self.status = raw.status
        self.headers = cast("Mapping[str, str]", raw.headers)
        """Names match in any case."""
        self._raw = raw

    def raise_if_passing(self) -> None:
        if self.status in (408, 429) or (self.status >= 500 and self.status != 501):
            wait = self.headers.get("Retry-After", "")
            raise Passing(f"answered {self.shown_status}", int(wait) if wait.isdecimal() and len(wait) < 10 else 0)

    @property
    def shown_status(self) -> str:
        return f"{self.status} {http.client.responses.get(self.status, '')}".strip()

    def chunks(self, limit: int) -> Iterator[bytes]:
        """The body as it was sent, and as it arrives."""
        size = 0
        while True:
            if size + (self._raw.length or 0) > limit:
                raise TooLarge(f"it sends over {limit >> 20} MB, which is the limit")
            with _translating("was cut off before its end"):
                chunk = self._raw.read1(_CHUNK_BYTES)
                if not chunk and self._raw.length:
                    raise http.client.IncompleteRead(b"")
            if not chunk:
                self._raw.close()
                return
            size += len(chunk)
            yield chunk

    def read(self, limit: int) -> bytes:
        """The whole body, decompressed."""
        data = b"".join(self.chunks(limit))
        if not data or self.headers.get("Content-Encoding", "").lower() != "gzip":
            return data
        inflating = zlib.decompressobj(zlib.MAX_WBITS | 16)
        with suppress(zlib.error):
            data = inflating.decompress(data, limit + 1)
        if len(data) > limit:
            raise TooLarge(f"it sends over {limit >> 20} MB, which is the limit")
        if not inflating.eof:
            raise Passing("was cut off before its end (its compression is broken)")
        return data


class Client:
    """Safe to use from several threads. Every failure is a `Fault`."""

    def __init__(self, environment: Mapping[str, str], tls: ssl.SSLContext | None = None) -> None:
        self._environment = environment
        self._tls = tls
        self._idle: dict[Origin, list[tuple[http.client.HTTPConnection, float]]] = {}
        self._guard = Lock()

    @contextmanager
    def open(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        timeout: float | None = 120,
        redirects: bool = True,
    ) -> Iterator[Response]:
        """One try. `timeout` is the longest silence. A redirect that may not be followed is given as it is."""
        for _ in range(MOST_REDIRECTS):
            with self._exchange(method, url, headers, body, timeout) as response:
                target = _redirect(method, response) if redirects else None
                if target is None:
                    yield response
                    return
            if not _is_same_server(url, target):
                headers = {name: value for name, value in headers.items() if name.lower() in _PUBLIC_HEADERS}
            url = target
        raise Fault(f"it redirects over {MOST_REDIRECTS} times")

    def close(self) -> None:
        with self._guard:
            while self._idle:
                for connection, _ in self._idle.popitem()[1]:
                    connection.close()

    @contextmanager
    def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, timeout: float | None
    ) -> Iterator[Response]:
        with _translating("could not be reached"):
            place, address = origin(url), urlsplit(url)
            proxy = urlsplit(chosen) if (chosen := proxy_for(url, self._environment)) else None
            connection = self._reused(place) or self._connect(place, proxy, timeout)
        try:
            with _translating("could not be reached"):
                target = quote((address.path or "/") + (address.query and f"?{address.query}"), "%/?:@!$&'()*+,;=[]")
                own = {"User-Agent": f"berm/{VERSION}"} | _login(address, "Authorization")
                if proxy and place[0] == "http":
                    target = f"http://{address.netloc.rpartition('@')[2]}{target}"
                    own |= _login(proxy, "Proxy-Authorization")
                connection.sock.settimeout(timeout)
                raw = _send(connection, method, target, own | {k.title(): v for k, v in headers.items()}, body)
            with raw:
                yield Response(url, raw)
                is_reusable = not raw.will_close and (raw.closed or raw.length == 0)
        except BaseException:
            connection.close()
            raise
        if is_reusable:
            with self._guard:
                self._idle.setdefault(place, []).append((connection, time.monotonic()))
        else:
            connection.close()

    def _reused(self, place: Origin) -> http.client.HTTPConnection | None:
        with self._guard:
            while self._idle.get(place):
                connection, since = self._idle[place].pop()
                # With no request under way, there is something to read only if the server has hung up.
                hung_up = select.poll()
                hung_up.register(connection.sock, select.POLLIN)
                if time.monotonic() - since < _IDLE_SECONDS and not hung_up.poll(0):
                    return connection
                connection.close()
        return None

    def _connect(self, place: Origin, proxy: SplitResult | None, timeout: float | None) -> http.client.HTTPConnection:
        timeout = min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)
        if self._tls is None and "https" in (place[0], proxy and proxy.scheme):
            with suppress(ssl.SSLCertVerificationError):
                if self._quick_tls:
                    return _dial(place, proxy, timeout, self._quick_tls, self._quick_tls)
            self._tls = self._system_tls
        return _dial(place, proxy, timeout, self._tls, self._system_tls if proxy and proxy.scheme == "https" else None)

    @cached_property
    def _quick_tls(self) -> ssl.SSLContext | None:
        return quick_context(self._environment)

    @cached_property
    def _system_tls(self) -> ssl.SSLContext:
        return tls_context(self._environment)


def _dial(
    place: Origin,
    proxy: SplitResult | None,
    timeout: float,
    tls: ssl.SSLContext | None,
    proxy_tls: ssl.SSLContext | None,
) -> http.client.HTTPConnection:
    scheme, host, port = place
    if proxy and proxy.scheme not in _PORTS:
        raise Fault("only an http:// or https:// proxy can be used")
    connection = http.client.HTTPConnection(host, port)
    connection.default_port = _PORTS[scheme]
    connection.auto_open = 0
    connection.response_class = WholeReply
    first_host, first_port = origin(proxy.geturl())[1:] if proxy else (host, port)
    # As bytes, a name that is ASCII already saves loading the IDNA codec.
    name = cast("str", first_host.encode("ascii" if first_host.isascii() else "idna"))
    connection.sock = socket.create_connection((name, first_port), timeout)
    try:
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if proxy and proxy_tls and proxy.scheme == "https":
            connection.sock = proxy_tls.wrap_socket(connection.sock, server_hostname=first_host)
        if tls and scheme == "https":
            if proxy:
                _tunnel(connection, _login(proxy, "Proxy-Authorization"))
            connection.sock = _secured(connection.sock, tls, host)
    except BaseException:
        connection.close()
        raise
    return connection


def _tunnel(connection: http.client.HTTPConnection, login: Mapping[str, str]) -> None:
    host = f"[{connection.host}]" if ":" in connection.host else connection.host.encode("idna").decode()
    authority = f"{host}:{connection.port}"
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}", *map(": ".join, login.items()), "", ""]
    connection.sock.sendall("\r\n".join(lines).encode())
    with WholeReply(connection.sock, method="CONNECT") as answer:
        answer.begin()
    if answer.status >= 500:
        raise Passing(f"could not be reached (the proxy answered {answer.status})")
    if answer.status != 200:
        raise Fault(f"the proxy answered {answer.status}. Check its address and credentials")


def _secured(plain: socket.socket, tls: ssl.SSLContext, host: str) -> socket.socket:
    if not isinstance(plain, ssl.SSLSocket):
        return tls.wrap_socket(plain, server_hostname=host)
    from urllib3.util.ssltransport import SSLTransport  # The ssl module cannot run TLS inside TLS.

    return cast("socket.socket", SSLTransport(plain, tls, host))


def _send(
    connection: http.client.HTTPConnection, method: str, target: str, headers: dict[str, str], body: bytes | None
) -> http.client.HTTPResponse:
    # In parts, since a timeout covers a whole part, and a large state on a slow line takes minutes.
    parts = body and (body[start : start + _CHUNK_BYTES] for start in range(0, len(body), _CHUNK_BYTES))
    if body is not None:
        headers["Content-Length"] = str(len(body))
    # A server may refuse a request, and hang up, before it has all of it. Its answer is still there to read.
    with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
        connection.request(method, target, parts, headers)
    return connection.getresponse()


def _redirect(method: str, response: Response) -> str | None:
    # Following any other redirect would turn a write into a GET, which then seems to succeed.
    if response.status not in ((301, 302, 303, 307, 308) if method == "GET" else (307, 308)):
        return None
    if not (location := response.headers.get("Location")):
        return None
    try:
        target = urljoin(response.url, location)
        source, destination = origin(response.url), origin(target)
    except ValueError:
        raise Fault("it redirects to something that is not an HTTP or HTTPS address") from None
    if source[0] == "https" and destination[0] != "https":
        raise Fault("it redirects from HTTPS to plain HTTP")
    return target if method == "GET" or _is_same_server(response.url, target) else None


def _is_same_server(url: str, target: str) -> bool:
    """A move to HTTPS counts. Without its credentials, a request for a private state may be answered with 404."""
    source, destination = origin(url), origin(target)
    return source == destination or (source, destination) == (("http", source[1], 80), ("https", source[1], 443))


def _login(address: SplitResult, header: str) -> dict[str, str]:
    if address.username is None:
        return {}
    return {header: basic_authorization(unquote(address.username), unquote(address.password or ""))}


@contextmanager
def _translating(problem: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as cause:
        raise Untrusted(f"certificate verify failed: {cause.verify_message}") from None
    except (ValueError, http.client.InvalidURL):
        raise Fault(_MALFORMED) from None
    except OSError as cause:
        raise Passing(f"{problem} ({cause.strerror or cause})") from None
    except http.client.HTTPException:
        raise Passing(f"{problem} (no whole reply came)") from None
