"""Keys derived from a passphrase, or from another provider's key.

A derivation is slow on purpose, so the salt of the state that was read is used again for writing. That is safe, since
every write has a fresh nonce. `hashlib` lets other threads run meanwhile.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from hashlib import pbkdf2_hmac
from threading import Lock
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from berm.store.encryption.keys import KeyProvider, own_metadata, read_metadata

SHORTEST_PASSPHRASE = 16
# The upper limits keep damaged metadata from stalling a command.
_MOST_ITERATIONS = 50_000_000
_Length = Annotated[int, Meta(ge=1, le=1024)]
_Hash = Literal["sha256", "sha512"]


class Settings(Struct):
    passphrase: Annotated[str, Meta(min_length=SHORTEST_PASSPHRASE)] | None = None
    key_length: _Length = 32
    iterations: Annotated[int, Meta(ge=200_000, le=_MOST_ITERATIONS)] = 600_000
    salt_length: _Length = 32
    hash_function: _Hash = "sha512"


class _Derivation(Struct, frozen=True):
    salt: bytes
    iterations: Annotated[int, Meta(ge=1, le=_MOST_ITERATIONS)]
    hash_function: _Hash
    key_length: _Length


class Pbkdf2:
    def __init__(self, name: str, settings: Settings, chain: KeyProvider | None = None) -> None:
        self._name = name
        self._settings = settings
        self._chain = chain
        self._passphrase = (settings.passphrase or "").encode(errors="surrogateescape")
        self._writing: _Derivation | None = None
        self._keys: dict[tuple[bytes, _Derivation], bytes] = {}
        self._deriving = Lock()

    def encryption_key(self) -> tuple[bytes, dict[str, bytes]]:
        secret, metadata = self._chain.encryption_key() if self._chain else (self._passphrase, {})
        derivation = self._writing = self._writing or self._configured(os.urandom(self._settings.salt_length))
        return self._derive(secret, derivation), metadata | {self._name: msgspec.json.encode(derivation)}

    def decryption_key(self, metadata: Mapping[str, bytes]) -> bytes:
        derivation = read_metadata(own_metadata(self._name, metadata), _Derivation)
        if len(derivation.salt) == self._settings.salt_length and derivation == self._configured(derivation.salt):
            self._writing = self._writing or derivation
        return self._derive(self._chain.decryption_key(metadata) if self._chain else self._passphrase, derivation)

    def _configured(self, salt: bytes) -> _Derivation:
        return _Derivation(salt, self._settings.iterations, self._settings.hash_function, self._settings.key_length)

    def _derive(self, secret: bytes, how: _Derivation) -> bytes:
        with self._deriving:
            if (secret, how) not in self._keys:
                key = pbkdf2_hmac(how.hash_function, secret, how.salt, how.iterations, how.key_length)
                self._keys[secret, how] = key
            return self._keys[secret, how]
