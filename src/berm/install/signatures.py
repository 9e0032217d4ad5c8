"""Checks a registry's OpenPGP signature on a provider's list of checksums."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import pysequoia
from msgspec import Struct

from berm.diagnostics import error

_POLICY_FILE = Path(__file__).with_name("signature_policy.toml")


class Signer(Struct, frozen=True):
    key_id: str
    expired: bool


def verify_signature(document: bytes, signature: bytes, armored_keys: Sequence[str]) -> Signer:
    """A key that has expired since it signed is still good: releases outlive their keys."""
    policy = pysequoia.Policy.from_sequoia_config_file(str(_POLICY_FILE))
    for armored in armored_keys:
        try:
            keys = pysequoia.Cert.split_bytes(armored.encode(), policy=policy)
            result = pysequoia.verify(
                bytes=document,
                store=lambda _, keys=keys: keys,
                signature=pysequoia.Sig.from_bytes(signature),
                policy=policy,
            )
        except RuntimeError:
            continue
        for key in keys:
            if any(valid.certificate == key.fingerprint for valid in result.valid_sigs):
                expired = key.expiration is not None and key.expiration < datetime.now(UTC)
                return Signer(key.fingerprint[-16:].upper(), expired)
    raise error(
        "Invalid signature",
        "The list of checksums is not signed by any of the keys that the registry gives for this provider. "
        "It may have been tampered with: tell the provider's publisher.",
    )
