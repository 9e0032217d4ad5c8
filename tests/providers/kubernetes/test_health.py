"""Verdicts on statuses that the lab's controllers do not produce, and which refusals mean a replacement."""

import pytest

from berm.kubernetes.client import ApiError
from berm.providers.kubernetes.health import health_of
from berm.providers.kubernetes.previews import immutable_fields


def condition(name, status):
    return {"conditions": [{"type": name, "status": status}]}


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "status", "state"),
    [
        ("apps/v1", "Deployment", {}, {"observedGeneration": 1, "updatedReplicas": 1}, "progressing"),
        ("apps/v1", "Deployment", {"replicas": 0}, {"observedGeneration": 2}, "healthy"),
        ("apps/v1", "Deployment", {"replicas": 0}, {}, "progressing"),
        ("apps/v1", "StatefulSet", {}, {"observedGeneration": 2, "readyReplicas": 1}, "progressing"),
        ("apps/v1", "DaemonSet", {}, {"observedGeneration": 2, "desiredNumberScheduled": 1}, "progressing"),
        ("batch/v1", "Job", {}, condition("Failed", "True"), "failed"),
        ("v1", "PersistentVolumeClaim", {}, {"phase": "Pending"}, "healthy"),
        ("x.io/v1", "Job", {}, None, "healthy"),
        ("x.io/v1", "Thing", {}, condition("Ready", "False"), "progressing"),
        ("x.io/v1", "Thing", {}, condition("Ready", "True") | {"observedGeneration": 1}, "progressing"),
        ("x.io/v1", "Thing", {}, condition("Stalled", "True"), "failed"),
        ("x.io/v1", "Thing", {}, {"conditions": "odd"}, "healthy"),
    ],
)
def test_health(api_version, kind, spec, status, state):
    live = {"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}
    assert health_of(live).state == state


@pytest.mark.parametrize(
    ("code", "messages", "replaces"),
    [
        (422, ['Invalid value: "a": field is immutable'], True),
        (422, ["Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden"], True),
        (422, ['Invalid value: "a": field is immutable', "Required value"], False),
        (422, ['Invalid value: "field is immutable": must be a DNS label'], False),
        (422, ["Forbidden: field can not be less than status.capacity"], False),
        (422, [], False),
        (409, ["field is immutable"], False),
    ],
)
def test_immutable_fields(code, messages, replaces):
    refusal = ApiError(code, {"details": {"causes": [{"field": "spec.a[0]", "message": each} for each in messages]}})
    assert immutable_fields(refusal) == [("spec", "a")] * replaces
