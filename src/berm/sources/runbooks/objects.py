"""From a package's templates to Kubernetes objects, with the labels and annotations that KUDO gives them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, SourceFile, Span, error, warning
from berm.sources.kubernetes.documents import Json, line_of, objects_in, parse
from berm.sources.runbooks.scenes import Scene
from berm.sources.runbooks.templates import hide
from berm.values.core import Path

_REMOVED_VERSIONS = {
    "policy/v1beta1": ("PodDisruptionBudget",),
    "rbac.authorization.k8s.io/v1beta1": ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
}
"""Kinds whose `v1` has the same fields."""
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job")
_HASH, _SKIP_HASH = "kudo.dev/dependencies-hash", "kudo.dev/skip-hash-calculation"


class Placed(Struct, frozen=True, omit_defaults=True):
    """An object as it is applied."""

    manifest: Json
    template: str = ""
    secret_paths: tuple[Path, ...] = ()
    written_as: str = ""
    """The template's `apiVersion`, if Kubernetes has dropped that one."""

    @property
    def runs_once(self) -> bool:
        """Making it again when it has gone would repeat its effect: a restore, say."""
        return self.manifest["kind"] in ("Job", "Pod")

    def warnings(self, key: str) -> list[Diagnostic]:
        detail = f"Kubernetes no longer has {self.written_as}, so {key} is applied as {self.manifest['apiVersion']}."
        return [warning("Removed API version", f"{detail} Change {self.template}.")] if self.written_as else []


def render_objects(scene: Scene, templates: Sequence[str]) -> dict[str, Placed]:
    objects = {}
    for name in templates:
        manifests = render_manifests(scene, name)
        masked: list[Json] = []
        with suppress(BermError):
            masked = render_manifests(scene.masked(), name) if scene.secrets else []
        if len(masked) != len(manifests):  # Which parts come from a secret cannot be told, so any may.
            masked = [_identity(each) for each in manifests]
        for manifest, shown in zip(manifests, masked, strict=True):
            key, placed = place(scene, manifest, name, shown)
            objects[key] = placed
    return objects


def render_manifests(scene: Scene, name: str) -> list[Json]:
    rendered = SourceFile(f"What {name} renders to", scene.render_file(name))
    try:
        return [value for value, _ in parse(rendered, strict=False)]
    except BermError as failure:
        problem = failure.diagnostics[0]
        detail = (
            f"{hide(problem.detail, scene.secrets)} That is on its line {problem.span.line if problem.span else 1}."
        )
        raise error(problem.summary, detail, span_of(scene, name)) from None


def span_of(scene: Scene, template: str) -> Span:
    return line_of(scene.package.templates[template]) if template else scene.runbook.span


def namespace_object(scene: Scene) -> dict[str, Placed]:
    name = scene.package.namespace_template
    found = render_manifests(scene, name)
    if len(found) != 1 or not isinstance(found[0], dict) or found[0].get("kind") != "Namespace":
        raise error("Invalid manifest", "namespaceManifest must hold one Namespace.", span_of(scene, name))
    within(found[0], "metadata")["name"] = scene.namespace
    return dict([place(scene, found[0], name)])


def place(scene: Scene, value: Any, template: str = "", masked: Json | None = None) -> tuple[str, Placed]:
    """Its key, which is `KIND/NAME`, and the object. What differs in `masked` was made from a secret."""
    span = span_of(scene, template)
    documents = list(objects_in(value, span))
    if len(documents) != 1:
        raise error("Invalid manifest", "A template cannot hold a List. Separate its objects with ---.", span)
    manifest = documents[0].manifest
    secret_paths = tuple(_secret_paths(manifest, manifest if masked is None else masked, scene.secrets, ()))
    kind, metadata, written_as = manifest["kind"], manifest["metadata"], ""
    if kind in _REMOVED_VERSIONS.get(manifest["apiVersion"], ()):
        if kind == "PodDisruptionBudget" and _is_empty(within(manifest, "spec").get("selector")):
            detail = "An empty selector matches no pod in policy/v1beta1, and all in policy/v1. Write it for policy/v1."
            raise error("Disruption budget cannot be converted", detail, span)
        written_as, manifest["apiVersion"] = manifest["apiVersion"], manifest["apiVersion"].removesuffix("beta1")
    if scene.namespace and kind != "Namespace":
        metadata["namespace"] = scene.namespace
    if scene.runbook.package:
        _label(manifest, scene)
    group = manifest["apiVersion"].rpartition("/")[0]
    qualifier = f".{group}" if "." in group and not group.endswith(".k8s.io") else ""
    return f"{kind}{qualifier}/{metadata['name']}", Placed(manifest, template, secret_paths, written_as)


def with_hashes(chosen: Iterable[str], objects: Mapping[str, Placed]) -> dict[str, Placed]:
    """The chosen workloads, with a digest of the ConfigMaps and Secrets they mount, so that a change restarts pods."""
    changed = {}
    for key in chosen:
        manifest = deepcopy(objects[key].manifest)
        if (pod := _pod_template(manifest)) is None:
            continue
        used = [objects[name].manifest for name in sorted(set(_mounted(within(pod, "spec")))) if name in objects]
        contents = [
            [each.get(name) for name in ("data", "binaryData", "stringData")]
            for each in used
            if _SKIP_HASH not in each["metadata"].get("annotations", {})
        ]
        if contents:
            digest = sha256(msgspec.json.encode(contents, order="sorted")).hexdigest()[:32]
            within(pod, "metadata", "annotations")[_HASH] = digest
            changed[key] = replace(objects[key], manifest=manifest)
    return changed


def within(holder: Json, *names: str) -> Json:
    """Makes what is missing. What is no mapping is left for the cluster to refuse."""
    for name in names:
        if holder.get(name) is None:
            holder[name] = {}
        holder = holder[name] if isinstance(holder[name], dict) else {}
    return holder


def listed(holder: Json, name: str) -> list[Json]:
    items = holder.get(name)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _identity(value: Any) -> Json:
    return {name: value.get(name) for name in ("apiVersion", "kind", "metadata")} if isinstance(value, dict) else {}


def _is_empty(selector: Any) -> bool:
    return isinstance(selector, dict) and not any(selector.values())


def _label(manifest: Json, scene: Scene) -> None:
    labels = {"heritage": "kudo", "kudo.dev/operator": scene.package.name, "kudo.dev/instance": scene.name}
    pod = _pod_template(manifest)
    claims = listed(within(manifest, "spec"), "volumeClaimTemplates") if manifest["kind"] == "StatefulSet" else []
    for each in (manifest, *claims, *([pod] if pod else [])):
        within(each, "metadata", "labels").update(labels)
    if scene.place:
        names = ("kudo.dev/plan", "kudo.dev/phase", "kudo.dev/step")
        within(manifest, "metadata", "annotations").update(zip(names, scene.place, strict=False))
    if pod:
        within(pod, "metadata", "annotations")["kudo.dev/operator-version"] = scene.package.version


def _pod_template(manifest: Json) -> Json | None:
    if not re.fullmatch(r"(apps/|batch/)?v1", manifest["apiVersion"]):
        return None
    if manifest["kind"] == "CronJob":
        return within(manifest, "spec", "jobTemplate", "spec", "template")
    return within(manifest, "spec", "template") if manifest["kind"] in _WORKLOADS else None


def _mounted(spec: Json) -> Iterator[str]:
    yield from (f"Secret/{each.get('name')}" for each in listed(spec, "imagePullSecrets"))
    for volume in listed(spec, "volumes"):
        for field, kind, name in (("configMap", "ConfigMap", "name"), ("secret", "Secret", "secretName")):
            if isinstance(volume.get(field), dict):
                yield f"{kind}/{volume[field].get(name)}"


def _secret_paths(value: Any, masked: Any, secrets: Sequence[str], path: Path) -> Iterator[Path]:
    if not secrets:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secret_paths(item, masked.get(key) if isinstance(masked, dict) else None, secrets, (*path, key))
    elif isinstance(value, list):
        others = masked if isinstance(masked, list) and len(masked) == len(value) else [None] * len(value)
        for index, item in enumerate(value):
            yield from _secret_paths(item, others[index], secrets, (*path, index))
    elif value != masked or hide(str(value), secrets) != str(value):
        yield path
