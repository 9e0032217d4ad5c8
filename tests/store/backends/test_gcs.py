import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.lab.web_server import LOSE_REPLY
from tests.store.backends.places import failure
from tests.store.memory import apply, creating, ids, store_things

STATE = "team/app/default.tfstate"
KEY = base64.b64encode(bytes(32)).decode()


def test_a_supplied_key_is_shared_with_opentofu(gcs, tofu):
    (gcs.folder / "key").write_text(f"{KEY}\n")
    store = gcs.store(encryption_key="key")
    store_things(store, a="1")
    assert "encryption key is incorrect" in failure(gcs.store().read)
    peer = gcs.configure(tofu, encryption_key=KEY)
    peer.init()
    assert peer("state", "list").stdout == "terraform_data.a\n"
    with store.locked("held"):
        assert "berm pid=" in peer.plan(status=1).stderr


def test_a_kms_key_covers_the_journal_too(gcs):
    apply(gcs.store(kms_encryption_key="projects/p/k"), lambda run: run.intend(creating("a")), finish=False)
    assert [blob.kms_key for blob in gcs.server.objects.values()] == ["projects/p/k"] * 2


@pytest.mark.parametrize("reply", [LOSE_REPLY, (429, b"")])
@pytest.mark.parametrize("suffix", [".tflock", ".tfstate"])
def test_a_passing_fault_is_retried(gcs, suffix, reply):
    gcs.server.once(lambda request: request.query.get("name", "").endswith(suffix), reply)
    store_things(gcs.store(), a="1")
    assert list(gcs.server.objects) == [STATE]


def test_a_missing_bucket_is_not_an_empty_state(gcs):
    assert "bucket does not exist" in failure(gcs.backend(bucket="missing").slot("default").read)


def test_a_service_account_signs_in_once(gcs):
    formats = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {
        "type": "service_account",
        "project_id": "lab",
        "client_email": "berm@lab.example",
        "private_key": rsa.generate_private_key(65537, 2048).private_bytes(*formats).decode(),
        "token_uri": f"{gcs.server.url}/token",
    }
    store = gcs.store(env={"GOOGLE_CREDENTIALS": json.dumps(account)}, access_token=None)
    assert ids(store_things(store, a="1")) == {"a": "1"}
    assert [request.path for request in gcs.server.requests].count("/token") == 1


@pytest.mark.parametrize("credentials", ['{"type": "hunter2"}', "{hunter2", "hunter2"])
def test_bad_credentials_are_not_quoted(gcs, credentials):
    message = failure(gcs.store(credentials=credentials, access_token=None).read)
    assert '"credentials"' in message
    assert "hunter2" not in message
