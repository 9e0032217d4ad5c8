"""A JSON call to a key service. Google's, Azure's and OpenBao's have the same shape."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError
from berm.store.backends.web import Shape, Web
from berm.store.encryption.keys import key_error


class _Problem(Struct):
    message: str = ""


class _Failure(Struct):
    error: _Problem | None = None
    errors: list[str] = []


class VaultCalls(Struct, frozen=True):
    place: str
    """What messages call the key."""
    environment: Mapping[str, str]
    tls: ssl.SSLContext | None = None

    def post(self, url: str, headers: Mapping[str, str], request: Mapping[str, Any], shape: type[Shape]) -> Shape:
        """Empty fields of `request` are left out."""
        body = msgspec.json.encode({name: value for name, value in request.items() if value})
        with closing(Web(self.environment, self.tls)) as web:
            reply = web.request("POST", url, self.place, {**headers, "Content-Type": "application/json"}, body)
        if reply.status == 200:
            return reply.decode(shape)
        # OpenBao's standby nodes redirect to the active one.
        message = "Berm takes no token to another host. Give the active server's address" * (reply.status == 307)
        with suppress(BermError):
            failure = reply.decode(_Failure)
            message = failure.error.message if failure.error else " ".join(" ".join(failure.errors).split())
        raise key_error(f"Cannot use {self.place}: HTTP {reply.status}. {message}".strip())


def checked_origin(url: str, setting: str) -> str:
    """Keys and tokens travel in these calls, so only this machine may be reached without TLS."""
    with suppress(ValueError):
        address = urlsplit(url)
        is_local = address.scheme == "http" and address.hostname in ("localhost", "127.0.0.1", "::1")
        if address.hostname and (address.scheme == "https" or is_local):
            return f"{address.scheme}://{address.netloc}"
    raise key_error(f"{setting} must be an address that starts with https://.")
