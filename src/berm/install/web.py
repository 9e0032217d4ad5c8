"""HTTP as installation uses it: documents and downloads of limited size, with progress, and errors free of secrets."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode, urljoin

import msgspec

from berm.diagnostics import BermError, Diagnostic, error
from berm.install.cli_config import CliConfig
from berm.install.files import MAX_DOCUMENT_BYTES
from berm.install.module_sources import redact
from berm.install.session import Progress, Unreachable
from berm.net.client import Client, Response, TooLarge, origin
from berm.net.retries import Fault, Passing, Retries, Untrusted

T = TypeVar("T")

MAX_DOWNLOAD_BYTES = 4 << 30
_STALL_SECONDS = 60
_FIRST_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 30
_PROGRESS_SECONDS = 2


class Refused(BermError):
    """The server answered, with a status that asking again will not change."""

    def __init__(self, response: Response) -> None:
        self.url = response.url
        self.status = response.status
        self.headers = response.headers
        advice = "Check the credentials for this host." if self.status in (401, 403) else "Check the address."
        detail = f"{redact(response.url)} answered {response.shown_status}. {advice}"
        super().__init__(Diagnostic("Request refused", detail))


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


def invalid_response(url: str, problem: str) -> BermError:
    return error("Invalid response", f"{redact(url)} does not follow the protocol: {problem}. Check the address.")


def resolve(base: str, reference: str) -> str:
    try:
        url = urljoin(base, reference)
        origin(url)
    except ValueError:
        raise error("Invalid URL", f'"{redact(reference or base)}" is not an HTTP or HTTPS address.') from None
    return url


def same_origin(first: str, second: str) -> bool:
    return origin(resolve(first, "")) == origin(resolve(second, ""))


def bearer(token: str) -> str:
    return token and f"Bearer {token}"


class Web:
    """One pool of connections, shared by threads."""

    def __init__(self, config: CliConfig, progress: Progress) -> None:
        self._config = config
        self._progress = progress
        self._client = Client(config.environment)

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, authorization: str = "", accept: str = "*/*") -> Reply:
        headers = {"Authorization": authorization, "Accept": accept, "Accept-Encoding": "gzip"}
        return self._request(url, headers, _read, self._config.retries, self._config.timeout_seconds)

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
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
        return self._request(url, headers, _read, 0, self._config.timeout_seconds, urlencode(form).encode())

    def download(self, url: str, path: Path, label: str, authorization: str = "", retries: int | None = None) -> str:
        """Returns the file's SHA-256."""

        def save(response: Response) -> str:
            digest = hashlib.sha256()
            length = response.headers.get("Content-Length", "")
            reported = time.monotonic()
            with path.open("wb") as file:
                for chunk in response.chunks(MAX_DOWNLOAD_BYTES):
                    digest.update(chunk)
                    file.write(chunk)
                    if time.monotonic() - reported > _PROGRESS_SECONDS:
                        reported = time.monotonic()
                        whole = f" of {int(length) >> 20}" if length.isdecimal() else ""
                        self._progress(f"- Downloading {label}: {file.tell() >> 20}{whole} MB")
            return digest.hexdigest()

        retries = self._config.download_retries if retries is None else retries
        return self._request(url, {"Authorization": authorization, "Accept": "*/*"}, save, retries, _STALL_SECONDS)

    def _request(
        self,
        url: str,
        headers: Mapping[str, str],
        consume: Callable[[Response], T],
        retries: int,
        timeout: int,
        form: bytes | None = None,
    ) -> T:
        shown = redact(resolve(url, ""))
        method, given = "POST" if form else "GET", {name: value for name, value in headers.items() if value}

        def attempt(_: bool) -> T:
            with self._client.open(method, url, given, form, timeout=timeout or None, redirects=not form) as response:
                response.raise_if_passing()
                if not 200 <= response.status < 300:
                    raise Refused(response)
                return consume(response)

        try:
            patience = Retries(retries, _FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
            return patience.run(attempt, lambda fault: self._progress(f"- Retrying: {shown} {fault}"))
        except Passing as fault:
            detail = f"{shown} {fault}. Check the network and any proxy, then try again."
            raise Unreachable(Diagnostic("Network request failed", detail)) from None
        except Untrusted as fault:
            detail = f"{shown} is not trusted: {fault}. For a private authority, set SSL_CERT_FILE."
            raise error("Invalid TLS certificate", detail) from None
        except Fault as fault:
            summary = "Response too large" if isinstance(fault, TooLarge) else "Request failed"
            raise error(summary, f"Cannot use {shown}: {fault}.") from None


def _read(response: Response) -> Reply:
    return Reply(response.url, response.headers, response.read(MAX_DOCUMENT_BYTES))
