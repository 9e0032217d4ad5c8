"""What the state holds of an object, and what Berm knows of kinds: their order, and which of them hold data."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct

from berm.diagnostics import error
from berm.kubernetes.client import Json
from berm.providers.kubernetes.cluster import Ref
from berm.providers.kubernetes.ownership import without_foreign
from berm.values.core import Path, Value
from berm.values.verbatim import as_plain

DEFINITIONS, PRE_HOOKS, SETTINGS, WORKLOADS, POST_HOOKS, RELEASE_RECORD = range(1, 7)
"""The stages of an apply. Custom objects share one with workloads, since either may wait for the other."""

_STAGES = {
    **dict.fromkeys(("Namespace", "CustomResourceDefinition"), DEFINITIONS),
    **dict.fromkeys(
        (
            *("ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
            *("Service", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "PriorityClass", "RuntimeClass"),
            *("IngressClass", "ResourceQuota", "LimitRange", "NetworkPolicy", "PodDisruptionBudget"),
        ),
        SETTINGS,
    ),
}
USED_BY_PODS = ("ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
"""Old pods need them until a rollout ends. Other kinds can hold a port, a host or a volume that a new object needs."""
_PET_MARK = "berm.dev/pet"
_PETS = (
    *("Namespace", "CustomResourceDefinition", "PersistentVolume", "PersistentVolumeClaim"),
    *("VolumeSnapshot", "VolumeSnapshotContent", "VolumeGroupSnapshot", "VolumeGroupSnapshotContent"),
)
# Deleting a custom object can delete anything, so each is a pet unless it is known to hold only settings.
_SETTINGS_GROUPS = (
    *("cert-manager.io", "networking.istio.io", "security.istio.io", "telemetry.istio.io", "traefik.io", "keda.sh"),
    *("traefik.containo.us", "projectcontour.io", "configuration.konghq.com", "gateway.envoyproxy.io", "kyverno.io"),
    *("linkerd.io", "policy.linkerd.io", "cilium.io", "constraints.gatekeeper.sh", "templates.gatekeeper.sh"),
    *("route.openshift.io", "apps.openshift.io", "build.openshift.io", "secrets-store.csi.x-k8s.io"),
)
_SETTINGS_KINDS = (
    *("ServiceMonitor", "PodMonitor", "PrometheusRule", "Probe", "ScrapeConfig", "AlertmanagerConfig"),
    *("ExternalSecret", "SecretStore", "ClusterSecretStore", "SealedSecret", "GrafanaDashboard", "Rollout"),
    *("BackendConfig", "FrontendConfig", "ManagedCertificate", "TargetGroupBinding", "NetworkAttachmentDefinition"),
)
_BOOKKEEPING = frozenset(
    {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}
    | {"deletionTimestamp", "deletionGracePeriodSeconds"}
)
_BOOKKEEPING_ANNOTATIONS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
)
_JOB_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")
_MEMO_VERSION = 1


class Memo(Struct, kw_only=True, omit_defaults=True):
    """The state's private data."""

    version: int
    cluster: str
    server: str
    namespace: str
    """For objects that named none."""
    uid: str = ""
    """For a release, the time of its install."""
    is_forced: bool = False
    """In a plan: it is replaced because of an immutable field, and not because someone asked for that."""
    digest: str = ""
    """Of what was last applied, and what came of it. While both are the same, a dry run has nothing to add."""

    @classmethod
    def new(cls, cluster: str, server: str, namespace: str) -> Memo:
        return cls(version=_MEMO_VERSION, cluster=cluster, server=server, namespace=namespace)

    @classmethod
    def decode(cls, private: bytes) -> Memo:
        try:
            memo = msgspec.json.decode(private, type=cls)
        except msgspec.DecodeError:
            memo = None
        if memo is None or memo.version != _MEMO_VERSION:
            raise error("Invalid resource in state", "This object is damaged, or was stored by a newer Berm.")
        return memo

    def encode(self, **changes: str | bool) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self, **changes))


def is_custom(manifest: Json) -> bool:
    group = manifest["apiVersion"].rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")


def is_secret(manifest: Json) -> bool:
    return manifest["kind"] == "Secret" and manifest["apiVersion"] == "v1"


def stage_of(manifest: Json) -> int:
    return WORKLOADS if is_custom(manifest) else _STAGES.get(manifest["kind"], WORKLOADS)


def holds_data(manifest: Json) -> bool:
    kind, marked = manifest["kind"], dig(manifest, "metadata", "annotations", _PET_MARK)
    if marked is not None:
        return marked != "false"
    if is_custom(manifest):
        return kind not in _SETTINGS_KINDS and manifest["apiVersion"].partition("/")[0] not in _SETTINGS_GROUPS
    return kind in _PETS or dig(manifest, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"


def dig(document: Any, *path: str | int) -> Any:
    """None where the path leads nowhere."""
    for step in path:
        if isinstance(document, dict):
            document = document.get(step)
        else:
            fits = isinstance(document, list) and isinstance(step, int) and step < len(document)
            document = document[step] if fits else None
    return document


def counterpart(path: Path, document: Json, other: Json) -> Path:
    """Where `other` has what is at the path in `document`: a list's items are matched by name if they have one."""
    found: list[str | int] = []
    for depth, step in enumerate(path):
        if isinstance(step, int) and isinstance(name := dig(document, *path[: depth + 1], "name"), str):
            items = dig(other, *found) or ()
            step = next((index for index, item in enumerate(items) if dig(item, "name") == name), len(items))
        found.append(step)
    return tuple(found)


def put(document: Json, path: Path, value: Any) -> None:
    """Only where the path already leads to something."""
    if dig(document, *path) is not None:
        dig(document, *path[:-1])[path[-1]] = value


def addressed(manifest: Json, ref: Ref) -> Json:
    """A manifest as it is sent: with its namespace settled, and nothing that only the server sets."""
    metadata = {key: item for key, item in manifest.get("metadata", {}).items() if key not in _BOOKKEEPING}
    metadata |= {"name": ref.name, "namespace": ref.namespace}
    if not ref.namespace:
        del metadata["namespace"]
    rest = {key: item for key, item in manifest.items() if key != "status"}
    return rest | {"apiVersion": ref.kind.api_version, "kind": ref.kind.name, "metadata": metadata}


def view_of(live: Json, ref: Ref) -> Json:
    """The object without its status, the server's bookkeeping and the fields of controllers. A copy of its own."""
    view = as_plain(addressed(without_foreign(live, live), ref))
    metadata, spec = view["metadata"], view.get("spec")
    _drop(metadata, "annotations", _BOOKKEEPING_ANNOTATIONS)
    # What is made up anew for each object could never be asked for again.
    if ref.id.startswith("Job.batch/") and spec and not spec.get("manualSelector"):
        spec.pop("selector", None)
        _drop(metadata, "labels", _JOB_LABELS)
        _drop(dig(spec, "template", "metadata") or {}, "labels", _JOB_LABELS)
    elif ref.id.startswith("Pod/") and spec:
        spec.pop("nodeName", None)
        for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
            _drop_token_volumes(container, "volumeMounts")
        _drop_token_volumes(spec, "volumes")
    return view


def _drop(holder: Json, name: str, keys: tuple[str, ...]) -> None:
    if kept := {key: item for key, item in (holder.pop(name, None) or {}).items() if key not in keys}:
        holder[name] = kept


def _drop_token_volumes(holder: Json, name: str) -> None:
    if kept := [each for each in holder.pop(name, ()) if not each["name"].startswith("kube-api-access-")]:
        holder[name] = kept


def whole_manifest(value: Value) -> Json:
    """From a `k8s_object`, whose Secret data is in an attribute apart."""
    manifest = as_plain(value["manifest"])
    if isinstance(value["secret"], dict):
        manifest["data"] = {key: entry["value"] for key, entry in value["secret"].items()}
    return manifest
