"""A loopback web server, and the registry and mirror protocols served from it as their specifications give them."""

import contextlib
import datetime
import hashlib
import io
import ipaddress
import json
import ssl
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pysequoia
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berm.install.layout import current_platform
from berm.model.addresses import ProviderSource
from tests.lab.servers import LOOPBACK

PLATFORM = current_platform()
OTHER_PLATFORM = "windows_386"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def tarred(files, compression="gz"):
    """A value is a file's text, or the type and target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                member.type, member.linkname = content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content.encode()))
    return buffer.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def provider_zip(name, version, platform=PLATFORM):
    return zipped({f"terraform-provider-{name}_v{version}": f"{version} for {platform}", "docs/LICENSE": "free"})


def write_certificate(path):
    """A self-signed certificate for loopback, with its key in the same file."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


class Site(ThreadingHTTPServer):
    """`routes` maps a path to bytes, a JSON document, `(status, headers, bytes)`, or a function of the request."""

    def __init__(self, certificate):
        super().__init__((LOOPBACK, 0), _Handler)
        self.host = f"{LOOPBACK}:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.services = {"providers.v1": "/providers/", "modules.v1": "/modules/"}
        self.routes = {"/.well-known/terraform.json": self.services}
        self.requests = []
        self.key = pysequoia.Tsk.generate("Publisher")
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def stop(self):
        self.shutdown()
        self.server_close()

    def count(self, suffix):
        return sum(request.path.partition("?")[0].endswith(suffix) for request in self.requests)

    def publish_provider(self, name, *versions):
        base = f"/providers/acme/{name}"
        listing = self.routes.setdefault(f"{base}/versions", {"versions": []})["versions"]
        for version in versions:
            listing.append({"version": version, "protocols": ["5.0"]})
            names = {each: f"terraform-provider-{name}_{version}_{each}.zip" for each in (PLATFORM, OTHER_PLATFORM)}
            archives = {platform: provider_zip(name, version, platform) for platform in names}
            sums = "".join(f"{sha256(archives[platform])}  {names[platform]}\n" for platform in names).encode()
            self.routes[f"/{name}/{version}/SUMS"] = sums
            self.routes[f"/{name}/{version}/SUMS.sig"] = self.sign(sums)
            for platform, archive in archives.items():
                system, architecture = platform.split("_")
                self.routes[f"/{name}/{version}/{platform}.zip"] = archive
                self.routes[f"{base}/{version}/download/{system}/{architecture}"] = {
                    "protocols": ["5.0"],
                    "os": system,
                    "arch": architecture,
                    "filename": names[platform],
                    "download_url": f"/{name}/{version}/{platform}.zip",
                    "shasums_url": f"/{name}/{version}/SUMS",
                    "shasums_signature_url": f"/{name}/{version}/SUMS.sig",
                    "shasum": sha256(archive),
                    "signing_keys": {"gpg_public_keys": [{"ascii_armor": str(self.key.extract_certificate())}]},
                }
        return ProviderSource(self.host, "acme", name)

    def download_document(self, name, version):
        return self.routes[f"/providers/acme/{name}/{version}/download/{PLATFORM.replace('_', '/')}"]

    def sign(self, document):
        armored = pysequoia.sign(self.key.signer(), document, mode=pysequoia.SignatureMode.DETACHED)
        return bytes(pysequoia.Sig.from_bytes(armored))

    def publish_module(self, name, *versions):
        base = f"/modules/acme/{name}/aws"
        self.routes[f"{base}/versions"] = {"modules": [{"versions": [{"version": each} for each in versions]}]}
        for version in versions:
            self.routes[f"{base}/{version}/download"] = (204, {"X-Terraform-Get": "./package.tar.gz//wrapper"}, b"")
            self.routes[f"{base}/{version}/package.tar.gz"] = tarred(
                {"wrapper/main.tf": f"# {version}\n", "wrapper/inner/main.tf": f"# inner {version}\n"}
            )
        return f"{self.host}/acme/{name}/aws"


@contextlib.contextmanager
def run_site(certificate=None):
    with Site(certificate) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.stop()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        answer = self.server.routes.get(self.path.partition("?")[0], (404, {}, b""))
        answer = answer(self) if callable(answer) else answer
        if isinstance(answer, dict):
            answer = (200, {"Content-Type": "application/json"}, json.dumps(answer).encode())
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        """Tests read `requests` instead."""
