"""Blobs in one container, all with the same encryption. A blob's version is its ETag."""

from __future__ import annotations

import logging
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

from berm.diagnostics import needing_extra
from berm.net.proxies import proxy_for
from berm.store.backends.azurerm.cloud import find_cloud
from berm.store.backends.azurerm.settings import AzureSettings
from berm.store.backends.faults import Conflict, failed, misconfigured
from berm.store.backends.objects import ABSENT, Stored, for_each
from berm.store.backends.options import decode_aes_key, first_set
from berm.store.backends.web import Web

with needing_extra("the azurerm backend", "azure"):
    from azure.core import MatchConditions
    from azure.core.exceptions import AzureError
    from azure.storage import blob as sdk

# Fixed, since the SDK's newest version is not yet in every cloud when it is released.
_API_VERSION = "2023-11-03"
# One request gets one version of a blob, and a failed upload in blocks would leave some behind.
_SINGLE_REQUEST_BYTES = 2 << 30
_DENIALS = ("AuthorizationPermissionMismatch", "AuthorizationResourceTypeMismatch", "InsufficientAccountPermissions")
_MISSING = "BlobNotFound"


class Answered(Exception):
    """The service gave one of the error codes that the caller expects."""


class Container:
    def __init__(self, settings: AzureSettings, directory: Path, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._directory = directory
        self._environment = environment
        self._web = Web(environment)
        self._client: Any = None
        self._creating = Lock()
        self._reading: dict[str, Any] = {}
        if settings.customer_provided_key:
            key = decode_aes_key("customer_provided_key", settings.customer_provided_key)
            encoded = (b64encode(key).decode(), b64encode(sha256(key).digest()).decode())
            self._reading["cpk"] = sdk.CustomerProvidedEncryptionKey(*encoded)
        self._writing = self._reading | {"encryption_scope": settings.encryption_scope or None}
        try:
            b64decode(settings.access_key.strip(), validate=True)
        except ValueError:
            raise misconfigured('"access_key" is not in base64.') from None

    def place(self, key: str) -> str:
        return f"azurerm://{self._settings.storage_account_name}/{self._settings.container_name}/{key}"

    def get(self, key: str) -> Stored:
        with suppress(Answered), self._using(key, _MISSING) as blob:
            download = blob.download_blob(**self._reading)
            return Stored(download.readall(), download.properties.etag)
        return Stored()

    def describe(self, key: str) -> Any:
        """The blob's properties, or None."""
        with suppress(Answered), self._using(key, _MISSING) as blob:
            return blob.get_blob_properties(**self._reading)
        return None

    def put(self, key: str, data: bytes, version: str | None = None, **options: Any) -> str:
        """With `version`, raises `Conflict` unless that is the stored one."""
        if version:
            options |= {"etag": version, "match_condition": MatchConditions.IfNotModified}
        conflicts = ("ConditionNotMet", "BlobAlreadyExists", _MISSING, *["LeaseIdMissing"] * (version == ABSENT))
        options |= self._writing | {"content_settings": sdk.ContentSettings("application/json")}
        try:
            with self._using(key, *(() if version is None else conflicts)) as blob:
                return blob.upload_blob(data, overwrite=version != ABSENT, **options)["etag"]
        except Answered:
            raise Conflict from None

    def snapshot(self, key: str) -> None:
        with suppress(Answered), self._using(key, _MISSING) as blob:
            blob.create_snapshot(**self._writing)

    def lease(self, key: str, lease_id: str) -> bool:
        """False if the blob has another lease, or is gone."""
        with suppress(Answered), self._using(key, "LeaseAlreadyPresent", _MISSING) as blob:
            blob.acquire_lease(-1, lease_id)
            return True
        return False

    def release(self, key: str, lease_id: str) -> None:
        with suppress(Answered), self._using(key, "LeaseNotPresentWithLeaseOperation", _MISSING) as blob:
            sdk.BlobLeaseClient(blob, lease_id).release()

    def set_metadata(self, key: str, metadata: Mapping[str, str], lease_id: str) -> bool:
        """False if the blob has no lease with that id."""
        lost = ("LeaseIdMismatchWithBlobOperation", "LeaseNotPresentWithBlobOperation", "LeaseLost", _MISSING)
        with suppress(Answered), self._using(key, *lost) as blob:
            blob.set_blob_metadata(metadata, lease=lease_id, **self._writing)
            return True
        return False

    def remove(self, key: str) -> None:
        with suppress(Answered), self._using(key, _MISSING) as blob:
            blob.delete_blob(delete_snapshots="include")

    def delete(self, keys: Sequence[str]) -> None:
        for_each(self.remove, keys)

    def keys(self, prefix: str, with_empty: bool = True) -> list[str]:
        with self._using(prefix):
            # An account with a hierarchical namespace lists its folders too.
            blobs = self._client.list_blobs(prefix, include=["metadata"])
            files = (blob for blob in blobs if "hdi_isfolder" not in (blob.metadata or ()))
            return [blob.name for blob in files if blob.size or with_empty]

    def close(self) -> None:
        self._web.close()
        if self._client:
            self._client.close()

    @contextmanager
    def _using(self, key: str, *expected: str) -> Iterator[Any]:
        try:
            with self._creating:
                self._client = self._client or self._connect()
            yield self._client.get_blob_client(key)
        except AzureError as cause:
            code = getattr(cause, "error_code", None) or ""
            code = getattr(code, "value", code)
            if code in expected:
                raise Answered from None
            # Later lines quote what was signed, and an address may end in a SAS token.
            reason = re.sub(r"\?\S+", "", str(cause.message).partition("\n")[0])
            raise failed("use", self.place(key), f"{code}. {reason}" if code else reason, code in _DENIALS) from None

    def _connect(self) -> Any:
        settings = self._settings
        # Without a handler, Python would print the SDK's warnings beside Berm's own message.
        logging.getLogger("azure").addHandler(logging.NullHandler())
        cloud = find_cloud(settings, self._web)
        url = f"https://{settings.storage_account_name}.blob.{cloud.storage_suffix}"
        key, token = settings.access_key.strip(), settings.sas_token.strip().removeprefix("?")
        credential: Any = token
        if not (key or token) or settings.lookup_blob_endpoint:
            from berm.store.backends.azurerm.identity import Identity

            transport = self._transport(cloud.login)
            identity = Identity(settings, cloud, self._web, self._directory, self._environment, transport)
            url = identity.blob_endpoint() if settings.lookup_blob_endpoint else url
            if not (key or token):
                key, credential = "" if settings.use_azuread_auth else identity.access_key(), identity.credential
        return sdk.ContainerClient(
            url,
            settings.container_name,
            {"account_name": settings.storage_account_name, "account_key": key} if key else credential,
            api_version=_API_VERSION,
            max_single_get_size=_SINGLE_REQUEST_BYTES,
            max_single_put_size=_SINGLE_REQUEST_BYTES,
            read_timeout=settings.timeout_seconds or None,
            retry_policy=sdk.ExponentialRetry(
                initial_backoff=0, increment_base=2, retry_total=4, random_jitter_range=1
            ),
            **self._transport(url),
        )

    def _transport(self, url: str) -> dict[str, Any]:
        proxy = proxy_for(url, self._environment)
        return {
            "use_env_settings": False,
            "proxies": {"https": proxy} if proxy else {},
            "connection_verify": first_set(self._environment, "SSL_CERT_FILE REQUESTS_CA_BUNDLE") or True,
        }
