"""Data keys from AWS KMS. Signing in works as for the s3 backend."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from berm.store.backends.s3.account import Account
from berm.store.backends.s3.settings import read_s3_settings
from berm.store.encryption.keys import read_metadata

SIGN_IN = (
    "access_key secret_key token profile region sts_region shared_credentials_files shared_config_files assume_role "
    "assume_role_with_web_identity allowed_account_ids forbidden_account_ids endpoints max_retries retry_mode "
    "http_proxy https_proxy no_proxy insecure custom_ca_bundle use_dualstack_endpoint use_fips_endpoint "
    "ec2_metadata_service_endpoint ec2_metadata_service_endpoint_mode skip_metadata_api_check "
    "skip_credentials_validation skip_requesting_account_id"
)


class Settings(Struct):
    kms_key_id: str
    key_spec: Literal["AES_128", "AES_256"]
    encryption_context: dict[str, str] = {}


class _Metadata(Struct, omit_defaults=True):
    ciphertext_blob: bytes
    encryption_context: dict[str, str] = {}


class _Key(Struct, rename="pascal"):
    plaintext: bytes
    ciphertext_blob: bytes = b""


class Service:
    def __init__(
        self, settings: Settings, sign_in: dict[str, Any], directory: Path, environment: Mapping[str, str]
    ) -> None:
        self._settings = settings
        no_bucket = {"bucket": "-", "key": "-", "encrypt": True}
        self._account = Account(read_s3_settings(sign_in | no_bucket, environment), directory, environment)

    def generate(self) -> tuple[bytes, bytes]:
        context = self._settings.encryption_context
        reply = self._call("GenerateDataKey", KeySpec=self._settings.key_spec, EncryptionContext=context)
        return reply.plaintext, msgspec.json.encode(_Metadata(reply.ciphertext_blob, context))

    def recover(self, stored: bytes) -> bytes:
        metadata = read_metadata(stored, _Metadata)
        reply = self._call(
            "Decrypt", CiphertextBlob=metadata.ciphertext_blob, EncryptionContext=metadata.encryption_context
        )
        return reply.plaintext

    def _call(self, operation: str, **arguments: Any) -> _Key:
        key_id = self._settings.kms_key_id
        return self._account.ask("kms", operation, f"the KMS key {key_id}", KeyId=key_id, **arguments).decode(_Key)
