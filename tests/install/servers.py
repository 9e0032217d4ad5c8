"""The registry and mirror protocols as their specifications give them, on the lab's web server."""

import hashlib
import io
import json
import tarfile
import zipfile

import pysequoia

from berm.install.layout import current_platform
from berm.model.addresses import ProviderSource
from tests.lab.web_server import WebServer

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


class Site(WebServer):
    """`routes` maps a path to bytes, a JSON document, `(status, headers, bytes)`, or a function of the request."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.services = {"providers.v1": "/providers/", "modules.v1": "/modules/"}
        self.routes = {"/.well-known/terraform.json": self.services}
        self.key = pysequoia.Tsk.generate("Publisher")

    def answer(self, request):
        route = self.routes.get(request.path, (404, {}, b""))
        route = route(request) if callable(route) else route
        status, headers, body = route if isinstance(route, tuple) else (200, {}, route)
        # Hanging up is what cuts short a reply that overstates its length, and keeps `stop` from being outlived.
        return status, body, headers | {"Connection": "close"}

    def stop(self):
        self.__exit__()

    def count(self, suffix):
        return sum(request.path.endswith(suffix) for request in self.requests)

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

    def publish_provider_to_oci(self, name, *versions):
        """Its tags come one to a page."""
        base = f"/v2/acme/{name}"

        def stored(folder, content, media_type, **fields):
            digest = f"sha256:{sha256(content)}"
            headers = {"Content-Type": media_type, "Docker-Content-Digest": digest}
            self.routes[f"{base}/{folder}/{digest}"] = (200, headers, content)
            return {"mediaType": media_type, "digest": digest, "size": len(content)} | fields

        def manifest(kind, artifact, listed, **fields):
            head = {"mediaType": f"application/vnd.oci.image.{kind}.v1+json", "artifactType": artifact}
            content = json.dumps({"schemaVersion": 2} | head | listed).encode()
            return stored("manifests", content, head["mediaType"], artifactType=artifact, **fields)

        def target(version, platform):
            layers = [stored("blobs", provider_zip(name, version, platform), "archive/zip")]
            listed = {"config": stored("blobs", b"{}", "application/vnd.oci.empty.v1+json"), "layers": layers}
            named = dict(zip(("os", "architecture"), platform.split("_"), strict=True))
            return manifest("manifest", "application/vnd.opentofu.provider-target", listed, platform=named)

        def page(request):
            tag, *later = [tag for tag in sorted([*versions, "latest"]) if tag > request.query.get("last", "")]
            link = {"Link": f'<{base}/tags/list?last={tag}>; rel="next"'} if later else {}
            return 200, link, json.dumps({"name": name, "tags": [tag]}).encode()

        for version in versions:
            targets = [target(version, platform) for platform in (OTHER_PLATFORM, PLATFORM)]
            index = manifest("index", "application/vnd.opentofu.provider", {"manifests": targets})
            self.routes[f"{base}/manifests/{version}"] = self.routes[f"{base}/manifests/{index['digest']}"]
        self.routes |= {"/v2/": {}, f"{base}/tags/list": page}
        return ProviderSource("example.test", "acme", name)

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
