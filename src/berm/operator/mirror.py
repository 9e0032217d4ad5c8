"""A copy of one collection of the API server, which a thread keeps current by listing and watching."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import Generic, TypeVar

import msgspec

from berm.diagnostics import BermError
from berm.operator.api import Api, Document
from berm.operator.objects import Object
from berm.reconcile.pacing import pause

T = TypeVar("T", bound=Object)
_MOST_DOUBLINGS = 5


class Mirror(Generic[T]):
    def __init__(self, api: Api, path: str, shape: type[T], changed: Event, query: Mapping[str, str] = {}) -> None:
        self.is_current = False
        self.failure: BermError | None = None
        """Why the last listing failed."""
        self._api, self._path, self._shape, self._changed, self._query = api, path, shape, changed, query
        self._items: dict[tuple[str, str], T] = {}
        self._writing = Lock()
        self._closed = Event()
        Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def items(self) -> list[T]:
        with self._writing:
            return list(self._items.values())

    def get(self, namespace: str, name: str) -> T | None:
        return self._items.get((namespace, name))

    def note(self, document: Document, *, is_gone: bool = False) -> None:
        """Also takes the replies to the operator's own writes, so that it never acts on what it has just replaced."""
        with self._writing:
            self._store(self._items, document, is_gone)

    def _store(self, items: dict[tuple[str, str], T], document: Document, is_gone: bool) -> None:
        # One object of another shape must not stop the work on all others.
        with suppress(msgspec.ValidationError):
            item = msgspec.convert(document, self._shape)
            key = (item.metadata.namespace, item.metadata.name)
            known = items.get(key)
            if known is None or int(known.metadata.resource_version) <= int(item.metadata.resource_version):
                if is_gone:
                    items.pop(key, None)
                else:
                    items[key] = item

    def _follow(self) -> None:
        failures = 0
        while not self._closed.wait(pause(1, min(failures, _MOST_DOUBLINGS)) if failures else 0):
            try:
                version = self._list()
                for change, document in self._api.watch(self._path, version, **self._query):
                    if self._closed.is_set():
                        return
                    self.note(document, is_gone=change == "DELETED")
                    self._changed.set()
                failures = 0
            except BermError as failure:
                failures += 1
                self.failure = None if self.is_current else failure
                self.is_current = False
                self._changed.set()

    def _list(self) -> str:
        listed = self._api.list(self._path, **self._query)
        items: dict[tuple[str, str], T] = {}
        for document in listed["items"]:
            self._store(items, document, False)
        with self._writing:
            self._items = items
        self.is_current, self.failure = True, None
        self._changed.set()
        return listed["metadata"]["resourceVersion"]
