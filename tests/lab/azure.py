"""An Azure cloud on loopback: Azurite for blobs, and a small stand-in for its metadata, Entra ID and Resource Manager.

Clients put the account's name in front of the host, so they reach Azurite through a proxy that leads nowhere else.
"""

import base64
import contextlib
import fcntl
import itertools
import json
import os
import select
import socket
import socketserver
import subprocess
import threading
import time

from tests.lab.certificates import Authority
from tests.lab.servers import LOOPBACK, accepts_connections, free_port, serve
from tests.lab.web_server import WebServer

ACCOUNT = "bermlab"
KEY = base64.b64encode(b"the lab's storage account key").decode()
TENANT = "00000000-0000-0000-0000-000000000001"
_SUFFIX = "azure.test"
_BLOB_HOST = f"{ACCOUNT}.blob.{_SUFFIX}"
_AZURITE = "azurite@3.37.0"


class Azure(WebServer):
    def __init__(self, authority, proxy_port):
        super().__init__(authority.server_context())
        self.env = {"HTTPS_PROXY": f"http://{LOOPBACK}:{proxy_port}", "SSL_CERT_FILE": str(authority.file)}
        self._numbers = itertools.count()

    def new_container(self):
        """A client of an empty container."""
        from azure.storage.blob import ContainerClient

        container = ContainerClient(
            f"https://{_BLOB_HOST}",
            f"states-{next(self._numbers)}",
            {"account_name": ACCOUNT, "account_key": KEY},
            use_env_settings=False,
            proxies={"https": self.env["HTTPS_PROXY"]},
            connection_verify=self.env["SSL_CERT_FILE"],
        )
        container.create_container()
        return container

    def settings(self, container):
        names = {"storage_account_name": ACCOUNT, "container_name": container.container_name, "key": "app.tfstate"}
        return names | {"metadata_host": self.host, "use_cli": False}

    def answer(self, request):
        tenant = f"{self.url}/{TENANT}"
        match request.path.rpartition("/")[2]:
            case "endpoints":
                description = {
                    "name": "AzureCloud",
                    "resourceManager": self.url,
                    "microsoftGraphResourceId": self.url,
                    "authentication": {
                        "loginEndpoint": self.url,
                        "audiences": [self.url],
                        "tenant": "common",
                        "identityProvider": "AAD",
                    },
                    "suffixes": {"storage": _SUFFIX, "keyVaultDns": f"vault.{_SUFFIX}"},
                }
                return 200, description
            case "openid-configuration":
                endpoints = {f"{name}_endpoint": f"{tenant}/oauth2/v2.0/{name}" for name in ("authorization", "token")}
                return 200, endpoints | {"issuer": f"{tenant}/v2.0"}
            case "token":
                return 200, {"access_token": _storage_token(), "expires_in": 3600, "token_type": "Bearer"}
            case "id-token":
                return 200, {"value" if request.method == "GET" else "oidcToken": "issued-id-token"}
            case "listKeys":
                return 200, {"keys": [{"keyName": "key1", "value": KEY}]}
            case name if name == ACCOUNT:
                return 200, {"properties": {"primaryEndpoints": {"blob": f"https://{_BLOB_HOST}/"}}}
        return 404, b""


def _storage_token():
    """Azurite checks the claims, and not the signature."""
    now = int(time.time())
    times = {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
    claims = times | {"aud": "https://storage.azure.com", "iss": f"https://sts.windows.net/{TENANT}/"}
    parts = (json.dumps({"alg": "HS256", "typ": "JWT"}), json.dumps(claims), "unsigned")
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


class _Tunnel(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        target = self.rfile.readline().split()[1]
        while self.rfile.readline().strip():
            pass
        if target != f"{_BLOB_HOST}:443".encode():
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection((LOOPBACK, self.server.azurite_port)) as azurite, contextlib.suppress(OSError):
            azurite.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {azurite: self.connection, self.connection: azurite}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)


@contextlib.contextmanager
def run_azure(lab):
    folder = lab.scratch / "azure"
    folder.mkdir()
    authority = Authority(folder)
    certificate, key = authority.issue(_BLOB_HOST)
    port = free_port()
    arguments = [
        *_azurite(lab),
        *("--blobHost", LOOPBACK, "--blobPort", str(port), "--cert", certificate, "--key", key, "--oauth", "basic"),
        *("--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"),
    ]
    env = lab.bare_environment() | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with (
        serve(arguments, cwd=folder, env=env, log=folder / "azurite.log", ready=lambda: accepts_connections(port)),
        socketserver.ThreadingTCPServer((LOOPBACK, 0), _Tunnel) as proxy,
        Azure(authority, proxy.server_address[1]) as cloud,
    ):
        proxy.azurite_port, proxy.daemon_threads = port, True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield cloud
        proxy.shutdown()


def _azurite(lab):
    """The command that starts it, after installing it from npm if need be."""
    node = lab.prefix("nodejs")
    folder = node / _AZURITE
    folder.mkdir(exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            install = [node / "bin/npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", _AZURITE]
            env = os.environ | {"PATH": f"{node / 'bin'}{os.pathsep}{os.environ['PATH']}"}
            subprocess.run(install, env=env, check=True, stdout=subprocess.DEVNULL)
            (folder / ".installed").touch()
    return [node / "bin/node", folder / "node_modules/azurite/dist/src/blob/main.js"]
