"""Kustomize directories, built by `kustomize`, or by `kubectl kustomize` where only that is installed."""

from __future__ import annotations

import os
import posixpath
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from berm.diagnostics import BermError, SourceFile, Span
from berm.model.declarations import Module
from berm.sources.kubernetes.documents import Document, Json, line_of, named_span, objects_in, parse
from berm.sources.kubernetes.module import Source, Target, builder_for, declare
from berm.sources.kubernetes.programs import run_program
from berm.sources.table import Site

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_ORIGIN = "config.kubernetes.io/origin"


def load(site: Site) -> Module | None:
    source = site.read(site.matching(*NAMES)[0])
    span = line_of(source, hidden="secret" in source.line(1).lower())
    settings = _settings(source)
    has_charts = _has_charts(site.host.root / site.directory, settings, set())
    wants_origins = "originAnnotations" in str(settings.get("buildMetadata"))

    def render(variables: Json, target: Target) -> list[Document]:
        documents = _built(site, span, settings, has_charts)
        for each in documents:
            annotations = each.manifest["metadata"].get("annotations", {})
            each.span = _origin(site, annotations.get(_ORIGIN, "")) or span
            if not wants_origins:
                annotations.pop(_ORIGIN, None)
                if not annotations:
                    each.manifest["metadata"].pop("annotations", None)
        return documents

    return declare(builder_for(site, span), site, Source(render=render, is_random=has_charts))


def _settings(source: SourceFile) -> Json:
    return next((value for value, _ in parse(source, strict=False) if isinstance(value, dict)), {})


def _has_charts(directory: Path, settings: Json, seen: set[str]) -> bool:
    """Whether it, or a local base or component, inflates a Helm chart. Kustomize reports whatever is wrong there."""
    lists = (settings.get(name) for name in ("resources", "bases", "components"))
    for base in (directory / str(each) for listed in lists if isinstance(listed, list) for each in listed):
        with suppress(OSError, ValueError, BermError, StopIteration):
            file = next(base / name for name in NAMES if (base / name).is_file())
            if (place := os.path.realpath(base)) not in seen:
                seen.add(place)
                if _has_charts(base, _settings(SourceFile.decode(file.name, file.read_bytes())), seen):
                    return True
    return bool(settings.get("helmCharts"))


def _built(site: Site, span: Span, settings: Json, has_charts: bool) -> list[Document]:
    """Through a kustomization of Berm's own around it, which asks where each object came from."""
    path = site.host.environment.get("PATH")
    uses_kubectl = not shutil.which("kustomize", path=path) and shutil.which("kubectl", path=path)
    command = ["kubectl", "kustomize"] if uses_kubectl else ["kustomize", "build"]
    command += ["--enable-helm"] if has_charts else []
    directory = os.path.realpath(site.host.root / site.directory)
    with tempfile.TemporaryDirectory() as scratch:
        wrapper = os.path.realpath(scratch)
        relative = os.path.relpath(directory, wrapper)
        section = "components" if settings.get("kind") == "Component" else "resources"
        with open(os.path.join(wrapper, NAMES[0]), "wb") as file:
            file.write(msgspec.json.encode({section: [relative], "buildMetadata": ["originAnnotations"]}))
        try:
            printed = run_program(site.host, [*command, wrapper], span)
        except BermError:
            printed = run_program(site.host, [*command, directory], span)  # Its error is clearer without the wrapper.
    documents = [each for value, _ in parse(printed, strict=False) for each in objects_in(value, span)]
    for each in documents:
        annotations = each.manifest["metadata"].get("annotations", {})
        if _ORIGIN in annotations:
            annotations[_ORIGIN] = _rebased(annotations[_ORIGIN], wrapper, directory)
    return documents


def _rebased(origin: str, wrapper: str, directory: str) -> str:
    if "\nrepo: " in f"\n{origin}":
        return origin
    lines = []
    for line in origin.splitlines(keepends=True):
        name, _, value = line.partition(": ")
        if name in ("path", "configuredIn") and "://" not in value:
            line = f"{name}: {os.path.relpath(os.path.join(wrapper, value.strip()), directory)}\n"
        lines.append(line)
    return "".join(lines)


def _origin(site: Site, origin: str) -> Span | None:
    fields = dict(line.partition(": ")[::2] for line in origin.splitlines())
    with suppress(KeyError):
        name = fields.get("path") or fields["configuredIn"]
        base = fields.get("repo")
        return named_span(f"{base}/{name}" if base else posixpath.normpath(posixpath.join(site.directory, name)))
    return None
