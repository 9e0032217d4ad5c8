"""Access tokens from Google's chain of credentials. Imported only when the settings hold no ready token."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec

from berm.diagnostics import needing_extra
from berm.store.backends.faults import failed, misconfigured
from berm.store.backends.gcs.settings import GcsSettings
from berm.store.backends.options import read_named_file, resolve

with needing_extra("the gcs backend", "gcp"):
    import google.auth
    from google.auth import exceptions, impersonated_credentials
    from google.auth.transport.requests import Request
    from google.oauth2.credentials import Credentials

_STORAGE = ["https://www.googleapis.com/auth/devstorage.read_write"]
PLATFORM = ["https://www.googleapis.com/auth/cloud-platform"]
# google-auth has annotations for only some of its functions.
_auth: Any = google.auth


class Identity:
    def __init__(
        self, settings: GcsSettings, directory: Path, environment: Mapping[str, str], scopes: list[str] = _STORAGE
    ) -> None:
        self._scopes = scopes
        self._settings = settings
        self._directory = directory
        self._environment = environment
        self._credentials: Any = None
        self._refreshing = Lock()

    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        with self._refreshing:
            try:
                self._credentials = self._credentials or self._load()
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
            except exceptions.GoogleAuthError as cause:
                # Further arguments hold the whole reply.
                raise failed("sign in to", "Google Cloud", str(cause.args[0] if cause.args else "")) from None
            self._credentials.apply(headers)
        return headers

    def _load(self) -> Any:
        settings = self._settings
        target = settings.impersonate_service_account
        source = self._source(PLATFORM if target else self._scopes)
        if not target:
            return source
        delegates = [
            name if name.startswith("projects/") else f"projects/-/serviceAccounts/{name}"
            for name in settings.impersonate_service_account_delegates
        ]
        return impersonated_credentials.Credentials(source, target, self._scopes, delegates)  # type: ignore[no-untyped-call]

    def _source(self, scopes: list[str]) -> Any:
        if self._settings.access_token:
            return Credentials(self._settings.access_token)  # type: ignore[no-untyped-call]
        given = self._settings.credentials or self._environment.get("GOOGLE_APPLICATION_CREDENTIALS", "")
        if not given:
            return _auth.default(scopes)[0]
        is_inline = given.lstrip().startswith("{")
        text = (
            given if is_inline else read_named_file("credentials", resolve(self._directory, given, self._environment))
        )
        try:
            import warnings

            with warnings.catch_warnings():
                # The warning is for programs that take credentials from strangers.
                warnings.simplefilter("ignore", DeprecationWarning)
                return _auth.load_credentials_from_dict(msgspec.json.decode(text), scopes)[0]
        except (msgspec.DecodeError, ValueError, exceptions.DefaultCredentialsError):
            raise misconfigured('"credentials" does not hold Google credentials in JSON.') from None
