"""Random data keys, wrapped by Google Cloud KMS. Signing in works as for the gcs backend."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from berm.store.backends.gcs.identity import PLATFORM, Identity
from berm.store.backends.gcs.settings import read_gcs_settings
from berm.store.backends.web import Shape
from berm.store.encryption.keys import read_metadata
from berm.store.encryption.vault_calls import VaultCalls, checked_origin

SIGN_IN = "credentials access_token impersonate_service_account impersonate_service_account_delegates"

# The variable that gcloud reads, for private and regional endpoints.
_ENDPOINT = "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDKMS"


class Settings(Struct):
    kms_encryption_key: Annotated[str, Meta(pattern=r"^projects/[\w.:/-]+\Z")]
    key_length: Annotated[int, Meta(ge=1, le=1024)]
    additional_authenticated_data: bytes = b""


class _Wrapped(Struct):
    """Both the service's reply and the stored metadata."""

    ciphertext: bytes


class _Unwrapped(Struct):
    plaintext: bytes


class Service:
    def __init__(
        self, settings: Settings, sign_in: dict[str, Any], directory: Path, environment: Mapping[str, str]
    ) -> None:
        self._settings = settings
        # These belong to the backend, which may well use another account.
        shared = {name: value for name, value in environment.items() if not name.startswith("GOOGLE_BACKEND_")}
        account = read_gcs_settings(sign_in | {"bucket": "-"}, shared)
        self._identity = Identity(account, directory, environment, PLATFORM)
        origin = checked_origin(environment.get(_ENDPOINT) or f"https://cloudkms.{account.universe_domain}", _ENDPOINT)
        self._url = f"{origin}/v1/{settings.kms_encryption_key}"
        self._calls = VaultCalls(f"the KMS key {settings.kms_encryption_key}", environment)

    def generate(self) -> tuple[bytes, bytes]:
        key = os.urandom(self._settings.key_length)
        return key, msgspec.json.encode(self._call("encrypt", _Wrapped, plaintext=key))

    def recover(self, stored: bytes) -> bytes:
        return self._call("decrypt", _Unwrapped, ciphertext=read_metadata(stored, _Wrapped).ciphertext).plaintext

    def _call(self, verb: str, shape: type[Shape], **request: bytes) -> Shape:
        request["additionalAuthenticatedData"] = self._settings.additional_authenticated_data
        return self._calls.post(f"{self._url}:{verb}", self._identity.headers(), request, shape)
