"""HTTP for installation: retries, size limits, and credentials that go only to the origin they were meant for."""

from __future__ import annotations

import hashlib
import os
import ssl
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import httpx
import msgspec

from berm.diagnostics import BermError, Diagnostic, error
from berm.install.cli_config import CliConfig
from berm.install.files import MAX_DOCUMENT_BYTES
from berm.install.module_sources import redact
from berm.install.session import Progress, Unreachable
from berm.version import VERSION

T = TypeVar("T")

MAX_DOWNLOAD_BYTES = 4 << 30
_MAX_REDIRECTS = 10
_STALL_SECONDS = 60
_FIRST_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 30
_PROGRESS_SECONDS = 2


class Refused(BermError):
    """The server answered, with a status that asking again will not change."""

    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self.headers = response.headers
        advice = "Check the credentials for this host." if self.status in (401, 403) else "Check the address."
        super().__init__(
            Diagnostic("Request refused", f"{_shown(response.url)} answered {_status(response)}. {advice}")
        )


class Reply(msgspec.Struct, frozen=True):
    url: str
    """After redirects."""
    headers: Mapping[str, str]
    content: bytes

    def decode(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.content, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as cause:
            raise invalid_response(self.url, str(cause)) from None


class _Transient(Exception):
    def __init__(self, problem: str, wait_seconds: float = 0) -> None:
        self.problem = problem
        self.wait_seconds = wait_seconds


def invalid_response(url: str, problem: str) -> BermError:
    return error("Invalid response", f"{redact(url)} does not follow the protocol: {problem}. Check the address.")


def resolve(base: str, reference: str) -> str:
    return str(_parse(reference, base))


def same_origin(first: str, second: str) -> bool:
    one, other = _parse(first), _parse(second)
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def bearer(token: str) -> str:
    return token and f"Bearer {token}"


def basic(username: str, password: str) -> str:
    from base64 import b64encode

    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


class Web:
    """One pool of connections, shared by threads."""

    def __init__(self, config: CliConfig, progress: Progress) -> None:
        self._config = config
        self._progress = progress
        self._client = httpx.Client(verify=_trust(config.environment), headers={"User-Agent": f"Berm/{VERSION}"})

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, authorization: str = "", accept: str = "*/*") -> Reply:
        return self._retrying(
            url, self._config.retries, lambda: self._exchange(url, authorization, {"Accept": accept}, _read)
        )

    def find(self, url: str, authorization: str = "") -> Reply | None:
        """None if the server has no such thing."""
        try:
            return self.get(url, authorization)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def post(self, url: str, form: Mapping[str, str]) -> Reply:
        """Neither repeated nor redirected: the form holds a secret that works once."""
        return self._retrying(url, 0, lambda: self._exchange(url, "", {"Accept": "application/json"}, _read, form))

    def download(self, url: str, path: Path, label: str, authorization: str = "", retries: int | None = None) -> str:
        """Returns the file's SHA-256."""

        def save(response: httpx.Response) -> str:
            digest = hashlib.sha256()
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else 0
            reported = time.monotonic()
            with path.open("wb") as file:
                for chunk in response.iter_raw():
                    _limit(response, max(total, response.num_bytes_downloaded), MAX_DOWNLOAD_BYTES)
                    digest.update(chunk)
                    file.write(chunk)
                    if time.monotonic() - reported > _PROGRESS_SECONDS:
                        reported = time.monotonic()
                        whole = f" of {total >> 20}" if total else ""
                        self._progress(f"- Downloading {label}: {file.tell() >> 20}{whole} MB")
            return digest.hexdigest()

        return self._retrying(
            url,
            self._config.download_retries if retries is None else retries,
            lambda: self._exchange(url, authorization, {"Accept-Encoding": "identity"}, save, timeout=_STALL_SECONDS),
        )

    def _retrying(self, url: str, retries: int, attempt: Callable[[], T]) -> T:
        failures = 0
        while True:
            try:
                return attempt()
            except _Transient as failure:
                problem = f"{_shown(_parse(url))} {failure.problem}"
                if failures >= retries:
                    detail = f"{problem}. Check the network and any proxy, then try again."
                    raise Unreachable(Diagnostic("Network request failed", detail)) from None
                self._progress(f"- Retrying: {problem}")
                time.sleep(min(max(failure.wait_seconds, _FIRST_BACKOFF_SECONDS * 2**failures), _MAX_BACKOFF_SECONDS))
                failures += 1

    def _exchange(
        self,
        url: str,
        authorization: str,
        headers: dict[str, str],
        consume: Callable[[httpx.Response], T],
        form: Mapping[str, str] | None = None,
        timeout: int = 0,
    ) -> T:
        target = _parse(url)
        for _ in range(_MAX_REDIRECTS):
            private = {"Authorization": authorization} if authorization and same_origin(url, str(target)) else {}
            answered = False
            try:
                with self._client.stream(
                    "POST" if form else "GET",
                    target,
                    data=form,
                    headers=headers | private,
                    timeout=timeout or self._config.timeout_seconds or None,
                ) as response:
                    answered = True
                    if form or not response.has_redirect_location:
                        _check_status(response)
                        return consume(response)
                    target = _redirect(response)
            except httpx.HTTPError as cause:
                if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                    detail = f"{target.host} is not trusted: {cause}. For a private authority, set SSL_CERT_FILE."
                    raise error("Invalid TLS certificate", detail) from None
                problem = "was cut off before its end" if answered else "could not be reached"
                raise _Transient(f"{problem} ({redact(str(cause)) or type(cause).__name__})") from None
        raise invalid_response(url, f"it redirects over {_MAX_REDIRECTS} times")


def _trust(environment: Mapping[str, str]) -> ssl.SSLContext:
    """The system's authorities, as the peers use, or the bundled ones where Python finds none."""
    file, directory = environment.get("SSL_CERT_FILE"), environment.get("SSL_CERT_DIR")
    system = ssl.get_default_verify_paths()
    if not (file or directory or system.cafile or (system.capath and os.listdir(system.capath))):
        return httpx.create_ssl_context()
    try:
        return ssl.create_default_context(cafile=file or None, capath=directory or None)
    except OSError as cause:
        raise error("Invalid TLS settings", f"SSL_CERT_FILE names {file}, which holds no certificates.") from cause


def _parse(reference: str, base: str = "") -> httpx.URL:
    try:
        url = httpx.URL(base).join(reference) if base else httpx.URL(reference)
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise error("Invalid URL", f'"{redact(reference)}" is not an HTTP or HTTPS address.')


def _redirect(response: httpx.Response) -> httpx.URL:
    target = _parse(response.headers["Location"], str(response.url))
    if response.url.scheme == "https" and target.scheme != "https":
        raise invalid_response(str(response.url), "it redirects from HTTPS to plain HTTP")
    return target


def _check_status(response: httpx.Response) -> None:
    if response.status_code in (408, 429, 500, 502, 503, 504):
        wait = response.headers.get("Retry-After", "")
        raise _Transient(f"answered {_status(response)}", int(wait) if wait.isdecimal() else 0)
    if not response.is_success:
        raise Refused(response)


def _read(response: httpx.Response) -> Reply:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        _limit(response, len(content), MAX_DOCUMENT_BYTES)
    return Reply(str(response.url), response.headers, bytes(content))


def _limit(response: httpx.Response, size: int, limit: int) -> None:
    if size > limit:
        raise error("Response too large", f"{_shown(response.url)} sends over {limit >> 20} MB, which is the limit.")


def _status(response: httpx.Response) -> str:
    return f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()


def _shown(url: httpx.URL) -> str:
    return redact(str(url))
