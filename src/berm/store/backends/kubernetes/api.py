"""Secrets and Leases in one namespace. An object's version is its resourceVersion."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError
from berm.store.backends.faults import Conflict, failed
from berm.store.backends.kubernetes.access import Access
from berm.store.backends.web import Reply

SECRET_BYTES = 1 << 20
"""The most that a Secret holds, and the size of Terraform's pieces."""
_NAMES_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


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


class _Page(Struct):
    next: str = msgspec.field(default="", name="continue")


class _Listing(Struct):
    metadata: _Page
    items: list[Item] | None = None


class _Status(Struct):
    message: str = ""


class Collection:
    def __init__(self, access: Access, group: str, namespace: str, plural: str) -> None:
        self._access = access
        self._url = f"{access.server}/{group}/namespaces/{quote(namespace, safe='')}/{plural}"
        self._place = f"{plural} in the namespace {namespace}"

    def get(self, name: str) -> Item | None:
        reply = self._send("GET", _path(name), (404,))
        return None if reply.status == 404 else reply.decode(Item)

    def save(self, item: Item) -> str:
        """Creates an item that has no version. Raises `Conflict` unless its version is the stored one."""
        if item.metadata.resource_version:
            reply = self._send("PUT", _path(item.metadata.name), (404, 409), item)
        else:
            reply = self._send("POST", "", (409,), item)
        if reply.status in (404, 409):
            raise Conflict
        return reply.decode(Item).metadata.resource_version

    def overwrite(self, item: Item) -> None:
        while self._send("POST", "", (409,), item).status == 409:
            if self._send("PUT", _path(item.metadata.name), (404,), item).status != 404:
                return

    def delete(self, name: str) -> bool:
        """Whether there was such an item."""
        return self._send("DELETE", _path(name), (404,)).status != 404

    def select(self, **selectors: str) -> list[Metadata]:
        query = {"limit": "500", **selectors}
        found: list[Metadata] = []
        while True:
            listing = self._send("GET", f"?{urlencode(query)}", accept=_NAMES_ONLY).decode(_Listing)
            found += (item.metadata for item in listing.items or ())
            if not listing.metadata.next:
                return found
            query["continue"] = listing.metadata.next

    def _send(
        self, method: str, path: str, expected: tuple[int, ...] = (), item: Item | None = None, accept: str = ""
    ) -> Reply:
        body = msgspec.json.encode(item) if item else None
        for renew in (False, True):
            web, authorization = self._access.session(renew)
            headers = {"Accept": accept or "application/json", "Content-Type": "application/json", **authorization}
            reply = web.request(method, self._url + path, self._place, headers, body)
            if reply.status != 401:
                break
        if reply.status in (200, 201, 202, *expected):
            return reply
        message = ""
        with suppress(BermError):
            message = reply.decode(_Status).message
        raise failed("use", self._place, f"HTTP {reply.status}. {message}", denied=reply.status == 403)


def split(data: bytes) -> list[bytes]:
    """At least one piece, each of which fits a Secret."""
    return [data[start : start + SECRET_BYTES] for start in range(0, len(data) or 1, SECRET_BYTES)]


def _path(name: str) -> str:
    return f"/{quote(name, safe='')}"
