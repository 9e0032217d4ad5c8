"""Reads a CDK cloud assembly: its stacks, their assets and order, and where each construct was made."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from berm.aws.documents import Document, resources, section, span_at
from berm.diagnostics import BermError, Diagnostic, Span, error
from berm.model.declarations import Origin
from berm.sources.table import Site
from berm.values.core import Path

T = TypeVar("T")
_FRAME = r"([^\s()]+?):(\d+)(?::\d+)?\)?$"
_LIBRARIES = ("node_modules", "site-packages", ".venv")


class _Entry(Struct):
    type: str
    data: Any = None
    trace: list[str] = []


class _Role(Struct):
    arn: str = ""


class Properties(Struct, rename="camel"):
    template_file: str = ""
    stack_name: str = ""
    parameters: dict[str, str] = {}
    tags: dict[str, str] = {}
    termination_protection: bool | None = None
    notification_arns: list[str] = []
    assume_role_arn: str = ""
    assume_role_external_id: str = ""
    cloud_formation_execution_role_arn: str = ""
    lookup_role: _Role = msgspec.field(default_factory=_Role)
    file: str = ""
    directory_name: str = ""


class _Artifact(Struct, rename="camel"):
    type: str
    environment: str = ""
    dependencies: list[str] = []
    metadata: dict[str, list[_Entry]] = {}
    additional_metadata_file: str = ""
    properties: Properties = msgspec.field(default_factory=Properties)


class _Missing(Struct):
    key: str


class _Manifest(Struct):
    artifacts: dict[str, _Artifact] = {}
    missing: list[_Missing] = []


class _Source(Struct):
    path: str = ""
    packaging: str = "file"


class _Destination(Struct, rename="camel"):
    bucket_name: str
    object_key: str
    assume_role_arn: str = ""


class _File(Struct):
    source: _Source
    destinations: dict[str, _Destination]


class _Assets(Struct, rename="camel"):
    files: dict[str, _File] = {}
    docker_images: dict[str, Any] = {}


def _decoded(site: Site, name: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(site.read(name).text, type=shape)
    except (msgspec.MsgspecError, RecursionError) as cause:
        raise error("Invalid cloud assembly", f"{name} cannot be read: {cause}. Synthesize it again.") from None


def read_stacks(site: Site, directory: str) -> Iterator[AssembledStack]:
    """Those of nested assemblies, which stages make, included."""
    manifest = _decoded(site, _within(directory, "manifest.json"), _Manifest)
    if manifest.missing:
        keys = ", ".join(each.key for each in manifest.missing)
        raise error("The CDK app needs lookups", f"Run cdk synth once, to record these in cdk.context.json: {keys}.")
    for name, artifact in manifest.artifacts.items():
        if artifact.type == "aws:cloudformation:stack":
            yield AssembledStack(site, directory, name, manifest)
        elif artifact.type == "cdk:cloud-assembly":
            inner = _within(directory, artifact.properties.directory_name)
            if not posixpath.relpath(inner, directory).startswith("."):
                yield from read_stacks(site, inner)


def _within(directory: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(directory, name))


class AssembledStack:
    def __init__(self, site: Site, directory: str, name: str, manifest: _Manifest) -> None:
        artifact = manifest.artifacts[name]
        self.id = name
        self.properties = artifact.properties
        self.dependencies = artifact.dependencies
        self.account, _, self.region = artifact.environment.removeprefix("aws://").partition("/")
        self.document = Document(site.read(_within(directory, self.properties.template_file)))
        self.artifacts: list[dict[str, str]] = []
        self.template_store: _Destination | None = None
        self._site = site
        self._directory = directory
        self._nested: dict[str, Document] = {}
        self._metadata = dict(artifact.metadata)
        if artifact.additional_metadata_file:
            self._metadata |= _decoded(
                site, _within(directory, artifact.additional_metadata_file), dict[str, list[_Entry]]
            )
        if self.properties.assume_role_external_id:
            raise self._unsupported("a deploy role with an external id")
        if any(entry.type == "aws:cdk:asset" for entries in self._metadata.values() for entry in entries):
            raise self._unsupported("the legacy synthesizer's assets")
        for each in filter(None, map(manifest.artifacts.get, artifact.dependencies)):
            if each.type == "cdk:asset-manifest":
                self._add_assets(_decoded(site, _within(directory, each.properties.file), _Assets))
        # A saved plan has only the files that were read while loading.
        self._lines = {path: span for path in self._metadata if (span := self._written_at(path))}

    def _unsupported(self, what: str) -> BermError:
        return error("Not supported in a CDK app", f"The stack {self.id} has {what}. Deploy it with cdk.")

    def _add_assets(self, assets: _Assets) -> None:
        if assets.docker_images:
            raise self._unsupported("container image assets, which Berm does not build")
        for asset in assets.files.values():
            if not asset.source.path:
                raise self._unsupported("an asset that a command produces")
            path = _within(self._directory, asset.source.path)
            for place in asset.destinations.values():
                where = {"bucket": place.bucket_name, "key": place.object_key, "role": place.assume_role_arn}
                if asset.source.path == self.properties.template_file:
                    self.template_store = place
                elif path.endswith(".nested.template.json"):
                    self._nested[place.object_key] = Document(self._site.read(path))
                    self.artifacts.append(where | {"body": self._site.read(path).text})
                else:
                    self.artifacts.append(where | {"path": path, "packaging": asset.source.packaging})

    def _written_at(self, construct: str) -> Span | None:
        """The innermost frame that is in the app's own code."""
        root = self._site.host.root
        for entry in self._metadata[construct]:
            frames = entry.data if entry.type == "aws:cdk:creationStack" else entry.trace
            frames = frames if isinstance(frames, list) else []
            for found in filter(None, (re.search(_FRAME, str(frame)) for frame in frames)):
                name = os.path.relpath(root / self._site.directory / found[1].removeprefix("file://"), root)
                if not any(each in name for each in _LIBRARIES) and self._is_own(name):
                    try:
                        return span_at(self._site.read(name), max(int(found[2]) - 1, 0), 0)
                    except BermError:
                        continue
        return None

    def _is_own(self, name: str) -> bool:
        app = self._site.directory if self._directory != self._site.directory else posixpath.dirname(self._directory)
        return not os.path.relpath(self._site.host.root / name, self._site.host.root / app).startswith("..")

    def span(self) -> Span:
        outermost = min(self._lines, key=lambda path: path.count("/"), default="")
        is_stack = any(entry.type == "aws:cdk:templateFile" for entry in self._metadata.get(outermost, ()))
        return self._lines[outermost] if is_stack else self.document.span()

    def annotations(self) -> Iterator[Diagnostic]:
        for path, entries in self._metadata.items():
            for entry in entries:
                if entry.type in ("aws:cdk:error", "aws:cdk:warning"):
                    severity: Any = entry.type.rpartition(":")[2]
                    yield Diagnostic(f"CDK {severity} at {path[1:]}", str(entry.data), self._line_of(path), severity)

    def _line_of(self, construct: str) -> Span | None:
        return self._lines.get(construct) or self._lines.get(f"{construct}/Resource")

    def origin(self, part: str, path: Path) -> Origin | None:
        document: Document | None = self.document
        *outer, name = part.split("/")
        for each in outer:
            url = str(section(document and document.data, "Resources", each, "Properties").get("TemplateURL"))
            document = next((nested for key, nested in self._nested.items() if key in url), None)
        if document is None or name not in resources(document.data):
            return None
        construct = section(document.data, "Resources", name, "Metadata").get("aws:cdk:path") or self._construct(name)
        span = self._line_of(f"/{construct}") or document.span("Resources", name)
        return Origin(span, (f"construct {construct}",) if construct else ())

    def _construct(self, logical_id: str) -> str:
        for path, entries in self._metadata.items():
            if any(entry.type == "aws:cdk:logicalId" and entry.data == logical_id for entry in entries):
                return path[1:]
        return ""
