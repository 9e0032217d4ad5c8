"""State behind a REST endpoint, such as GitLab's. It has one workspace and no place for side objects."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from hashlib import md5, sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.net.client import basic_authorization, origin
from berm.net.retries import Retries
from berm.net.tls import tls_context
from berm.store.backends.faults import failed, misconfigured
from berm.store.backends.options import read_options
from berm.store.backends.protocol import DEFAULT_WORKSPACE, Backend, LockHeld, LockInfo
from berm.store.backends.web import Reply, Web

_HELD = (409, 423)
_ADVICE = {401: "Check the username and password", 403: "The credentials do not allow this"}


class _Settings(Struct):
    address: str
    update_method: str = "POST"
    lock_address: str = ""
    lock_method: str = "LOCK"
    unlock_address: str = ""
    unlock_method: str = "UNLOCK"
    username: str = ""
    password: str = ""
    retry_max: int = 2
    retry_wait_min: int = 1
    retry_wait_max: int = 30
    client_certificate_pem: str = ""
    client_private_key_pem: str = ""
    client_ca_certificate_pem: str = ""
    skip_cert_verification: bool = False
    headers: dict[str, str] = {}


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    named = set(_Settings.__struct_fields__) - {"headers", "skip_cert_verification"}
    variables = {name: f"TF_HTTP_{name.upper()}" for name in named}
    chosen = read_options(_Settings, settings, 'the "http" backend', environment, **variables)
    for name in ("address", "lock_address", "unlock_address"):
        if (url := getattr(chosen, name)) and not _is_web_address(url):
            raise misconfigured(f'"{name}" must be a URL that starts with http:// or https://.')
    if min(chosen.retry_max, chosen.retry_wait_min, chosen.retry_wait_max) < 0:
        raise misconfigured("The retry settings cannot be negative.")
    reserved = {"content-type", "content-md5", *(["authorization"] if chosen.username else [])}
    if clashing := reserved & {name.lower() for name in chosen.headers}:
        raise misconfigured(f'"headers" cannot have {min(clashing)}, which the backend sets itself.')
    tls_settings = (chosen.client_ca_certificate_pem, chosen.client_certificate_pem, chosen.client_private_key_pem)
    is_custom = any(tls_settings) or chosen.skip_cert_verification
    tls = tls_context(environment, *tls_settings, chosen.skip_cert_verification) if is_custom else None
    retries = Retries(chosen.retry_max, chosen.retry_wait_min, chosen.retry_wait_max)
    return HttpBackend(chosen, Web(environment, tls, retries))


class HttpBackend:
    def __init__(self, settings: _Settings, web: Web) -> None:
        self._settings = settings
        self._web = web

    def slot(self, workspace: str) -> HttpSlot:
        if workspace != DEFAULT_WORKSPACE:
            raise _no_workspaces()
        return HttpSlot(self._settings, self._web)

    def workspaces(self) -> list[str]:
        return [DEFAULT_WORKSPACE]

    def delete_workspace(self, workspace: str) -> None:
        raise _no_workspaces()

    def close(self) -> None:
        self._web.close()


class HttpSlot:
    side = None

    def __init__(self, settings: _Settings, web: Web) -> None:
        self.location = _shown(settings.address)
        self._settings = settings
        self._web = web
        self._taken: LockInfo | None = None

    def read(self) -> bytes | None:
        reply = self._send("GET", self._settings.address, (200, 204, 404))
        return (reply.status == 200 and reply.data) or None

    def write(self, data: bytes) -> None:
        url = self._settings.address
        if self._taken:
            url += f"{'&' if '?' in url else '?'}ID={quote(self._taken.id)}"
        self._send(self._settings.update_method, url, (200, 201, 204), data)

    def lock(self, info: LockInfo) -> str:
        settings = self._settings
        if settings.lock_address:
            reply = self._send(settings.lock_method, settings.lock_address, (200, *_HELD), info.encode())
            # The lock is this very one if its reply was lost, and the request was sent again.
            if reply.status in _HELD and (holder := LockInfo.decode(reply.data)).id != info.id:
                raise LockHeld(holder)
            self._taken = info
        return info.id

    def holds(self, lock_id: str) -> bool:
        """The protocol cannot ask. Each write names the lock, for the server to check."""
        return True

    def unlock(self, lock_id: str) -> None:
        settings = self._settings
        body = msgspec.json.encode({"ID": lock_id})
        if self._taken and self._taken.id == lock_id:
            body, self._taken = self._taken.encode(), None
        if settings.unlock_address:
            reply = self._send(settings.unlock_method, settings.unlock_address, (200, 204, *_HELD), body)
            if reply.status in _HELD:
                raise LockHeld(LockInfo.decode(reply.data))

    def holder(self) -> LockInfo | None:
        return None

    def _send(self, method: str, url: str, expected: tuple[int, ...], body: bytes | None = None) -> Reply:
        settings = self._settings
        headers = dict(settings.headers)
        if settings.username:
            headers["Authorization"] = basic_authorization(settings.username, settings.password)
        if body is not None:
            headers["Content-Type"] = "application/json"
            headers["Content-MD5"] = b64encode(md5(body, usedforsecurity=False).digest()).decode()
        place = _shown(url).partition("?")[0]
        reply = self._web.request(method, url, place, headers, body)
        if reply.status not in expected:
            # The body is left out: a server may echo the request in it.
            advice = "Another command has the lock" if reply.status in _HELD else _ADVICE.get(reply.status, "")
            raise failed("use", place, f"{method} was answered with HTTP {reply.status}. {advice}")
        return reply


def _is_web_address(url: str) -> bool:
    try:
        return bool(origin(url))
    except ValueError:
        return False


def _shown(url: str) -> str:
    """A query may name the state, or hold a token, so a digest stands for it."""
    address = urlsplit(url)
    query = address.query and sha256(address.query.encode()).hexdigest()[:12]
    return address._replace(netloc=address.netloc.rpartition("@")[2], query=query).geturl()


def _no_workspaces() -> BermError:
    return error("Workspaces not supported", 'The "http" backend has only the default workspace. Use another address.')
