"""What stores of versioned objects have in common: a state that is replaced conditionally, and side objects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from berm.diagnostics import error
from berm.store.backends.faults import Conflict
from berm.store.backends.protocol import DEFAULT_WORKSPACE

PARALLEL_REQUESTS = 16
ABSENT = ""
"""The version of an object that does not exist."""


class Stored(Struct, frozen=True):
    data: bytes = b""
    version: str = ABSENT


class Objects(Protocol):
    def get(self, key: str) -> Stored: ...

    def put(self, key: str, data: bytes) -> str: ...

    def delete(self, keys: Sequence[str]) -> None: ...

    def keys(self, prefix: str) -> list[str]: ...


class ObjectSide:
    def __init__(self, objects: Objects, prefix: str) -> None:
        self._objects = objects
        self._prefix = prefix

    def names(self) -> list[str]:
        return [key.removeprefix(self._prefix) for key in self._objects.keys(self._prefix) if not key.endswith("/")]

    def get(self, name: str) -> bytes | None:
        stored = self._objects.get(self._prefix + name)
        return None if stored.version == ABSENT else stored.data

    def put(self, name: str, data: bytes) -> None:
        self._objects.put(self._prefix + name, data)

    def delete(self, names: Sequence[str]) -> None:
        self._objects.delete([self._prefix + name for name in names])


class GuardedState:
    """Replaces only the version that was last read or written, so that a lost lock cannot undo another's work."""

    def __init__(self, location: str, fetch: Callable[[Stored], Stored], store: Callable[[bytes, str], str]) -> None:
        """`fetch` is given what was last seen, to return it if that is current. `store` may raise `Conflict`."""
        self._location = location
        self._fetch = fetch
        self._store = store
        self._seen: Stored | None = None

    def read(self) -> bytes | None:
        return self._refresh().data or None

    def write(self, data: bytes) -> None:
        seen = self._seen or self._refresh()
        # A version also moves when only metadata changes, as it does when the state is locked.
        for _ in range(3):
            try:
                self._seen = Stored(data, self._store(data, seen.version))
            except Conflict:
                found = self._fetch(Stored())
                if found.data == data:
                    # The write arrived, its reply was lost, and it was the retry that was refused.
                    self._seen = found
                elif found.data == seen.data:
                    seen = found
                    continue
                else:
                    break
            return
        detail = f"Something else has written {self._location} since Berm read it, so Berm left it as it is."
        raise error("State changed during the command", detail)

    def _refresh(self) -> Stored:
        self._seen = seen = self._fetch(self._seen or Stored())
        return seen


def workspace_list(names: Iterable[str]) -> list[str]:
    return [DEFAULT_WORKSPACE, *sorted({name for name in names if name and "/" not in name} - {DEFAULT_WORKSPACE})]


def for_each(action: Callable[[str], object], keys: Sequence[str]) -> None:
    """Several at a time, for services that take one key in a request."""
    if len(keys) == 1:
        action(keys[0])
    elif keys:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            list(pool.map(action, keys))
