"""Modules and providers from an OCI registry, laid out as OpenTofu specifies. Every digest is checked."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from berm.diagnostics import error
from berm.install.cli_config import Method
from berm.install.module_sources import take_parameters
from berm.install.oci_logins import authorize
from berm.install.origins import Package, valid_versions
from berm.install.session import Session
from berm.install.web import Refused, Reply, invalid_response, resolve, same_origin
from berm.model.addresses import ProviderSource
from berm.model.versions import Version

T = TypeVar("T")

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_INDEX = "application/vnd.oci.image.index.v1+json"
_MODULE = "application/vnd.opentofu.modulepkg"
_PROVIDER = "application/vnd.opentofu.provider"
_TARGET = "application/vnd.opentofu.provider-target"
_DIGEST = r"sha256:[0-9a-f]{64}"
_REPOSITORY = r"([^/?@]+)/([a-z0-9][a-z0-9._/-]*)"


class _Platform(Struct, frozen=True):
    os: str = ""
    architecture: str = ""


class _Descriptor(Struct, rename="camel"):
    media_type: str
    digest: str
    artifact_type: str = ""
    platform: _Platform | None = None


class _Manifest(Struct, rename="camel"):
    """Of an image, which has layers, or an index of those."""

    artifact_type: str = ""
    layers: list[_Descriptor] | None = None
    manifests: list[_Descriptor] | None = None


class _Tags(Struct):
    tags: list[str] | None = None


class _Repository:
    def __init__(self, session: Session, host: str, name: str) -> None:
        self._session = session
        self._host = host
        self._name = name
        self._base = f"https://{host}/v2/{name}"
        self._authorization = ""

    def tags(self) -> list[str]:
        tags: list[str] = []
        pages = [f"{self._base}/tags/list"]
        while True:
            reply = self._get(pages[-1], "application/json")
            tags += reply.decode(_Tags).tags or ()
            following = re.search(r'<([^<>]*)>\s*;\s*rel="?next', reply.headers.get("Link", ""))
            if not following:
                return tags
            if (page := resolve(reply.url, following[1])) in pages or not same_origin(page, self._base):
                raise invalid_response(reply.url, "its next page is an earlier one, or is on another host")
            pages.append(page)

    def manifest(self, reference: str, media_type: str, artifact_type: str) -> _Manifest:
        """`reference` is a tag or a digest."""
        reply = self._get(f"{self._base}/manifests/{reference}", media_type)
        if ":" in reference:
            _verify(reference, hashlib.sha256(reply.content).hexdigest())
        manifest = reply.decode(_Manifest)
        if manifest.artifact_type != artifact_type:
            raise invalid_response(reply.url, f"it is not an artifact of type {artifact_type}")
        return manifest

    def only(self, descriptors: list[_Descriptor], wanted: str) -> str:
        """The digest of the one descriptor."""
        if len(descriptors) != 1 or not re.fullmatch(_DIGEST, descriptors[0].digest):
            raise invalid_response(self._base, f"it must list one {wanted}, by its SHA-256")
        return descriptors[0].digest

    def zip_of(self, reference: str, artifact_type: str) -> str:
        layers = self.manifest(reference, _MANIFEST, artifact_type).layers or ()
        return self.only([layer for layer in layers if layer.media_type == "archive/zip"], "archive/zip layer")

    def download(self, digest: str, path: Path, retries: int | None = None) -> str:
        url = f"{self._base}/blobs/{digest}"
        actual = self._signed_in(lambda login: self._session.web.download(url, path, self._name, login, retries))
        _verify(digest, actual)
        return actual

    def _get(self, url: str, accept: str) -> Reply:
        return self._signed_in(lambda login: self._session.web.get(url, login, accept))

    def _signed_in(self, request: Callable[[str], T]) -> T:
        """A token may last only a minute. Only the registry itself may say where the credentials go."""
        try:
            return request(self._authorization)
        except Refused as refusal:
            if refusal.status != 401 or not same_origin(refusal.url, self._base):
                raise
            challenge = refusal.headers.get("WWW-Authenticate", "")
        self._authorization = authorize(self._session, self._host, self._name, challenge)
        return request(self._authorization)


def download_module(url: str, archive: Path, session: Session) -> None:
    address, parameters = take_parameters(url, "tag", "digest")
    found = re.fullmatch(f"oci://{_REPOSITORY}", address)
    reference = parameters.get("digest") or parameters.get("tag", "latest")
    pattern = _DIGEST if "digest" in parameters else r"\w[\w.-]{0,127}"
    if found is None or len(parameters) > 1 or not re.fullmatch(pattern, reference):
        raise error("Invalid module source address", "Write oci://HOST/REPOSITORY, with ?tag= or ?digest=sha256:.")
    repository = _Repository(session, *found.groups())
    repository.download(repository.zip_of(reference, _MODULE), archive)


class OciMirror:
    """A tag is a version, with `_` for `+`. It names an index with a manifest for each platform."""

    def __init__(self, session: Session, method: Method) -> None:
        self._session = session
        self._method = method
        self.name = method.location

    def versions(self, source: ProviderSource) -> list[Version]:
        try:
            return list(valid_versions(tag.replace("_", "+") for tag in self._repository(source).tags()))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return []

    def package(self, source: ProviderSource, version: Version, platform: str) -> Package | None:
        repository = self._repository(source)
        try:
            index = repository.manifest(str(version).replace("+", "_"), _INDEX, _PROVIDER)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None
        wanted = (_TARGET, _Platform(*platform.split("_")))
        targets = [each for each in index.manifests or () if (each.artifact_type, each.platform) == wanted]
        if not targets:
            return None
        digest = repository.zip_of(repository.only(targets, f"manifest for {platform}"), _TARGET)
        checksums = frozenset([digest.replace("sha256:", "zh:")])
        return Package(
            location=partial(repository.download, digest, retries=self._method.retries),
            expected=checksums,
            vouched=checksums,
            authentication="verified checksum",
        )

    def _repository(self, source: ProviderSource) -> _Repository:
        parts = {"hostname": source.hostname, "namespace": source.namespace, "type": source.type}
        placeholder = r"\$\{\s*(hostname|namespace|type)\s*\}"
        # A part that the template leaves out must be fixed, or one provider would be installed as another.
        included = [["public", *pattern.split("/")][-3:] for pattern in self._method.include or ("*/*/*",)]
        varying = {name for name, *values in zip(parts, *included, strict=True) if "*" in values or len({*values}) > 1}
        found = re.fullmatch(_REPOSITORY, re.sub(placeholder, lambda name: parts[name[1]], self.name))
        if found is None or not varying.issubset(re.findall(placeholder, self.name)):
            detail = 'Write HOST/NAME, with each of ${hostname}, ${namespace} and ${type} that "include" leaves open.'
            raise error("Invalid repository_template", detail)
        return _Repository(self._session, *found.groups())


def _verify(digest: str, actual: str) -> None:
    if digest != f"sha256:{actual}":
        raise error("Checksum mismatch", f"The registry sent other content than {digest}. It has been discarded.")
