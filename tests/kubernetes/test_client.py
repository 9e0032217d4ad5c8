"""Kubeconfigs, credentials, proxies, throttling, batching and watching."""

import asyncio
import base64
import contextlib
import http.server
import json
import sys
import threading

import pytest

from berm.diagnostics import BermError
from berm.kubernetes import kubeconfig
from berm.kubernetes.access import Access
from berm.kubernetes.blocking import BlockingClient
from berm.kubernetes.client import ApiError, Client
from berm.kubernetes.connection import Head
from berm.kubernetes.kubeconfig import find_access
from berm.providers.kubernetes.cluster import Cluster, Kind, Ref
from berm.providers.kubernetes.health import HEALTHY, Health
from berm.providers.kubernetes.writer import Writer
from berm.store.backends.kubernetes import connect
from tests.lab.kube_proxies import run_proxy
from tests.lab.servers import LOOPBACK

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
MAPS = "/api/v1/namespaces/default/configmaps"


def using(access, work, **options):
    async def run():
        client = Client(access, **options)
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(run())


def identity_of(access):
    return using(access, lambda client: client.request("POST", WHO, {}))["status"]["userInfo"]


def user_of(access):
    return identity_of(access)["username"]


def access_as(kube, directory, user, environment=None, **cluster):
    own = {"current-context": "own", "users": [{"name": "own", "user": user}]}
    own["contexts"] = [{"name": "own", "context": {"cluster": "lab", "user": "own"}}]
    if cluster:
        usual = {"server": kube.url, "certificate-authority": str(kube.ca_file)}
        own["clusters"] = [{"name": "lab", "cluster": usual | {k.replace("_", "-"): v for k, v in cluster.items()}}]
    (directory / "own").write_text(json.dumps(own))
    return find_access(directory, {"KUBECONFIG": f"own:absent:{kube.kubeconfig}", **(environment or {})})


def printing(status):
    return {"command": sys.executable, "args": ["-c", f"print({json.dumps({'status': status})!r})"]}


def test_credential_program_is_asked_again_when_its_token_is_refused(kube, tmp_path):
    program = (
        "import json, os; mark = os.environ['MARK']\n"
        "assert json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['cluster']['certificate-authority-data']\n"
        f"print(json.dumps({{'status': {{'token': {kube.guest_token!r} if os.path.exists(mark) else 'expired'}}}}))\n"
        "open(mark, 'w')"
    )
    plugin = {"command": sys.executable, "args": ["-c", program], "env": [{"name": "MARK", "value": f"{tmp_path}/m"}]}
    assert user_of(access_as(kube, tmp_path, {"exec": plugin | {"provideClusterInfo": True}})) == "guest"


def test_client_certificates(kube, tmp_path):
    certificate, key = kube.client_certificate("ada", "system:masters")
    (tmp_path / "ada.crt").write_text(certificate)
    (tmp_path / "ada.key").write_text(key)
    inline = {"client-certificate-data": certificate, "client-key-data": key}
    users = [
        {"client-certificate": "ada.crt", "client-key": "ada.key"},
        {name: base64.b64encode(text.encode()).decode() for name, text in inline.items()},
        {"exec": printing({"clientCertificateData": certificate, "clientKeyData": key})},
    ]
    assert [user_of(access_as(kube, tmp_path, user)) for user in users] == ["ada"] * 3

    settings = {"host": kube.url, "cluster_ca_certificate": kube.ca_file.read_text(), "secret_suffix": "certified"}
    settings |= {"client_certificate": certificate, "client_key": key}
    with contextlib.closing(connect(settings, directory=tmp_path, environment={})) as backend:
        assert backend.workspaces() == ["default"]


def test_token_file_and_impersonation(kube, tmp_path):
    (tmp_path / "token").write_text(f"{kube.token}\n")
    user = {"tokenFile": "token", "as": "ada", "as-groups": ["a", "b"], "as-user-extra": {"x.io/team": ["web"]}}
    groups = ["a", "b", "system:authenticated"]
    expected = {"username": "ada", "groups": groups, "extra": {"x.io/team": ["web"]}}
    assert identity_of(access_as(kube, tmp_path, user)) == expected


@pytest.mark.parametrize(
    ("user", "problem"),
    [
        ({"token": "wrong"}, "refused the credentials"),
        ({"token": "a\r\nb: c"}, "cannot be loaded"),
        ({"tokenFile": "absent"}, "absent: No such file"),
        ({"exec": {"command": "./absent", "installHint": "Get it."}}, "is not installed. Get it."),
        ({"exec": printing(None)}, "did not print an ExecCredential"),
        ({"auth-provider": {"name": "oidc"}}, "does not support"),
        ({"client-certificate-data": "bm90", "client-key-data": "bm90"}, "in PEM"),
    ],
)
def test_bad_credentials(kube, tmp_path, user, problem):
    with pytest.raises(BermError, match=problem):
        user_of(access_as(kube, tmp_path, user))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("login", ["", "ada:p@ss"])
def test_proxy_url(kube, tmp_path, scheme, login):
    def through(given):
        url = f"{scheme}://{given}{LOOPBACK}:{port}"
        named = {"server": "https://cluster.invalid", "tls_server_name": "kubernetes"}
        return user_of(access_as(kube, tmp_path, {"token": kube.token}, proxy_url=url, **named))

    with run_proxy(kube.port, login) as (port, asked):
        assert (through("ada:p%40ss@" if login else ""), asked) == ("admin", ["cluster.invalid"])
        if login:
            with pytest.raises(BermError, match="proxy") as refused:
                through("ada:hunter2@")
            assert "hunter2" not in str(refused.value)


def test_proxy_of_the_environment(kube, tmp_path):
    with run_proxy(kube.port) as (port, asked):
        for server in ("https://cluster.invalid", kube.url):
            proxy, named = {"HTTPS_PROXY": f"{LOOPBACK}:{port}"}, {"server": server, "tls_server_name": "kubernetes"}
            assert user_of(access_as(kube, tmp_path, {"token": kube.token}, proxy, **named)) == "admin"
    assert asked == ["cluster.invalid"]


def test_account_of_a_pod(kube, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    for name, text in {"token": kube.token, "ca.crt": kube.ca_file.read_text(), "namespace": "team"}.items():
        (tmp_path / name).write_text(text)
    environment = {
        "HOME": str(tmp_path),
        "KUBERNETES_SERVICE_HOST": LOOPBACK,
        "KUBERNETES_SERVICE_PORT": str(kube.port),
    }
    access = find_access(tmp_path, environment)
    assert (user_of(access), access.namespace) == ("admin", "team")
    settings = {"secret_suffix": "in-pod", "in_cluster_config": True}
    with contextlib.closing(connect(settings, directory=tmp_path, environment=environment)) as backend:
        assert backend.workspaces() == ["default"]
    with pytest.raises(BermError, match="no kubeconfig at misspelt"):
        find_access(tmp_path, environment | {"KUBECONFIG": "misspelt"})


def test_names_that_look_like_other_things_in_a_file_from_windows(tmp_path):
    lines = [
        "\ufeffcurrent-context: 2024-01-01",
        "contexts: [{name: 2024-01-01, context: {cluster: 012, user: 1e3, namespace: 0123}}]",
        "clusters: [{name: 012, cluster: {server: 'a:b@localhost:1/'}}]",
        "users: [{name: 1e3, user: {token: 12345}}]",
    ]
    (tmp_path / "my config").write_bytes("\r\n".join(lines).encode())
    access = find_access(tmp_path, {}, "my config")
    assert (access.server, access.namespace, access.user) == ("https://localhost:1", "0123", {"token": "12345"})


@pytest.mark.parametrize(
    ("text", "problem"), [("- " * 100_000, "nested"), ("users: 1", "not laid out"), ("", "no current")], ids=range(3)
)
def test_bad_kubeconfigs(tmp_path, text, problem):
    (tmp_path / "config").write_text(text)
    with pytest.raises(BermError, match=problem):
        find_access(tmp_path, {}, "config")


def test_certificate_is_checked(kube):
    with pytest.raises(BermError, match=r"unreachable.*certificate"):
        user_of(Access({"server": kube.url}, {"token": kube.token}, {}))


def test_watch(kube, tmp_path):
    with contextlib.closing(BlockingClient(find_access(tmp_path, kube.env))) as client:
        query = {"fieldSelector": "metadata.name=watched"}
        version = client.list(MAPS, **query)["metadata"]["resourceVersion"]
        client.request("POST", MAPS, {"metadata": {"name": "watched"}, "data": {"large": "é" * 300_000}})
        with contextlib.closing(client.watch(MAPS, version, **query)) as events:
            sort, found = next(events)
        assert (sort, len(found["data"]["large"])) == ("ADDED", 300_000)
        assert client.find(f"{MAPS}/watched")["data"] == found["data"]
        client.request("DELETE", f"{MAPS}/watched")


@contextlib.contextmanager
def scripted(*replies):
    """A server that gives these (status, body) in turn, or hangs up for None, and the paths that it was asked for."""
    asked, remaining = [], iter(replies)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if reply := next(remaining):
                self.send_response(reply[0])
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

        do_POST = do_GET

    with http.server.HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Access({"server": f"http://{LOOPBACK}:{server.server_port}"}, {}, {}), asked
        server.shutdown()


def test_reads_become_one_paged_list_and_throttling_is_honoured():
    def page(name, token):
        items = [{"metadata": {"name": name}}]
        return 200, {"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {"continue": token}, "items": items}

    async def read_all(client):
        cluster, kind = Cluster(client), Kind("v1", "ConfigMap", "configmaps", True)
        return await asyncio.gather(*(cluster.read(Ref(kind, "default", name)) for name in "abcde"))

    with scripted((429, {}), page("a", "next"), page("e", "")) as (access, asked):
        found = using(access, read_all)
    assert [each and each["kind"] for each in found] == ["ConfigMap", None, None, None, "ConfigMap"]
    assert asked == [f"{MAPS}?limit=500", f"{MAPS}?limit=500", f"{MAPS}?limit=500&continue=next"]


def test_a_server_that_throttles_gets_few_requests_at_once(monkeypatch):
    active, seen = set(), []

    async def exchange(self, credentials, method, target, headers, data):
        active.add(target)
        seen.append(len(active))
        await asyncio.sleep(0)
        active.remove(target)
        return Head(429 if len(seen) == 64 else 200, {"retry-after": "0"}), {"a": 1}

    async def work(client):
        client._round_trip = 100  # So slow that every request is worth a connection.
        await asyncio.gather(*(client.request("GET", f"/{number}") for number in range(1000)))

    monkeypatch.setattr(Client, "_exchange", exchange)
    using(Access({"server": f"http://{LOOPBACK}:1"}, {}, {}), work, most_connections=64)
    assert (max(seen), max(seen[500:])) == (64, 10)


def test_a_wait_outlasts_a_server_that_restarts():
    async def work(client):
        ref = Ref(Kind("v1", "ConfigMap", "configmaps", True), "default", "a")
        return await Writer(Cluster(client), 60).wait(ref, {}, lambda live: HEALTHY if live else Health("progressing"))

    with scripted(*[(503, {})] * 20, (200, {"ready": 1})) as (access, _):
        assert using(access, work) == ({"ready": 1}, [])


def test_endless_throttling_is_an_error():
    with (
        scripted(*[(429, {"message": "Too many requests"})] * 20) as (access, _),
        pytest.raises(ApiError, match="many"),
    ):
        using(access, lambda client: client.request("GET", "/version"))


def test_a_read_is_repeated_after_a_broken_connection_and_a_write_is_not():
    async def work(client):
        assert [await client.request("GET", "/a"), await client.request("GET", "/b")] == [{"a": 1}, {"b": 1}]
        await client.request("POST", "/c")

    with scripted((200, {"a": 1}), None, (200, {"b": 1}), None) as (access, asked), pytest.raises(BermError):
        using(access, work)
    assert asked == ["/a", "/b", "/b", "/c"]
