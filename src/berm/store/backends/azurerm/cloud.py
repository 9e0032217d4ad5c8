"""The addresses of an Azure cloud: a known one, or one that describes itself at a metadata host."""

from __future__ import annotations

from msgspec import Struct

from berm.store.backends.azurerm.settings import AzureSettings
from berm.store.backends.faults import failed, misconfigured
from berm.store.backends.web import Web


class Cloud(Struct, frozen=True):
    login: str
    manager: str
    audience: str
    storage_suffix: str


class _Authentication(Struct, rename="camel"):
    login_endpoint: str
    audiences: list[str] = []


class _Suffixes(Struct):
    storage: str


class _Description(Struct, rename="camel"):
    authentication: _Authentication
    suffixes: _Suffixes
    resource_manager: str = ""


_KNOWN = {
    "public global azurecloud azurepubliccloud": ("microsoftonline.com", "azure.com", "windows.net"),
    "china azurechinacloud": ("chinacloudapi.cn",) * 3,
    "usgovernment usgovernmentl4 azureusgovernment": ("microsoftonline.us", "usgovcloudapi.net", "usgovcloudapi.net"),
}


def find_cloud(settings: AzureSettings, web: Web) -> Cloud:
    if settings.metadata_host:
        origin = f"https://{settings.metadata_host}"
        reply = web.request("GET", f"{origin}/metadata/endpoints?api-version=2022-09-01", origin, {})
        if reply.status != 200:
            raise failed("read the cloud's description from", origin, f"HTTP {reply.status}")
        found = reply.decode(_Description)
        manager = (found.resource_manager or origin).rstrip("/")
        audience = next(iter(found.authentication.audiences), manager).rstrip("/")
        return Cloud(found.authentication.login_endpoint.rstrip("/"), manager, audience, found.suffixes.storage)
    for names, (login, management, storage) in _KNOWN.items():
        if settings.environment.lower() in names.split():
            manager = f"https://management.{management}"
            return Cloud(f"https://login.{login}", manager, manager, f"core.{storage}")
    raise misconfigured('"environment" must be public, china or usgovernment. For another cloud, set "metadata_host".')
