"""A real Kubernetes API server over etcd. Objects are only stored, until `run_controllers` joins in."""

import contextlib
import datetime
import http.client
import json
import secrets
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.lab.kubelet import run_kubelet
from tests.lab.servers import LOOPBACK, accepts_connections, free_port, serve

AUTHORITY = "CN=lab clients"


class Cluster:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.token = secrets.token_hex(16)
        self.guest_token = secrets.token_hex(16)
        self.ca_file = folder / "apiserver.crt"
        self.kubeconfig = folder / "kubeconfig"
        self.env = {"KUBECONFIG": str(self.kubeconfig), "KUBE_CONFIG_PATH": str(self.kubeconfig)}
        self.server_ids = ()
        """The process ids of the API server and of etcd."""
        self._authority_key = _new_key()

    def client_authority(self):
        return _certificate(AUTHORITY, self._authority_key, self._authority_key)

    def client_certificate(self, user, group):
        """Return a certificate that the server accepts, and its key, in PEM."""
        key = _new_key()
        return _certificate(f"CN={user},O={group}", key, self._authority_key), _pem(key)

    def request(self, method, path, body=None):
        """Call the API as the administrator and return the status and the decoded reply."""
        context = ssl.create_default_context(cafile=self.ca_file)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection = http.client.HTTPSConnection(LOOPBACK, self.port, context=context, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    def write_kubeconfig(self):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [
                {"name": "admin", "user": {"token": self.token}},
                {"name": "guest", "user": {"token": self.guest_token}},
            ],
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": "admin"}},
                {"name": "guest", "context": {"cluster": "lab", "user": "guest"}},
            ],
        }
        self.kubeconfig.write_text(json.dumps(config))


@contextlib.contextmanager
def run_cluster(lab):
    folder = lab.scratch / "kubernetes"
    folder.mkdir()
    cluster = Cluster(folder)
    cluster.write_kubeconfig()
    (folder / "tokens.csv").write_text(
        f"{cluster.token},admin,admin,system:masters\n{cluster.guest_token},guest,guest\n"
    )
    (folder / "accounts.key").write_text(_pem(_new_key()))
    (folder / "clients.crt").write_text(cluster.client_authority())
    etcd_port = free_port()
    etcd_url = f"http://{LOOPBACK}:{etcd_port}"
    etcd = [
        lab.program("etcd"),
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://{LOOPBACK}:{free_port()}",
    ]
    apiserver = [
        lab.program("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={cluster.port}",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        f"--service-account-issuer={cluster.url}",
        "--token-auth-file=tokens.csv",
        "--client-ca-file=clients.crt",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-cluster-ip-range=10.0.0.0/16",
    ]
    options = {"cwd": folder, "env": lab.bare_environment()}

    def is_bootstrapped():
        needed = ("/api/v1/namespaces/default", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:node")
        return all(cluster.request("GET", path)[0] == 200 for path in needed)

    with (
        serve(etcd, log=folder / "etcd.log", ready=lambda: accepts_connections(etcd_port), **options) as store,
        serve(apiserver, log=folder / "apiserver.log", ready=is_bootstrapped, **options) as server,
    ):
        cluster.server_ids = (server.pid, store.pid)
        yield cluster


@contextlib.contextmanager
def run_controllers(lab, cluster):
    """The controller manager and the kubelet's stand-in, so that workloads get pods and garbage is collected."""
    folder = cluster.kubeconfig.parent
    manager = [
        lab.program("kube-controller-manager"),
        f"--kubeconfig={cluster.kubeconfig}",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]

    def has_default_account():
        return cluster.request("GET", "/api/v1/namespaces/default/serviceaccounts/default")[0] == 200

    with (
        serve(manager, log=folder / "manager.log", ready=has_default_account, cwd=folder, env=lab.bare_environment()),
        run_kubelet(cluster),
    ):
        yield cluster


def _new_key():
    return ec.generate_private_key(ec.SECP256R1())


def _pem(key):
    layout = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
    return key.private_bytes(*layout, serialization.NoEncryption()).decode()


def _certificate(subject, key, authority_key):
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = map(x509.Name.from_rfc4514_string, (AUTHORITY, subject))
    builder = x509.CertificateBuilder(*names, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(ca=key is authority_key, path_length=None), critical=True)
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
