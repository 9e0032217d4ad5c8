"""Providers over HTTP: the registry protocol (`providers.v1`) and the network mirror protocol."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct, field

from berm.diagnostics import error
from berm.install.cli_config import Method
from berm.install.hosts import normalize_host
from berm.install.module_sources import redact
from berm.install.origins import Package, valid_versions
from berm.install.session import Session
from berm.install.web import bearer, invalid_response, resolve, same_origin
from berm.model.addresses import OPENTOFU_REGISTRY, ProviderSource
from berm.model.versions import Version

_PROTOCOLS = {"5", "6"}


class _Release(Struct):
    version: str


class _Releases(Struct):
    versions: list[_Release] | None = None
    warnings: list[str] | None = None


class _Key(Struct):
    ascii_armor: str


class _Keys(Struct):
    gpg_public_keys: list[_Key] | None = None


class _Archive(Struct):
    url: str = ""
    hashes: list[str] | None = None


class _Download(Struct):
    os: str
    arch: str
    filename: str
    download_url: str
    shasums_url: str
    shasum: str
    shasums_signature_url: str = ""
    protocols: list[str] | None = None
    signing_keys: _Keys = field(default_factory=_Keys)
    packages: dict[str, _Archive] | None = None


class _MirrorIndex(Struct):
    versions: dict[str, object]


class _MirrorRelease(Struct):
    archives: dict[str, _Archive]


class Registry:
    """Each provider's own registry, which its address names."""

    name = "the provider's registry"

    def __init__(self, session: Session, method: Method) -> None:
        self._session = session
        self._retries = method.retries

    def versions(self, source: ProviderSource) -> list[Version]:
        reply = self._session.discovery.ask(
            source.hostname, "providers.v1", f"{source.namespace}/{source.type}/versions"
        )
        releases = reply.decode(_Releases) if reply else _Releases()
        for text in releases.warnings or ():
            self._session.warnings.warn("Additional provider information from registry", f"{source}: {text}")
        return list(valid_versions(release.version for release in releases.versions or ()))

    def package(self, source: ProviderSource, version: Version, platform: str) -> Package | None:
        path = f"{source.namespace}/{source.type}/{version}/download/{platform.replace('_', '/')}"
        reply = self._session.discovery.ask(source.hostname, "providers.v1", path)
        if reply is None:
            return None
        download = reply.decode(_Download)
        if f"{download.os}_{download.arch}" != platform:
            raise invalid_response(reply.url, "it describes a package for another platform")
        if download.protocols and _PROTOCOLS.isdisjoint(text.partition(".")[0] for text in download.protocols):
            detail = f"It speaks plugin protocol {', '.join(download.protocols)}, not 5 or 6. Choose another version."
            raise error("Incompatible provider version", detail)
        document = self._session.web.get(resolve(reply.url, download.shasums_url)).content
        authentication = self._authenticate(source, download, document, reply.url)
        listed = {
            words[1].removeprefix("*"): f"zh:{words[0].lower()}"
            for words in map(str.split, document.decode(errors="replace").splitlines())
            if len(words) == 2 and len(words[0]) == 64
        }
        checksum = f"zh:{download.shasum.lower()}"
        if listed.get(download.filename) != checksum:
            detail = f"The registry's checksum for {download.filename} is not the one in the publisher's list."
            raise error("Checksum mismatch", f"{detail} Tell the registry's operator.")
        vouched = set(listed.values())
        for archive in (download.packages or {}).values():
            if not vouched.isdisjoint(archive.hashes or ()):
                vouched.update(value for value in archive.hashes or () if value.startswith("h1:"))
        url = resolve(reply.url, download.download_url)
        return Package(
            location=partial(self._session.web.download, url, label=download.filename, retries=self._retries),
            expected=frozenset([checksum]),
            vouched=frozenset(vouched),
            authentication=authentication,
        )

    def _authenticate(self, source: ProviderSource, download: _Download, document: bytes, base: str) -> str:
        from berm.install.signatures import verify_signature

        environment = self._session.config.environment
        keys = [key.ascii_armor for key in download.signing_keys.gpg_public_keys or ()]
        if not keys:
            # OpenTofu's registry lists many providers whose publishers have not yet sent it a key.
            if source.hostname != OPENTOFU_REGISTRY or environment.get("OPENTOFU_ENFORCE_GPG_VALIDATION") == "true":
                raise error("Provider is not signed", "The registry gives no key for it. Ask its publisher for one.")
            detail = f"The registry has no key for {source}, so only its checksum was verified."
            self._session.warnings.warn("Provider is not signed", detail)
            return "unsigned, verified checksum"
        signature = self._session.web.get(resolve(base, download.shasums_signature_url)).content
        signer = verify_signature(document, signature, keys)
        if signer.expired:
            detail = f"The key {signer.key_id} that signed {source} has since expired."
            if environment.get("OPENTOFU_ENFORCE_GPG_EXPIRATION") == "true":
                raise error("Signing key has expired", f"{detail} OPENTOFU_ENFORCE_GPG_EXPIRATION forbids that.")
            self._session.warnings.warn("Signing key has expired", detail)
        return f"signed, key ID {signer.key_id}"


class NetworkMirror:
    def __init__(self, session: Session, method: Method) -> None:
        self._session = session
        self._method = method
        self.name = redact(method.location)
        if not method.location.startswith("https://"):
            raise error("Invalid URL for provider installation source", f"The mirror {self.name} must use https.")
        self._url = resolve(method.location, "").rstrip("/")

    def versions(self, source: ProviderSource) -> list[Version]:
        reply = self._session.web.find(f"{self._url}/{source}/index.json", self._authorization())
        return list(valid_versions(reply.decode(_MirrorIndex).versions)) if reply else []

    def package(self, source: ProviderSource, version: Version, platform: str) -> Package | None:
        reply = self._session.web.find(f"{self._url}/{source}/{version}.json", self._authorization())
        archives = reply.decode(_MirrorRelease).archives if reply else {}
        if reply is None or platform not in archives:
            return None
        url = resolve(reply.url, archives[platform].url)
        expected = frozenset(archives[platform].hashes or ())
        every = frozenset(value for archive in archives.values() for value in archive.hashes or ())

        def download(path: Path) -> str:
            authorization = self._authorization() if same_origin(url, self._url) else ""
            return self._session.web.download(url, path, f"{source} v{version}", authorization, self._method.retries)

        return Package(
            location=download,
            expected=expected,
            vouched=every if self._method.trust_all_hashes else frozenset(),
            authentication="verified checksum" if expected else "unauthenticated",
        )

    def _authorization(self) -> str:
        host = normalize_host(urlsplit(self._url).netloc.rpartition("@")[2])
        return bearer(self._session.credentials.token(host))
