"""AWS KMS is moto. Google's, Azure's and OpenBao's services are loopback servers written from their REST references."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from berm.diagnostics import BermError
from tests.lab.web_server import WebServer
from tests.store.encryption.keyed import configure, declare, round_trip_with, using


def cipher(directory, kind, settings, **environment):
    return configure(directory, declare(kind, "k", settings) + using("k"), **environment).state


def metadata(sealed):
    (stored,) = json.loads(sealed)["meta"].values()
    return json.loads(base64.b64decode(stored))


class TestAws:
    @staticmethod
    def settings(moto):
        return f'kms_key_id = "{moto.client("kms").create_key()["KeyMetadata"]["KeyId"]}"\nkey_spec = "AES_256"\n'

    def test_opentofu_and_berm_read_each_other(self, moto, tofu):
        settings = self.settings(moto) + f'region = "us-east-1"\nendpoints {{ sts = "{moto.url}" }}'
        round_trip_with(tofu, declare("aws_kms", "k", settings) + using("k"), **moto.env)

    def test_a_role_and_an_encryption_context(self, moto, tmp_path):
        settings = self.settings(moto) + 'assume_role = { role_arn = "arn:aws:iam::123456789012:role/state" }\n'
        sealed = cipher(tmp_path, "aws_kms", settings + 'encryption_context = { a = "b" }', **moto.env).seal(b"x")
        assert metadata(sealed)["encryption_context"] == {"a": "b"}
        assert cipher(tmp_path, "aws_kms", settings, **moto.env).open(sealed, "state") == b"x"

    def test_a_missing_key(self, moto, tmp_path):
        with pytest.raises(BermError, match=r"encryption key.*alias/none.*NotFound"):
            cipher(tmp_path, "aws_kms", 'kms_key_id = "alias/none"\nkey_spec = "AES_256"', **moto.env).seal(b"")


class Vault(BaseHTTPRequestHandler):
    """Wraps a key by remembering it under a random name."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/token":
            claims = body.decode().partition("assertion=")[2].split(".")[1]
            self.server.scope = json.loads(base64.urlsafe_b64decode(claims + "=="))["scope"]
            status, reply = 200, {"access_token": "granted", "expires_in": 3600}
        elif self.headers["Authorization"] != "Bearer granted":
            status, reply = 403, {"error": {"message": "Permission denied."}}
        else:
            try:
                status, reply = 200, (self.google if self.path.startswith("/v1/") else self.azure)(json.loads(body))
            except KeyError:
                status, reply = 400, {"error": {"message": "The ciphertext is invalid."}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_error(501)

    def google(self, request):
        name, verb = self.path.split(":")
        bound = (name, request.get("additionalAuthenticatedData"))
        if verb == "decrypt":
            return {"plaintext": self.server.keys[request["ciphertext"], bound]}
        wrapped = base64.b64encode(os.urandom(40)).decode()
        self.server.keys[wrapped, bound] = request["plaintext"]
        return {"name": f"{name[4:]}/cryptoKeyVersions/1", "ciphertext": wrapped}

    def azure(self, request):
        _, _, name, *version, verb = self.path.removesuffix("?api-version=7.4").split("/")
        kid = f"https://vault/keys/{name}/{version[0] if version else self.server.version}"
        if verb == "decrypt":
            return {"kid": kid, "value": self.server.keys[kid, json.dumps(request, sort_keys=True)]}
        parts = ["value", "iv", "tag"] if request["alg"].endswith("GCM") else ["value"]
        wrapped = {part: base64.urlsafe_b64encode(b"\xff\xff" + os.urandom(14)).decode().rstrip("=") for part in parts}
        self.server.keys[kid, json.dumps(wrapped | {"alg": request["alg"]}, sort_keys=True)] = request["value"]
        return wrapped | {"kid": kid}

    def log_message(self, *arguments):
        pass


@pytest.fixture
def vault(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Vault) as server:
        server.keys, server.version, server.url = {}, "v1", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        # It does not tunnel, so a library that ignores the endpoint fails here and never reaches a real service.
        monkeypatch.setenv("https_proxy", server.url)
        monkeypatch.setenv("http_proxy", server.url)
        server.tunnels = []
        yield server
        server.shutdown()
    assert server.tunnels == []


class TestGoogle:
    @pytest.fixture
    def keyed(self, vault, tmp_path):
        settings = 'kms_encryption_key = "projects/p/locations/global/keyRings/r/cryptoKeys/k"\nkey_length = 32\n'
        endpoint = {"CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDKMS": vault.url + "/"}
        return lambda more, **environment: cipher(tmp_path, "gcp_kms", settings + more, **endpoint, **environment)

    def test_round_trip(self, keyed):
        settings = 'access_token = "granted"\nadditional_authenticated_data = "YQ=="'
        sealed = keyed(settings).seal(b"x")
        assert list(metadata(sealed)) == ["ciphertext"]
        assert keyed(settings).open(sealed, "state") == b"x"
        with pytest.raises(BermError, match=r"HTTP 400\. The ciphertext is invalid"):
            keyed('access_token = "granted"').open(sealed, "state")

    def test_a_refused_token(self, keyed):
        with pytest.raises(BermError, match=r"HTTP 403\. Permission denied"):
            keyed("", GOOGLE_OAUTH_ACCESS_TOKEN="other").seal(b"x")

    def test_a_service_account(self, keyed, vault):
        from cryptography.hazmat.primitives import serialization as pem
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(65537, 2048)
        account = {
            "type": "service_account",
            "project_id": "p",
            "client_email": "berm@p.example",
            "token_uri": f"{vault.url}/token",
            "private_key": key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()).decode(),
        }
        keyed("", GOOGLE_CREDENTIALS=json.dumps(account)).seal(b"x")
        assert vault.scope == "https://www.googleapis.com/auth/cloud-platform"


class TestAzure:
    @pytest.fixture
    def az(self, tmp_path, monkeypatch):
        """Stands in for the Azure CLI."""
        program = tmp_path / "az"
        program.write_text('#!/bin/sh\necho \'{"accessToken": "granted", "expires_on": 99999999999}\'\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        return program

    @pytest.fixture
    def keyed(self, vault, az, tmp_path):
        settings = f'vault_uri = "{vault.url}/"\nvault_key_name = "state"\nkey_length = 32\n'
        return lambda more="": cipher(tmp_path, "azure_vault", settings + more)

    @pytest.mark.parametrize(
        ("settings", "algorithm"), [("", "RSA-OAEP-256"), ("symmetric = true\nsymmetric_key_size = 192", "A192GCM")]
    )
    def test_a_key_is_read_as_it_was_wrapped(self, keyed, vault, settings, algorithm):
        sealed = keyed(settings).seal(b"x")
        assert (metadata(sealed)["algo"], metadata(sealed)["key_version"]) == (algorithm, "v1")
        vault.version = "v2"
        assert keyed().open(sealed, "state") == b"x"

    def test_not_signed_in(self, keyed, az):
        az.write_text("#!/bin/sh\necho 'Please run az login' >&2\nexit 1\n")
        with pytest.raises(BermError, match="Cannot sign in to Azure"):
            keyed().seal(b"x")


class Transit(WebServer):
    def __init__(self):
        super().__init__()
        self._keys = {}

    def answer(self, request):
        if (request.headers["X-Vault-Token"], request.headers["X-Vault-Namespace"]) != ("granted", "team"):
            return 403, {"errors": ["permission denied"]}
        asked = json.loads(request.body)
        if request.path == "/v1/engine/decrypt/state":
            return 200, {"data": {"plaintext": self._keys[asked["ciphertext"]]}}
        assert request.path == "/v1/engine/datakey/plaintext/state"
        name = f"vault:v1:{len(self._keys)}"
        self._keys[name] = base64.b64encode(os.urandom(asked["bits"] // 8)).decode()
        return 200, {"data": {"plaintext": self._keys[name], "ciphertext": name, "key_version": 1}}


def test_opentofu_and_berm_share_a_key_in_openbao(tofu, tmp_path):
    with Transit() as server:
        environment = {"VAULT_ADDR": server.url, "BAO_TOKEN": "granted", "VAULT_NAMESPACE": "team"}
        tofu.env |= environment
        settings = 'key_name = "state"\ntransit_engine_path = "/engine/"\nkey_length = 16\n'
        round_trip_with(tofu, declare("openbao", "k", settings) + using("k"), **environment)
        with pytest.raises(BermError, match=r"transit key state: HTTP 403\. permission denied"):
            cipher(tmp_path, "openbao", settings + 'token = "other"', **environment).seal(b"")
        with Transit() as active, pytest.raises(BermError, match="Give the active server's address"):
            server.interfere = lambda request: (307, b"", {"Location": active.url})
            cipher(tmp_path, "openbao", settings, **environment).seal(b"")
        assert active.requests == []


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("aws_kms", 'kms_key_id = "k"\nkey_spec = "AES_256"\nbucket = "b"', '"bucket" is not a setting'),
        ("aws_kms", 'kms_key_id = "k"\nkey_spec = "AES_256"', 'Set "region"'),
        ("gcp_kms", "key_length = 32", 'Set "kms_encryption_key"'),
        ("azure_vault", 'vault_uri = "vault"\nvault_key_name = "k"\nkey_length = 32', "starts with https://"),
        ("azure_vault", 'vault_uri = ""\nvault_key_name = "k"\nkey_length = 32\nsymmetric = true', "key_size"),
    ],
)
def test_bad_settings(tmp_path, kind, settings, message):
    with pytest.raises(BermError, match=message):
        cipher(tmp_path, kind, settings)
