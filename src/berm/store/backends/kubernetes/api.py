"""Secrets and Leases in one namespace. An object's version is its resourceVersion."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct

from berm.kubernetes.blocking import BlockingClient
from berm.kubernetes.client import ApiError, path_of
from berm.store.backends.faults import Conflict, failed

SECRET_BYTES = 1 << 20
"""The most that a Secret holds, and the size of Terraform's pieces."""


class Metadata(Struct, rename="camel", omit_defaults=True):
    name: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[dict[str, Any]] = []


class Item(Struct, omit_defaults=True):
    """A Secret or a Lease."""

    metadata: Metadata
    type: str = ""
    data: dict[str, bytes] = {}
    spec: dict[str, Any] = {}


class Collection:
    def __init__(self, client: BlockingClient, api_version: str, namespace: str, plural: str) -> None:
        self._client = client
        self._where = (api_version, plural, namespace)
        self._place = f"{plural} in the namespace {namespace}"

    def get(self, name: str) -> Item | None:
        return self._send("GET", name, (404,))

    def save(self, item: Item) -> str:
        """Creates an item that has no version. Raises `Conflict` unless its version is the stored one."""
        if item.metadata.resource_version:
            saved = self._send("PUT", item.metadata.name, (404, 409), item)
        else:
            saved = self._send("POST", "", (409,), item)
        if saved is None:
            raise Conflict
        return saved.metadata.resource_version

    def overwrite(self, item: Item) -> None:
        while not (self._send("POST", "", (409,), item) or self._send("PUT", item.metadata.name, (404,), item)):
            pass

    def delete(self, name: str) -> bool:
        """Whether there was such an item."""
        return self._send("DELETE", name, (404,)) is not None

    def select(self, **selectors: str) -> list[Metadata]:
        with self._explained():
            listed = self._client.list(path_of(*self._where), names_only=True, **selectors)
            return [msgspec.convert(item["metadata"], Metadata) for item in listed["items"]]

    def _send(self, method: str, name: str, expected: tuple[int, ...], item: Item | None = None) -> Item | None:
        """None if the server refuses with one of the expected statuses."""
        with self._explained():
            reply = self._client.request_unless(expected, method, path_of(*self._where, name), item)
            return None if reply is None else msgspec.convert(reply, Item)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ApiError as refusal:
            reason = f"HTTP {refusal.code}. {refusal.message}"
            raise failed("use", self._place, reason, denied=refusal.code == 403) from None
        except (msgspec.ValidationError, KeyError):
            raise failed("use", self._place, "the reply is not in the form that Kubernetes uses") from None


def split(data: bytes) -> list[bytes]:
    """At least one piece, each of which fits a Secret."""
    return [data[start : start + SECRET_BYTES] for start in range(0, len(data) or 1, SECRET_BYTES)]
