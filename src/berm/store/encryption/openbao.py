"""Data keys from the transit engine of OpenBao or HashiCorp Vault."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct

from berm.net.tls import tls_context
from berm.store.backends.options import first_set, read_named_file
from berm.store.encryption.keys import key_error, read_metadata
from berm.store.encryption.vault_calls import VaultCalls, checked_origin

SIGN_IN = ""


class Settings(Struct):
    key_name: str
    address: str = ""
    token: str = ""
    key_length: Literal[16, 32, 64] = 32
    transit_engine_path: str = "transit"
    associated_data: bytes = b""


class _Metadata(Struct, omit_defaults=True):
    ciphertext: bytes
    associated_data: bytes = b""


class _Key(Struct):
    plaintext: bytes
    ciphertext: str = ""


class _Secret(Struct):
    data: _Key


class Service:
    def __init__(
        self, settings: Settings, sign_in: dict[str, Any], directory: Path, environment: Mapping[str, str]
    ) -> None:
        def variable(name: str) -> str:
            return first_set(environment, f"BAO_{name} VAULT_{name}")

        def pem(name: str) -> str:
            return variable(name) and read_named_file(f"BAO_{name}", directory / variable(name)).decode("latin-1")

        self._settings = settings
        address = settings.address or variable("ADDR") or "https://127.0.0.1:8200"
        base = checked_origin(address, '"address"') + urlsplit(address).path.rstrip("/")
        self._url = f"{base}/v1/{quote(settings.transit_engine_path.strip('/') or 'transit')}"
        sign = {"X-Vault-Token": settings.token or variable("TOKEN"), "X-Vault-Namespace": variable("NAMESPACE")}
        self._headers = {name: value.strip() for name, value in sign.items() if value} | {"X-Vault-Request": "true"}
        files = (pem("CACERT"), pem("CLIENT_CERT"), pem("CLIENT_KEY"))
        insecure = variable("SKIP_VERIFY").lower() in ("1", "t", "true")
        tls = tls_context(environment, *files, insecure) if any(files) or insecure else None
        self._calls = VaultCalls(f"the transit key {settings.key_name}", environment, tls)

    def generate(self) -> tuple[bytes, bytes]:
        bound = self._settings.associated_data
        key = self._call("datakey/plaintext", bits=self._settings.key_length * 8, associated_data=bound)
        if not key.ciphertext:
            raise key_error(f"Cannot use {self._calls.place}: it gave a key with no ciphertext to recover it from.")
        return key.plaintext, msgspec.json.encode(_Metadata(key.ciphertext.encode(), bound))

    def recover(self, stored: bytes) -> bytes:
        metadata = read_metadata(stored, _Metadata)
        ciphertext = metadata.ciphertext.decode(errors="replace")
        return self._call("decrypt", ciphertext=ciphertext, associated_data=metadata.associated_data).plaintext

    def _call(self, verb: str, **request: object) -> _Key:
        url = f"{self._url}/{verb}/{quote(self._settings.key_name, safe='')}"
        return self._calls.post(url, self._headers, request, _Secret).data
