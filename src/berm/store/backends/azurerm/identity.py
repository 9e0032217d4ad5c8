"""Signing in to Entra ID, in the peers' order, and asking Resource Manager about the storage account.

Imported only when the settings hold neither an access key nor a SAS token.
"""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from berm.diagnostics import needing_extra
from berm.store.backends.azurerm.cloud import Cloud
from berm.store.backends.azurerm.settings import AzureSettings
from berm.store.backends.faults import failed, misconfigured
from berm.store.backends.options import read_named_file, resolve
from berm.store.backends.web import Reply, Web

with needing_extra("the azurerm backend", "azure"):
    from azure import identity


class _Key(Struct):
    value: str


class _Keys(Struct):
    keys: list[_Key] = []


class _Properties(Struct, rename="camel"):
    primary_endpoints: dict[str, Any]


class _Account(Struct):
    properties: _Properties


class _IdToken(Struct, rename="camel"):
    value: str = ""
    oidc_token: str = ""


class Identity:
    def __init__(
        self,
        settings: AzureSettings,
        cloud: Cloud,
        web: Web,
        directory: Path,
        environment: Mapping[str, str],
        transport: Mapping[str, Any],
    ) -> None:
        """`transport` is the SDK's options for reaching the login endpoint."""
        self._settings = settings
        self._cloud = cloud
        self._web = web
        self._directory = directory
        self._environment = environment
        self.credential = self._choose(transport)

    def access_key(self) -> str:
        reply = self._manage("POST", "/listKeys", 'Or set "use_azuread_auth", "access_key" or "sas_token"')
        for key in reply.decode(_Keys).keys:
            return key.value
        raise failed("use", reply.place, "it has no access keys")

    def blob_endpoint(self) -> str:
        reply = self._manage("GET", "", 'Or remove "lookup_blob_endpoint"')
        if endpoint := reply.decode(_Account).properties.primary_endpoints.get("blob"):
            return str(endpoint)
        raise failed("use", reply.place, "it has no blob endpoint")

    def _choose(self, transport: Mapping[str, Any]) -> Any:
        settings = self._settings
        inherited = self._environment if settings.use_aks_workload_identity else {}
        tenant = settings.tenant_id or inherited.get("AZURE_TENANT_ID", "")
        client = self._value("client_id") or inherited.get("AZURE_CLIENT_ID", "")
        secret = self._value("client_secret")
        has_certificate = settings.client_certificate or settings.client_certificate_path
        is_federated = settings.use_oidc or settings.use_aks_workload_identity
        if not (has_certificate or secret or is_federated):
            if settings.use_msi:
                return identity.ManagedIdentityCredential(client_id=client or None)
            if settings.use_cli:
                return identity.AzureCliCredential(tenant_id=tenant, process_timeout=60)
            raise misconfigured('"use_cli" is false, and no other way to sign in to Azure is set.')
        if not (tenant and client):
            raise misconfigured('A service principal needs "tenant_id" and "client_id".')
        options = {"authority": self._cloud.login, "disable_instance_discovery": True, **transport}
        try:
            if has_certificate:
                data = b64decode(settings.client_certificate) or self._file("client_certificate_path")
                password = settings.client_certificate_password or None
                return identity.CertificateCredential(
                    tenant, client, certificate_data=data, password=password, **options
                )
            if secret:
                return identity.ClientSecretCredential(tenant, client, secret, **options)
            return identity.ClientAssertionCredential(tenant, client, self._id_token, **options)
        except (ValueError, TypeError):
            raise misconfigured('"tenant_id", or the client certificate or its password, is not valid.') from None

    def _id_token(self) -> str:
        settings = self._settings
        if token := self._value("oidc_token"):
            return token
        if not (settings.oidc_request_url and settings.oidc_request_token):
            raise misconfigured('OIDC needs "oidc_token", its file, or "oidc_request_url" and "oidc_request_token".')
        connection = settings.ado_pipeline_service_connection_id or settings.ado_service_connection_id
        method, query = "GET", "audience=api%3A%2F%2FAzureADTokenExchange"
        if connection:
            method, query = "POST", f"api-version=7.1&serviceConnectionId={quote(connection)}"
        url = settings.oidc_request_url + ("&" if "?" in settings.oidc_request_url else "?") + query
        headers = {"Authorization": f"Bearer {settings.oidc_request_token}", "Content-Type": "application/json"}
        reply = self._web.request(method, url, '"oidc_request_url"', headers)
        if reply.status != 200:
            raise failed("get an ID token from", reply.place, f"HTTP {reply.status}")
        granted = reply.decode(_IdToken)
        return granted.oidc_token or granted.value

    def _manage(self, method: str, action: str, alternative: str) -> Reply:
        settings = self._settings
        subscription = settings.resource_group_name and (settings.subscription_id or self._default_subscription())
        if not subscription:
            detail = f'Set "resource_group_name" and "subscription_id" to look up the storage account. {alternative}.'
            raise misconfigured(detail)
        token = self.credential.get_token(f"{self._cloud.audience}/.default").token
        url = (
            f"{self._cloud.manager}/subscriptions/{quote(subscription)}/resourceGroups/"
            f"{quote(settings.resource_group_name)}/providers/Microsoft.Storage/storageAccounts/"
            f"{settings.storage_account_name}{action}?api-version=2023-01-01"
        )
        place = f"the storage account {settings.storage_account_name}"
        reply = self._web.request(method, url, place, {"Authorization": f"Bearer {token}"})
        if reply.status != 200:
            reason = f"HTTP {reply.status}. Check the resource group, the subscription and the role. {alternative}"
            raise failed("look up", place, reason)
        return reply

    def _default_subscription(self) -> str:
        import subprocess

        if not isinstance(self.credential, identity.AzureCliCredential):
            return ""
        command = ["az", "account", "show", "--query", "id", "--output", "tsv"]
        try:
            return subprocess.run(command, capture_output=True, text=True, env=self._environment).stdout.strip()
        except OSError:
            return ""

    def _value(self, name: str) -> str:
        """A setting that may be given as a file instead. A file is read anew, since tokens in them are rotated."""
        given = getattr(self._settings, name)
        if given or not getattr(self._settings, f"{name}_file_path"):
            return given
        return self._file(f"{name}_file_path").decode(errors="replace").strip()

    def _file(self, name: str) -> bytes:
        return read_named_file(name, resolve(self._directory, getattr(self._settings, name), self._environment))
