"""HTTP as the backends and key services use it: whole replies, and errors that name a place and hold no secret."""

from __future__ import annotations

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec import Struct

from berm.net.client import Client
from berm.net.retries import Fault, Passing, Retries, Untrusted
from berm.store.backends.faults import failed

Shape = TypeVar("Shape")

MOST_REPLY_BYTES = 5 << 30
"""The most that one request can store in S3."""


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
        self._client = Client(environment, tls)
        self._retries = retries or Retries()

    def request(
        self, method: str, url: str, place: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        """`place` stands for the URL in messages. Any status is returned, once retries have not improved it."""

        def attempt(is_last: bool) -> Reply:
            with self._client.open(method, url, headers, body) as response:
                data = response.read(MOST_REPLY_BYTES)
            if not is_last:
                response.raise_if_passing()
            return Reply(response.status, response.headers, data, place)

        with reaching(place):
            return self._retries.run(attempt)

    def close(self) -> None:
        self._client.close()


@contextmanager
def reaching(place: str) -> Iterator[None]:
    try:
        yield
    except Passing as fault:
        raise failed("reach", place, f"it {fault}") from None
    except Fault as fault:
        raise failed("reach" if isinstance(fault, Untrusted) else "use", place, str(fault)) from None
