"""Random data keys, wrapped by Azure Key Vault or a managed HSM. Signing in works as for the azurerm backend."""

from __future__ import annotations

import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Meta, Struct

from berm.net.proxies import proxy_for
from berm.store.backends.azurerm.cloud import find_cloud
from berm.store.backends.azurerm.identity import Identity
from berm.store.backends.azurerm.settings import read_azure_settings
from berm.store.backends.web import Web
from berm.store.encryption.keys import key_error, read_metadata
from berm.store.encryption.vault_calls import VaultCalls, checked_origin

SIGN_IN = (
    "environment metadata_host subscription_id tenant_id use_cli client_id client_id_file_path client_secret "
    "client_secret_file_path client_certificate client_certificate_password client_certificate_path use_oidc "
    "oidc_token oidc_token_file_path oidc_request_url oidc_request_token use_msi msi_endpoint use_aks_workload_identity"
)

_API_VERSION = "7.4"
_Base64Url = Annotated[str, Meta(pattern=r"^(?:[A-Za-z0-9_-]{4})*(?:[A-Za-z0-9_-]{2,3})?=*\Z")]


class Settings(Struct):
    vault_uri: str
    vault_key_name: str
    key_length: Annotated[int, Meta(ge=1, le=1024)]
    symmetric: bool = False
    symmetric_key_size: Literal[0, 128, 192, 256] = 0


class _Metadata(Struct):
    ciphertext: bytes
    iv: bytes | None = None
    authentication_tag: bytes | None = None
    additional_authenticated_data: bytes | None = None
    key_version: str = ""
    algo: str = ""


class _Result(Struct):
    kid: str
    value: _Base64Url
    iv: _Base64Url | None = None
    tag: _Base64Url | None = None
    aad: _Base64Url | None = None


class Service:
    def __init__(
        self, settings: Settings, sign_in: dict[str, Any], directory: Path, environment: Mapping[str, str]
    ) -> None:
        if settings.symmetric and not settings.symmetric_key_size:
            raise key_error('"symmetric" needs "symmetric_key_size".')
        self._settings = settings
        self._directory = directory
        self._environment = environment
        no_storage = {"storage_account_name": "none", "container_name": "-", "key": "-"}
        self._account = read_azure_settings(sign_in | no_storage, environment)
        self._origin = checked_origin(settings.vault_uri, '"vault_uri"')
        self._algorithm = f"A{settings.symmetric_key_size}GCM" if settings.symmetric else "RSA-OAEP-256"
        self._calls = VaultCalls(f"the key {settings.vault_key_name} of {self._origin}", environment)

    def generate(self) -> tuple[bytes, bytes]:
        key = os.urandom(self._settings.key_length)
        result = self._call("encrypt", self._algorithm, value=key)
        iv, tag, aad = (_decoded(part) if part else None for part in (result.iv, result.tag, result.aad))
        metadata = _Metadata(_decoded(result.value), iv, tag, aad, result.kid.rpartition("/")[2], self._algorithm)
        return key, msgspec.json.encode(metadata)

    def recover(self, stored: bytes) -> bytes:
        """With the version and algorithm that wrapped it, so that the vault's key can be rotated in place."""
        metadata = read_metadata(stored, _Metadata)
        result = self._call(
            f"{quote(metadata.key_version, safe='')}/decrypt".lstrip("/"),
            metadata.algo or self._algorithm,
            value=metadata.ciphertext,
            iv=metadata.iv,
            tag=metadata.authentication_tag,
            aad=metadata.additional_authenticated_data,
        )
        return _decoded(result.value)

    def _call(self, action: str, algorithm: str, **parts: bytes | None) -> _Result:
        url = f"{self._origin}/keys/{quote(self._settings.vault_key_name, safe='')}/{action}?api-version={_API_VERSION}"
        request = {name: urlsafe_b64encode(part or b"").rstrip(b"=").decode() for name, part in parts.items()}
        return self._calls.post(url, {"Authorization": f"Bearer {self._token}"}, request | {"alg": algorithm}, _Result)

    @property
    def _token(self) -> str:
        from azure.core.exceptions import AzureError

        # Each cloud's vaults, and its managed HSMs, take tokens for their parent domain.
        domain = (urlsplit(self._origin).hostname or "").partition(".")[2]
        try:
            return self._identity.credential.get_token(f"https://{domain}/.default").token
        except AzureError as cause:
            reason = str(cause.message).partition("\n")[0]
            raise key_error(f"Cannot sign in to Azure: {reason}") from None

    @cached_property
    def _identity(self) -> Identity:
        web = Web(self._environment)
        cloud = find_cloud(self._account, web)
        proxy = proxy_for(cloud.login, self._environment)
        transport = {"proxies": {"https": proxy}} if proxy else {}
        return Identity(self._account, cloud, web, self._directory, self._environment, transport)


def _decoded(text: str) -> bytes:
    return urlsafe_b64decode(text + "==")
