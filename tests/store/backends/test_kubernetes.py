import json
import random

import pytest

from berm.diagnostics import error
from berm.store.backends.kubernetes.api import Collection
from tests.store.backends.places import failure
from tests.store.memory import ids, store_things

SECRETS = "/api/v1/namespaces/default/secrets"


def noise(seed):
    """Fills two Secrets when compressed."""
    return random.Random(seed).randbytes(1_200_000).hex()


def labelled(place):
    found = place.server.request(
        "GET", f"{SECRETS}?labelSelector=tfstateSecretSuffix={place.settings['secret_suffix']}"
    )
    return [item["metadata"] for item in found[1]["items"]]


def test_a_large_state_is_in_pieces_that_terraform_shares(kubernetes, terraform):
    peer = kubernetes.configure(terraform, 'output "large" { value = file("noise") }')
    peer.write({"noise": noise(1)})
    peer.init()
    peer.apply()
    theirs = [found["name"] for found in labelled(kubernetes)]
    assert kubernetes.store().read().outputs["large"].value == noise(1)

    store_things(kubernetes.store(), a=noise(2))
    assert [found["name"] for found in labelled(kubernetes)] == [*theirs, f"{theirs[0]}-part-2"]
    assert noise(2) in peer("state", "pull").stdout

    store = kubernetes.store()
    state = store.read()
    state.objects, state.outputs = {}, {}
    store.write(state)
    assert len(labelled(kubernetes)) == 1
    assert peer.json("state", "pull")["resources"] == kubernetes.backend().slot("default").side.names() == []


def test_a_write_of_pieces_that_is_cut_short_loses_nothing(kubernetes, monkeypatch):
    store_things(kubernetes.store(), a=noise(1))
    overwrite = Collection.overwrite

    def failing(self, item):
        if "-part-" in item.metadata.name:
            raise error("Connection lost")
        overwrite(self, item)

    with monkeypatch.context() as patch:
        patch.setattr(Collection, "overwrite", failing)
        failure(store_things, kubernetes.store(), a=noise(2))
    assert ids(kubernetes.store().read()) == {"a": noise(2)}
    store_things(kubernetes.store(), a="small")
    assert (len(labelled(kubernetes)), kubernetes.backend().slot("default").side.names()) == (1, [])


@pytest.fixture
def direct(kubernetes):
    """Settings with no kubeconfig."""
    cluster = kubernetes.server
    return {"config_path": None, "host": cluster.url, "cluster_ca_certificate": cluster.ca_file.read_text()}


def test_a_token_and_labels_come_from_the_settings(kubernetes, direct):
    store_things(kubernetes.store(env={"KUBE_TOKEN": kubernetes.server.token}, labels={"team": "a"}, **direct), a="1")
    assert labelled(kubernetes)[0]["labels"]["team"] == "a"
    message = failure(kubernetes.store(token="hunter2", **direct).read)
    assert "HTTP 401" in message
    assert "hunter2" not in message


def test_a_credential_plugin_is_run_again_when_its_token_expires(kubernetes, direct):
    script = """case "$KUBERNETES_EXEC_INFO" in *k8s.io/v1*) ;; *) exit 3;; esac
    if [ -e ran ]; then echo "$GOOD"; else : > ran; echo '{"status": {"token": "expired"}}'; fi"""
    good = json.dumps({"status": {"token": kubernetes.server.token}})
    plugin = {"api_version": "client.authentication.k8s.io/v1", "command": "/bin/sh", "env": {"GOOD": good}}
    assert kubernetes.store(exec=plugin | {"args": ["-c", script]}, **direct).pull() == b""
    assert "exited with 3" in failure(kubernetes.store(exec=plugin | {"args": ["-c", "exit 3"]}, **direct).read)


def test_kubeconfigs_are_merged(kubernetes):
    config = json.loads(kubernetes.server.kubeconfig.read_text())
    (kubernetes.folder / "users").mkdir()
    (kubernetes.folder / "users/token").write_text(kubernetes.server.token)
    (kubernetes.folder / "users/config").write_text("users: [{name: admin, user: {tokenFile: token}}]\nclusters: null")
    (kubernetes.folder / "rest").write_text(json.dumps(config | {"users": [{"name": "admin", "user": {"token": "x"}}]}))
    assert kubernetes.store(env={"KUBE_CONFIG_PATHS": "users/config:rest"}, config_path=None).pull() == b""
    (kubernetes.folder / "rest").write_text("token: hunter2: [")
    assert failure(kubernetes.backend, config_path="rest").endswith("line 1 is not valid YAML.")
