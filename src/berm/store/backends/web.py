"""HTTP for the backends that need no SDK: connections, proxies, TLS, retries, and errors that hold no secret.

urllib3 does the work, since it is imported in a fraction of the time that httpx takes.
"""

from __future__ import annotations

import ssl
import time
from collections.abc import Mapping
from random import uniform
from typing import TypeVar
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
import urllib3
from msgspec import Struct

from berm.store.backends.faults import failed, misconfigured
from berm.store.backends.objects import PARALLEL_REQUESTS
from berm.store.backends.options import proxy_for
from berm.version import VERSION

Shape = TypeVar("Shape")

_TIMEOUT = urllib3.Timeout(connect=30, read=120)
_MOST_REDIRECTS = 10


class Retries(Struct, frozen=True):
    count: int = 6
    shortest: float = 0.25
    longest: float = 16


class Reply(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    data: bytes
    place: str

    def decode(self, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(self.data, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise failed("use", self.place, "the reply is not in the form that this service uses") from None


class Web:
    def __init__(
        self, environment: Mapping[str, str], tls: ssl.SSLContext | None = None, retries: Retries | None = None
    ) -> None:
        self._environment = environment
        self._tls = tls
        self._retries = retries or Retries()
        self._pools: dict[str, urllib3.PoolManager] = {}

    def request(
        self, method: str, url: str, place: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        """`place` stands for the URL in messages. Any status is returned, once retries have not improved it."""
        for _ in range(_MOST_REDIRECTS):
            reply = self._retry(method, url, place, headers, body)
            # Following any other redirect would turn a write into a GET, which then seems to succeed.
            if reply.status not in ((301, 302, 303, 307, 308) if method == "GET" else (307, 308)):
                break
            target = urljoin(url, reply.headers.get("Location", ""))
            if urlsplit(target)[:2] != urlsplit(url)[:2]:
                if method != "GET":
                    break
                headers = {}
            url = target
        return reply

    def pool(self, url: str) -> urllib3.PoolManager:
        scheme, host = urlsplit(url)[:2]
        if (origin := f"{scheme}://{host}") not in self._pools:
            if scheme == "https":
                self._tls = self._tls or tls_context(self._environment)
            if proxy := proxy_for(url, self._environment):
                login = urllib3.util.parse_url(proxy).auth
                headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
                self._pools[origin] = urllib3.ProxyManager(
                    proxy, proxy_headers=headers, maxsize=PARALLEL_REQUESTS, ssl_context=self._tls
                )
            else:
                self._pools[origin] = urllib3.PoolManager(maxsize=PARALLEL_REQUESTS, ssl_context=self._tls)
        return self._pools[origin]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()

    def _retry(self, method: str, url: str, place: str, headers: Mapping[str, str], body: bytes | None) -> Reply:
        retries = self._retries
        attempt = 0
        while True:
            pause = retries.shortest * 2 ** min(attempt, 30) * uniform(1, 1.25)
            attempt += 1
            try:
                response = self.pool(url).request(
                    method,
                    url,
                    body=body,
                    headers={"User-Agent": f"berm/{VERSION}", **headers},
                    retries=False,
                    redirect=False,
                    timeout=_TIMEOUT,
                )
            except ValueError:
                raise failed("use", place, "its address, a proxy's, a header or a credential is malformed") from None
            except urllib3.exceptions.HTTPError as cause:
                root = _root_cause(cause)
                if attempt > retries.count or isinstance(root, ssl.SSLCertVerificationError):
                    raise failed("reach", place, str(root) if isinstance(root, OSError) else "no whole reply") from None
            else:
                is_passing = response.status in (408, 429) or (response.status >= 500 and response.status != 501)
                if not is_passing or attempt > retries.count:
                    return Reply(response.status, response.headers, response.data, place)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, int(asked))
            time.sleep(min(pause, retries.longest))


def tls_context(
    environment: Mapping[str, str], authorities: str = "", certificate: str = "", key: str = "", insecure: bool = False
) -> ssl.SSLContext:
    """The arguments are PEM text. With no `authorities`, the system's are trusted."""
    try:
        trusted_file = None if authorities else environment.get("SSL_CERT_FILE") or None
        context = ssl.create_default_context(cafile=trusted_file, cadata=authorities or None)
    except (OSError, ValueError, TypeError):
        raise misconfigured("The CA certificate, or the file that SSL_CERT_FILE names, is not valid PEM.") from None
    # The peers accept certificates that Python's strict mode does not, and many clusters have them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if insecure:
        import warnings

        warnings.filterwarnings("ignore", "Unverified HTTPS request")
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate or key:
        from tempfile import NamedTemporaryFile

        # The ssl module takes a key only from a file.
        with NamedTemporaryFile("w", encoding="utf-8") as file:
            print(certificate, key, sep="\n", file=file, flush=True)
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                detail = "The client certificate and its key must both be given, in PEM, and belong together."
                raise misconfigured(detail) from None
    return context


def basic_authorization(user: str, password: str) -> str:
    return urllib3.make_headers(basic_auth=f"{user}:{password}".encode().decode("latin-1"))["authorization"]


def _root_cause(cause: BaseException) -> BaseException:
    while not isinstance(cause, OSError) and (inner := cause.__cause__ or cause.__context__):
        cause = inner
    return cause
