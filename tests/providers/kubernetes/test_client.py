"""Credentials, throttling, batching and watching."""

import asyncio
import contextlib
import http.server
import json
import sys
import threading

import pytest

from berm.diagnostics import BermError
from berm.providers.kubernetes import kubeconfig
from berm.providers.kubernetes.client import ApiError, Client
from berm.providers.kubernetes.cluster import Cluster, Kind, Ref
from berm.providers.kubernetes.kubeconfig import Access, find_access
from tests.lab.servers import LOOPBACK

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
MAPS = "/api/v1/namespaces/default/configmaps"


def user_of(access):
    with contextlib.closing(Client(access)) as client:
        return asyncio.run(client.request("POST", WHO, {}))["status"]["userInfo"]["username"]


def access_as(kube, directory, user):
    own = {"current-context": "own", "users": [{"name": "own", "user": user}]}
    own["contexts"] = [{"name": "own", "context": {"cluster": "lab", "user": "own"}}]
    (directory / "own").write_text(json.dumps(own))
    return find_access(directory, {"KUBECONFIG": f"own:absent:{kube.kubeconfig}"})


def test_credential_program_is_asked_again_when_its_token_is_refused(kube, tmp_path):
    program = (
        "import json, os; assert 'ExecCredential' in os.environ['KUBERNETES_EXEC_INFO']; mark = os.environ['MARK']\n"
        f"print(json.dumps({{'status': {{'token': {kube.guest_token!r} if os.path.exists(mark) else 'expired'}}}}))\n"
        "open(mark, 'w')"
    )
    plugin = {"command": sys.executable, "args": ["-c", program], "env": [{"name": "MARK", "value": f"{tmp_path}/m"}]}
    assert user_of(access_as(kube, tmp_path, {"exec": plugin})) == "guest"


def test_token_file_and_impersonation(kube, tmp_path):
    (tmp_path / "token").write_text(f"{kube.token}\n")
    assert user_of(access_as(kube, tmp_path, {"tokenFile": "token", "as": "ada"})) == "ada"


@pytest.mark.parametrize(
    ("user", "problem"),
    [
        ({"token": "wrong"}, "refused the credentials"),
        ({"exec": {"command": "./absent", "installHint": "Get it."}}, "is not installed. Get it."),
        ({"auth-provider": {"name": "oidc"}}, "does not support"),
        ({"client-certificate-data": "bm90", "client-key-data": "bm90"}, "cannot be loaded"),
    ],
)
def test_bad_credentials(kube, tmp_path, user, problem):
    with pytest.raises(BermError, match=problem):
        user_of(access_as(kube, tmp_path, user))


def test_account_of_a_pod(kube, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    for name, text in {"token": kube.guest_token, "ca.crt": kube.ca_file.read_text(), "namespace": "team"}.items():
        (tmp_path / name).write_text(text)
    environment = {
        "HOME": str(tmp_path),
        "KUBERNETES_SERVICE_HOST": LOOPBACK,
        "KUBERNETES_SERVICE_PORT": str(kube.port),
    }
    access = find_access(tmp_path, environment)
    assert (user_of(access), access.namespace) == ("guest", "team")


def test_certificate_is_checked(kube):
    with pytest.raises(BermError, match=r"unreachable.*certificate"):
        user_of(Access({"server": kube.url}, {"token": kube.token}, {}))


def test_watch(kube, tmp_path):
    async def first_event(client):
        query = {"fieldSelector": "metadata.name=watched"}
        version = (await client.list(MAPS, **query))["metadata"]["resourceVersion"]
        await client.request("POST", MAPS, {"metadata": {"name": "watched"}})
        async with contextlib.aclosing(client.watch(MAPS, version, **query)) as events:
            sort, found = await anext(events)
        return sort, found["metadata"]["name"]

    with contextlib.closing(Client(find_access(tmp_path, kube.env))) as client:
        assert asyncio.run(first_event(client)) == ("ADDED", "watched")


@contextlib.contextmanager
def scripted(*replies):
    """A client whose server gives these (status, body) in turn, and the paths that it was asked for."""
    asked, remaining = [], iter(replies)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, body = next(remaining)
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with http.server.HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with contextlib.closing(
            Client(Access({"server": f"http://{LOOPBACK}:{server.server_port}"}, {}, {}))
        ) as client:
            yield client, asked
        server.shutdown()


def test_reads_become_one_paged_list_and_throttling_is_honoured():
    def page(name, token):
        items = [{"metadata": {"name": name}}]
        return 200, {"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"continue": token}, "items": items}

    async def read_all(cluster):
        kind = Kind("v1", "ConfigMap", "configmaps", True)
        return await asyncio.gather(*(cluster.read(Ref(kind, "default", name)) for name in "abcde"))

    with scripted((429, {}), page("a", "next"), page("e", "")) as (client, asked):
        found = asyncio.run(read_all(Cluster(client)))
    assert [each and each["kind"] for each in found] == ["ConfigMap", None, None, None, "ConfigMap"]
    assert asked == [f"{MAPS}?limit=500", f"{MAPS}?limit=500", f"{MAPS}?limit=500&continue=next"]


def test_endless_throttling_is_an_error():
    with (
        scripted(*[(429, {"message": "Too many requests"})] * 20) as (client, _),
        pytest.raises(ApiError, match="many"),
    ):
        asyncio.run(client.request("GET", "/version"))
