"""Seals and opens bytes in OpenTofu's envelope. With no key it passes them through and imports nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.store.statefile import Stamp, without_bom

_VERSION = "v0"
_WAYS_TO_GIVE_A_KEY = "an `encryption` block, TF_ENCRYPTION or BERM_PASSPHRASE"


class Method(Protocol):
    """Metadata says how to get a key again, and is stored in the clear under the name of its key provider."""

    def encrypt(self, data: bytes) -> tuple[bytes, dict[str, bytes]]: ...

    def decrypt(self, data: bytes, metadata: Mapping[str, bytes]) -> bytes:
        """Raises `BermError`, whose detail says why not."""


class _Envelope(Struct, omit_defaults=True, kw_only=True):
    serial: int | None = None
    lineage: str | None = None
    meta: dict[str, bytes] | None = None
    encrypted_data: bytes
    encryption_version: str


class _Marker(Struct):
    encryption_version: str = ""


class Opened(Struct, frozen=True):
    data: bytes
    is_current: bool
    """False if it was protected in another way than `seal` would protect it now."""


class Cipher:
    """The first method writes, and all are tried for reading. None stands for plaintext."""

    def __init__(self, methods: Sequence[Method | None]) -> None:
        self.methods = tuple(methods)

    @property
    def encrypts(self) -> bool:
        return self.methods[0] is not None

    def falling_back_to(self, other: Cipher) -> Cipher:
        return Cipher(self.methods + other.methods)

    def seal(self, data: bytes, stamp: Stamp | None = None) -> bytes:
        """A state shows its `stamp` in the clear, for backends that compare serials."""
        method = self.methods[0]
        if method is None:
            return data
        encrypted, metadata = method.encrypt(data)
        envelope = _Envelope(meta=metadata, encrypted_data=encrypted, encryption_version=_VERSION)
        if stamp:
            envelope.serial, envelope.lineage = stamp.serial, stamp.lineage
        return msgspec.json.encode(envelope)

    def open(self, data: bytes, name: str) -> bytes:
        """`name` is what messages call the file."""
        return self.unseal(data, name).data

    def unseal(self, data: bytes, name: str) -> Opened:
        if not is_sealed(data):
            if None not in self.methods:
                raise error(
                    "Unexpected unencrypted data",
                    f"{name} is not encrypted, or is damaged, and the encryption configuration accepts only encrypted "
                    'data. To migrate a plain file, add a fallback to a `method "unencrypted"` block.',
                )
            return Opened(data, not self.encrypts)
        envelope = _read_envelope(data, name)
        reasons = []
        for method in filter(None, self.methods):
            try:
                return Opened(method.decrypt(envelope.encrypted_data, envelope.meta or {}), method is self.methods[0])
            except BermError as failure:
                reasons.append(failure.diagnostics[0].detail)
        if not reasons:
            keys = ", ".join(envelope.meta or ()) or "an unnamed key"
            detail = f"{name} is encrypted with {keys}, and no key is configured. Give it in {_WAYS_TO_GIVE_A_KEY}."
            raise error("Missing encryption key", detail)
        raise error("Decryption failed", f"{name} cannot be decrypted. {' '.join(dict.fromkeys(reasons))}")


PLAINTEXT = Cipher([None])


def is_sealed(data: bytes) -> bool:
    if b'"encryption_version"' not in data:
        return False
    try:
        return bool(msgspec.json.decode(without_bom(data), type=_Marker).encryption_version)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False


def _read_envelope(data: bytes, name: str) -> _Envelope:
    try:
        envelope = msgspec.json.decode(without_bom(data), type=_Envelope)
    except (msgspec.DecodeError, UnicodeError) as cause:
        raise error("Decryption failed", f"{name} is damaged: {cause}. Restore an earlier copy.") from None
    if envelope.encryption_version != _VERSION:
        detail = f'{name} has encryption version "{envelope.encryption_version}", and Berm reads "{_VERSION}".'
        raise error("Unsupported encryption format", detail)
    return envelope
