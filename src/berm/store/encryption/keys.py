"""What a key provider is to a method, and the part that all providers which call out for their keys share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import Protocol, TypeVar

import msgspec

from berm.diagnostics import BermError, error

Stored = TypeVar("Stored")


class KeyProvider(Protocol):
    """Keys are slow to get, so each is got once. Calls may come from any thread."""

    def encryption_key(self) -> tuple[bytes, dict[str, bytes]]:
        """With the metadata from which `decryption_key` gets it again."""

    def decryption_key(self, metadata: Mapping[str, bytes]) -> bytes: ...


class KeyService(Protocol):
    def generate(self) -> tuple[bytes, bytes]:
        """A key, and the JSON from which `recover` gets it again."""

    def recover(self, stored: bytes) -> bytes: ...


class ServedKeys:
    def __init__(self, name: str, service: KeyService) -> None:
        self._name = name
        self._service = service
        self._generated: tuple[bytes, bytes] | None = None
        self._keys: dict[bytes, bytes] = {}
        self._calling = Lock()

    def encryption_key(self) -> tuple[bytes, dict[str, bytes]]:
        with self._calling:
            if self._generated is None:
                with _as_key_error():
                    self._generated = self._service.generate()
            key, stored = self._generated
            return key, {self._name: stored}

    def decryption_key(self, metadata: Mapping[str, bytes]) -> bytes:
        stored = own_metadata(self._name, metadata)
        with self._calling:
            if stored not in self._keys:
                with _as_key_error():
                    self._keys[stored] = self._service.recover(stored)
            return self._keys[stored]


def own_metadata(name: str, metadata: Mapping[str, bytes]) -> bytes:
    if name not in metadata:
        raise key_error(
            f"It was encrypted with {', '.join(metadata) or 'an unnamed key'}, not {name}. A key provider that is "
            "renamed needs its old name as `encrypted_metadata_alias`, or its old block as a fallback."
        )
    return metadata[name]


def read_metadata(stored: bytes, shape: type[Stored]) -> Stored:
    try:
        return msgspec.json.decode(stored, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as cause:
        raise key_error(f"The metadata of its key is damaged: {cause}.") from None


@contextmanager
def _as_key_error() -> Iterator[None]:
    """Services share their plumbing with the backends, and a refused key must not pass for a refused side object."""
    try:
        yield
    except BermError as failure:
        raise key_error(failure.diagnostics[0].detail) from None


def key_error(detail: str) -> BermError:
    return error("Failed to get the encryption key", detail)
