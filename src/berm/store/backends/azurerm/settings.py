"""The settings of the azurerm backend."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from berm.store.backends.faults import misconfigured
from berm.store.backends.options import read_options, refuse_both


class AzureSettings(Struct):
    storage_account_name: str
    container_name: str
    key: str
    snapshot: bool = False
    customer_provided_key: str = ""
    encryption_scope: str = ""
    timeout_seconds: int = 300

    environment: str = "public"
    metadata_host: str = ""
    endpoint: str = ""
    resource_group_name: str = ""
    subscription_id: str = ""
    lookup_blob_endpoint: bool = False

    access_key: str = ""
    sas_token: str = ""
    use_azuread_auth: bool = False
    tenant_id: str = ""
    client_id: str = ""
    client_id_file_path: str = ""
    client_secret: str = ""
    client_secret_file_path: str = ""
    client_certificate: str = ""
    client_certificate_path: str = ""
    client_certificate_password: str = ""
    use_oidc: bool = False
    oidc_token: str = ""
    oidc_token_file_path: str = ""
    oidc_request_url: str = ""
    oidc_request_token: str = ""
    ado_service_connection_id: str = ""
    ado_pipeline_service_connection_id: str = ""
    use_aks_workload_identity: bool = False
    use_msi: bool = False
    msi_endpoint: str = ""
    use_cli: bool = True


_WITH_NO_VARIABLE = ("storage_account_name", "container_name", "key", "resource_group_name")
_VARIABLES = {name: f"ARM_{name.upper()}" for name in AzureSettings.__struct_fields__ if name not in _WITH_NO_VARIABLE}
_VARIABLES |= {
    "metadata_host": "ARM_METADATA_HOSTNAME ARM_METADATA_HOST",
    "lookup_blob_endpoint": "ARM_USE_DNS_ZONE_ENDPOINT",
    "use_azuread_auth": "ARM_USE_AZUREAD",
    "oidc_token_file_path": "ARM_OIDC_TOKEN_FILE_PATH AZURE_FEDERATED_TOKEN_FILE",
    "oidc_request_url": "ARM_OIDC_REQUEST_URL ACTIONS_ID_TOKEN_REQUEST_URL SYSTEM_OIDCREQUESTURI",
    "oidc_request_token": "ARM_OIDC_REQUEST_TOKEN ACTIONS_ID_TOKEN_REQUEST_TOKEN SYSTEM_ACCESSTOKEN",
    "ado_service_connection_id": "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
}


def read_azure_settings(given: Mapping[str, Any], environment: Mapping[str, str]) -> AzureSettings:
    settings = read_options(AzureSettings, given, 'the "azurerm" backend', environment, **_VARIABLES)
    if not re.fullmatch(r"[a-z0-9]{3,24}", settings.storage_account_name):
        raise misconfigured('"storage_account_name" must be 3 to 24 lowercase letters and digits.')
    if settings.endpoint:
        raise misconfigured('Berm does not support "endpoint" or ARM_ENDPOINT. Use "environment" or "metadata_host".')
    if settings.msi_endpoint:
        raise misconfigured('Berm does not support "msi_endpoint". Remove it: the endpoint is found without it.')
    refuse_both(settings, "customer_provided_key", "encryption_scope")
    return settings
