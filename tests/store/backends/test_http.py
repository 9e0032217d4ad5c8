import pytest

from tests.lab.certificates import Authority
from tests.lab.http_state import StateServer
from tests.lab.web_server import LOSE_REPLY
from tests.store.backends.places import failure
from tests.store.memory import ids, store_things


def test_methods_and_credentials_are_as_set(http):
    env = {"TF_HTTP_LOCK_METHOD": "POST", "TF_HTTP_UNLOCK_METHOD": "DELETE", "TF_HTTP_PASSWORD": "é"}
    store_things(http.store(env=env, update_method="PUT", username="u", headers={"X-Team": "a"}), a="1")
    requests = http.server.requests
    assert [request.method for request in requests if request.method != "GET"] == ["POST", "PUT", "DELETE"]
    assert {(request.headers["Authorization"], request.headers["X-Team"]) for request in requests} == {
        ("Basic dTrDqQ==", "a")
    }


@pytest.mark.parametrize(
    ("method", "reply"), [("LOCK", LOSE_REPLY), ("POST", LOSE_REPLY), ("GET", (503, b"")), ("UNLOCK", (429, b""))]
)
def test_a_passing_fault_is_retried(http, method, reply):
    http.server.once(lambda request: request.method == method, reply)
    store_things(http.store(), a="1")
    assert (ids(http.store().read()), http.server.lock) == ({"a": "1"}, None)


def test_a_lasting_fault_is_reported_without_secrets(http):
    http.server.interfere = lambda request: (500, b"hunter2")
    message = failure(http.store(address=f"http://u:hunter2@{http.server.host}/state?token=hunter2", retry_max=3).read)
    assert message.endswith(f"Cannot use {http.server.url}/state: GET was answered with HTTP 500.")
    assert len(http.server.requests) == 4


def test_a_redirect_never_turns_a_write_into_a_read(http):
    http.server.once(lambda request: request.method == "GET", (302, b"", {"Location": "/state"}))
    store_things(http.store(), a="1")
    http.server.once(lambda request: request.method == "POST", (302, b"", {"Location": "/state"}))
    assert "HTTP 302" in failure(store_things, http.store(), b="2")


def test_there_is_one_workspace(http):
    assert "Workspaces not supported" in failure(http.store, "dev")


def test_both_sides_show_certificates(http, tmp_path):
    authority = Authority(tmp_path)
    certificate, key = (path.read_text() for path in authority.issue("client"))
    with StateServer(authority.server_context(wants_client_certificate=True)) as server:
        trusting = server.settings | {"client_ca_certificate_pem": authority.file.read_text()}
        identity = {"client_certificate_pem": certificate, "client_private_key_pem": key}
        store_things(http.store(**trusting, **identity), a="1")
        assert "Cannot reach" in failure(http.store(**trusting).read)
        assert "certificate verify failed" in failure(http.store(**server.settings, **identity).read)
        assert ids(http.store(**server.settings, **identity, skip_cert_verification=True).read()) == {"a": "1"}
