"""The one encryption method: AES-GCM, stored as the nonce, the ciphertext and the tag."""

from __future__ import annotations

import os
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from berm.store.encryption.keys import KeyProvider, key_error

_NONCE_SIZE = 12


class AesGcm:
    def __init__(self, name: str, keys: KeyProvider, associated_data: bytes = b"") -> None:
        self._name = name
        self._keys = keys
        self._associated_data = associated_data

    def encrypt(self, data: bytes) -> tuple[bytes, dict[str, bytes]]:
        key, metadata = self._keys.encryption_key()
        nonce = os.urandom(_NONCE_SIZE)
        return nonce + self._with(key).encrypt(nonce, data, self._associated_data), metadata

    def decrypt(self, data: bytes, metadata: Mapping[str, bytes]) -> bytes:
        cipher = self._with(self._keys.decryption_key(metadata))
        try:
            return cipher.decrypt(data[:_NONCE_SIZE], data[_NONCE_SIZE:], self._associated_data)
        except (InvalidTag, ValueError):
            raise key_error(f"Either the key of {self._name} is the wrong one, or the data was altered.") from None

    def _with(self, key: bytes) -> AESGCM:
        if len(key) not in (16, 24, 32):
            raise key_error(f"{self._name} needs a key of 16, 24 or 32 bytes, and its key provider gave {len(key)}.")
        return AESGCM(key)
