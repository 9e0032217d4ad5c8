"""The objects that Job and Pipe tasks make for themselves."""

from __future__ import annotations

import base64
import posixpath
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256

from berm.diagnostics import SourceFile, error
from berm.model.runbooks import Pipe, PipedFile, Program
from berm.sources.kubernetes.documents import Json
from berm.sources.runbooks.objects import listed, render_manifests, span_of, within
from berm.sources.runbooks.scenes import Scene
from berm.sources.runbooks.templates import hide

WAITER = "waiter"
_WAITER_IMAGE = "busybox"


def job_manifests(
    task: Program, scene: Scene, image: str, arguments: Sequence[str], environment: Mapping[str, str]
) -> list[Json]:
    """Secrets in its environment go in a Secret, since more people may read a Job."""
    whole = scene.object_name(task.name)
    name = f"{whole.replace('.', '-')[:50].strip('-')}-{sha256(whole.encode()).hexdigest()[:6]}"
    secret = {key: value for key, value in environment.items() if hide(value, scene.secrets) != value}
    container: Json = {"name": "task", "image": image, "command": list(map(_literal, arguments))}
    if plain := [{"name": key, "value": _literal(value)} for key, value in environment.items() if key not in secret]:
        container["env"] = plain
    if secret:
        container["envFrom"] = [{"secretRef": {"name": name}}]
    pod: Json = {"restartPolicy": "Never", "containers": [container]}
    if task.service_account:
        pod["serviceAccountName"] = task.service_account
    spec = {"backoffLimit": 0, "template": {"spec": pod}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
    return [_holder("Secret", name, "stringData", secret), job] if secret else [job]


def pipe_pod(task: Pipe, scene: Scene) -> Json:
    """The template's pod, with a container that keeps its files within reach once the init container has ended."""
    found = render_manifests(scene, task.pod)
    pod = found[0] if len(found) == 1 and isinstance(found[0], dict) and found[0].get("kind") == "Pod" else {}
    spec = within(pod, "spec")
    writers = listed(spec, "initContainers")
    volumes = [each.get("name") for each in listed(spec, "volumes") if "emptyDir" in each]
    mounts = [each for writer in writers for each in listed(writer, "volumeMounts") if each.get("name") in volumes]
    if len(writers) != 1 or spec.get("containers") or len(volumes) != 1 or len(mounts) != 1:
        detail = "It must be one Pod with no containers, and one init container that mounts the one emptyDir volume."
        raise error("Invalid pipe pod", detail, span_of(scene, task.pod))
    folder = posixpath.normpath(str(mounts[0].get("mountPath"))).rstrip("/") + "/"
    for file in task.files:
        if not posixpath.normpath(file.path).startswith(folder):
            raise error("Invalid pipe file", f"{file.path} is not under {folder}, where the volume is.", task.span)
    within(pod, "metadata")["name"] = scene.object_name(task.name)
    waiter = {"name": WAITER, "image": _WAITER_IMAGE, "command": ["sleep", "86400"], "volumeMounts": mounts}
    spec |= {"containers": [waiter], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    return pod


def artifact(file: PipedFile, scene: Scene, content: bytes) -> Json:
    name = scene.pipes[file.key]
    if not file.is_environment:
        data = {posixpath.basename(file.path): base64.b64encode(content).decode()}
        return _holder(file.kind, name, "data" if file.kind == "Secret" else "binaryData", data)
    entries = {}
    for number, line in enumerate(SourceFile.decode(file.path, content).text.splitlines(), 1):
        key, _, value = line.lstrip().partition("=")
        if line.strip() and not key.startswith("#"):
            if not re.fullmatch(r"[-._a-zA-Z][-._a-zA-Z0-9]*", key):
                raise error("Invalid pipe file", f"Line {number} of {file.path} is not KEY=VALUE.")
            entries[key] = value
    return _holder(file.kind, name, "stringData" if file.kind == "Secret" else "data", entries)


def _holder(kind: str, name: str, field: str, data: Mapping[str, str]) -> Json:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: dict(data)}


def _literal(text: str) -> str:
    """Kubernetes would expand `$(NAME)`."""
    return text.replace("$", "$$")
