import base64
import datetime

import pytest
from azure.storage.blob import BlobLeaseClient, generate_container_sas

from tests.lab.azure import ACCOUNT, KEY, TENANT
from tests.store.backends.places import failure
from tests.store.memory import ids, store_things

PRINCIPAL = {"access_key": None, "tenant_id": TENANT, "client_id": "berm"}
ACCOUNT_PLACE = {"resource_group_name": "group", "subscription_id": "subscription"}


def test_a_sas_token_works_and_is_never_shown(azurerm):
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    token = generate_container_sas(ACCOUNT, azurerm.settings["container_name"], KEY, permission="racwdl", expiry=expiry)
    assert ids(store_things(azurerm.store(access_key=None, sas_token=f"?{token}"), a="1")) == {"a": "1"}
    assert "hunter2" not in failure(azurerm.store(access_key=None, sas_token=f"{token}hunter2").read)


def test_a_wrong_key_or_container_is_not_an_empty_state(azurerm):
    assert "Backend request failed" in failure(azurerm.store(access_key=base64.b64encode(b"wrong").decode()).read)
    assert "ContainerNotFound" in failure(azurerm.backend(container_name="missing").slot("default").read)


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"client_secret": "secret", "use_azuread_auth": True}, b"client_secret=secret"),
        ({"client_secret": "secret", "lookup_blob_endpoint": True, **ACCOUNT_PLACE}, b"client_secret=secret"),
        ({"use_oidc": True, "oidc_token": "given", **ACCOUNT_PLACE}, b"client_assertion=given"),
        ({"use_oidc": True, "use_azuread_auth": True}, b"client_assertion=issued-id-token"),
        ({"use_oidc": True, "ado_service_connection_id": "c", **ACCOUNT_PLACE}, b"client_assertion=issued-id-token"),
    ],
)
def test_a_service_principal_signs_in(azurerm, settings, sent):
    env = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{azurerm.server.url}/id-token", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "t"}
    store_things(azurerm.store(env=env, **PRINCIPAL, **settings), a="1")
    requests = azurerm.server.requests
    assert any(sent in request.body for request in requests)
    assert any(request.path.endswith("/listKeys") for request in requests) != ("use_azuread_auth" in settings)


def test_an_incomplete_way_to_sign_in_says_what_is_missing(azurerm):
    assert '"resource_group_name"' in failure(azurerm.store(**PRINCIPAL, client_secret="secret").read)
    assert '"use_cli" is false' in failure(azurerm.store(access_key=None).read)


def test_snapshots_are_taken_and_metadata_is_kept(azurerm, azure_container):
    store_things(azurerm.store(), a="1")
    blob = azure_container.get_blob_client("app.tfstate")
    blob.set_blob_metadata({"team": "a"})
    store_things(azurerm.store(snapshot=True), b="2")
    assert blob.get_blob_properties().metadata == {"team": "a"}
    assert sum(bool(found.snapshot) for found in azure_container.list_blobs(include=["snapshots"])) == 1


def test_a_broken_lease_is_a_lost_lock(azurerm, azure_container):
    store = azurerm.store()
    with store.locked("held"):
        BlobLeaseClient(azure_container.get_blob_client("app.tfstate")).break_lease(0)
        assert "lock lost" in failure(store.check_lock)
    store_things(azurerm.store(), a="1")
