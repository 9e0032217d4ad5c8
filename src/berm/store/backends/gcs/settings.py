"""The settings of the gcs backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from berm.store.backends.options import read_options, refuse_both


class GcsSettings(Struct):
    bucket: str
    prefix: str = ""
    credentials: str = ""
    access_token: str = ""
    impersonate_service_account: str = ""
    impersonate_service_account_delegates: list[str] = []
    encryption_key: str = ""
    kms_encryption_key: str = ""
    storage_custom_endpoint: str = ""
    universe_domain: str = "googleapis.com"


def read_gcs_settings(given: Mapping[str, Any], environment: Mapping[str, str]) -> GcsSettings:
    settings = read_options(
        GcsSettings,
        given,
        'the "gcs" backend',
        environment,
        credentials="GOOGLE_BACKEND_CREDENTIALS GOOGLE_CREDENTIALS",
        access_token="GOOGLE_OAUTH_ACCESS_TOKEN",
        impersonate_service_account="GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
        encryption_key="GOOGLE_ENCRYPTION_KEY",
        kms_encryption_key="GOOGLE_KMS_ENCRYPTION_KEY",
        storage_custom_endpoint="GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT GOOGLE_STORAGE_CUSTOM_ENDPOINT",
        universe_domain="GOOGLE_BACKEND_UNIVERSE_DOMAIN GOOGLE_CLOUD_UNIVERSE_DOMAIN",
    )
    refuse_both(settings, "encryption_key", "kms_encryption_key")
    return settings
