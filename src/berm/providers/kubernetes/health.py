"""Whether an object has become what it was asked to be, and if it has not, why."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from berm.kubernetes.client import ApiError, Client, Json
from berm.providers.kubernetes.objects import dig, is_custom

_MAX_CAUSES = 8


class Health(Struct, frozen=True):
    state: Literal["healthy", "progressing", "failed"]
    message: str = ""


HEALTHY = Health("healthy")


def health_of(live: Json) -> Health:
    """Kinds that only hold settings are always healthy. So is a claim, which may not be bound until a pod needs it."""
    status, custom = live.get("status"), is_custom(live)
    check = _conditions if custom else _CHECKS.get(live["kind"])
    if check is None or (custom and not isinstance(status, dict)):
        return HEALTHY
    if awaits_image(live):
        return HEALTHY
    generation = live["metadata"].get("generation", 0)
    observed = dig(status, "observedGeneration")
    if observed is None and check in (_deployment, _stateful_set, _daemon_set, _replica_set):
        observed = 0
    if type(observed) is int and observed < generation and check is not _pod:
        return Health("progressing", "its controller has not seen the change yet")
    return check(live.get("spec") or {}, status or {})


def awaits_image(live: Json) -> bool:
    """On OpenShift a trigger fills in a blank image, which may not have been built yet."""
    containers = dig(live, "spec", "template", "spec", "containers") or ()
    is_triggered = dig(live, "metadata", "annotations", "image.openshift.io/triggers")
    return bool(is_triggered) and any(not str(dig(each, "image") or "").strip() for each in containers)


def hook_health(live: Json) -> Health:
    """A hook that runs something has to finish. Any other has only to exist."""
    health = health_of(live) if live["kind"] in ("Job", "Pod", "CustomResourceDefinition") else HEALTHY
    if live["kind"] == "Pod" and health is HEALTHY and dig(live, "status", "phase") != "Succeeded":
        return Health("progressing", "it is still running")
    return health


def _condition(status: Json, name: str) -> Json:
    conditions = status.get("conditions")
    return next((each for each in conditions if dig(each, "type") == name), {}) if type(conditions) is list else {}


def _said(condition: Json) -> str:
    return str(condition.get("message") or condition.get("reason") or f"it is not {condition['type']}").rstrip(".")


def _counted(status: Json, wanted: int, **fields: str) -> Health:
    for field, what in fields.items():
        if (count := status.get(field, 0)) < wanted:
            return Health("progressing", f"{count} of {wanted} pods are {what}")
    return HEALTHY


def _deployment(spec: Json, status: Json) -> Health:
    if spec.get("paused"):
        return HEALTHY
    if (progress := _condition(status, "Progressing")).get("reason") == "ProgressDeadlineExceeded":
        return Health("failed", _said(progress))
    health = _counted(status, spec.get("replicas", 1), updatedReplicas="up to date", availableReplicas="available")
    if health is HEALTHY and (old := status.get("replicas", 0) - status.get("updatedReplicas", 0)):
        return Health("progressing", f"{old} of the old pods still wait for new ones to be ready")
    return health


def _stateful_set(spec: Json, status: Json) -> Health:
    wanted = spec.get("replicas", 1)
    held_back = dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0
    to_update = 0 if dig(spec, "updateStrategy", "type") == "OnDelete" else wanted - held_back
    health = _counted(status, to_update, updatedReplicas="up to date")
    return _counted(status, wanted, readyReplicas="ready") if health is HEALTHY else health


def _daemon_set(spec: Json, status: Json) -> Health:
    if dig(spec, "updateStrategy", "type") == "OnDelete":
        return HEALTHY
    wanted = status.get("desiredNumberScheduled", 0)
    return _counted(status, wanted, updatedNumberScheduled="up to date", numberAvailable="available")


def _replica_set(spec: Json, status: Json) -> Health:
    return _counted(status, spec.get("replicas", 1), availableReplicas="available")


def _job(spec: Json, status: Json) -> Health:
    if (failure := _condition(status, "Failed")).get("status") == "True":
        return Health("failed", _said(failure))
    is_done = spec.get("suspend") or _condition(status, "Complete").get("status") == "True"
    return HEALTHY if is_done else Health("progressing", "it has not completed")


def _pod(spec: Json, status: Json) -> Health:
    if status.get("phase") == "Failed":
        return Health("failed", status.get("message") or "it has failed")
    is_up = status.get("phase") == "Succeeded" or _condition(status, "Ready").get("status") == "True"
    return HEALTHY if is_up else Health("progressing", "it is not ready")


def _needing(name: str) -> Callable[[Json, Json], Health]:
    def check(spec: Json, status: Json) -> Health:
        condition = _condition(status, name) or {"type": name}
        return HEALTHY if condition.get("status") == "True" else Health("progressing", _said(condition))

    return check


def _conditions(spec: Json, status: Json) -> Health:
    if (stalled := _condition(status, "Stalled")).get("status") == "True":
        return Health("failed", _said(stalled))
    return _needing("Ready")(spec, status) if _condition(status, "Ready") else HEALTHY


_CHECKS: dict[str, Callable[[Json, Json], Health]] = {
    "Deployment": _deployment,
    "StatefulSet": _stateful_set,
    "DaemonSet": _daemon_set,
    "ReplicaSet": _replica_set,
    "ReplicationController": _replica_set,
    "Job": _job,
    "Pod": _pod,
    "CustomResourceDefinition": _needing("Established"),
    "APIService": _needing("Available"),
}


async def causes(client: Client, live: Json) -> list[str]:
    """What the object's pods and the latest warnings say, as far as this user may see them."""
    name, within = live["metadata"]["name"], f"/api/v1/namespaces/{live['metadata'].get('namespace', 'default')}"
    pods, found = [live] if live["kind"] == "Pod" else [], list[str]()
    labels = dig(live, "spec", "selector", "matchLabels")
    with suppress(ApiError):
        if isinstance(labels, dict):
            selector = ",".join(f"{key}={value}" for key, value in labels.items())
            pods = (await client.list(f"{within}/pods", labelSelector=selector))["items"]
    for pod in pods:
        found += _pod_problems(pod)
    involved = {each["metadata"]["uid"] for each in (live, *pods)}
    with suppress(ApiError):
        for event in reversed((await client.list(f"{within}/events", fieldSelector="type=Warning"))["items"]):
            about = event["involvedObject"]
            is_replica_set = about.get("kind") == "ReplicaSet" and about["name"].rpartition("-")[0] == name
            if is_replica_set or about.get("uid") in involved:
                found.append(f"{about['kind']} {about['name']}: {event.get('reason')}: {event.get('message')}")
    return list(dict.fromkeys(found))[:_MAX_CAUSES]


def _pod_problems(pod: Json) -> Iterator[str]:
    name, status = pod["metadata"]["name"], pod.get("status") or {}
    if (scheduling := _condition(status, "PodScheduled")).get("status") == "False":
        yield f"Pod {name}: {_said(scheduling)}"
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = dig(container, "state", "waiting") or {}
        code = dig(container, "state", "terminated", "exitCode") or dig(
            container, "lastState", "terminated", "exitCode"
        )
        said = [waiting.get("reason"), waiting.get("message"), code and f"exit code {code}"]
        if any(said) and not container.get("ready"):
            yield f"Pod {name}, container {container['name']}: {': '.join(filter(None, said))}"
