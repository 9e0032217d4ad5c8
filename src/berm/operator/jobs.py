"""The Job that carries out one run.

An object's Job always has the same name, so the API server itself refuses a second one, whichever replica asks. No
text of a spec goes into its command: the run reads its object from the API.
"""

from __future__ import annotations

import os

from msgspec import field

from berm.operator.api import Document
from berm.operator.objects import GROUP, Condition, Managed, Object, Part, seconds

RUN_LABEL = f"{GROUP}/run-of"
_RUN, _TRIGGER, _OWNER = (f"{GROUP}/{name}" for name in ("run-id", "trigger", "owner"))
_KEPT_SECONDS = 86_400
_GRACE_SECONDS = 300

POD_SECURITY = {
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "fsGroup": 65532,
    "seccompProfile": {"type": "RuntimeDefault"},
}
CONTAINER_SECURITY = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


class _Status(Part, kw_only=True):
    conditions: list[Condition] = []


class Job(Object, kw_only=True):
    status: _Status = field(default_factory=_Status)

    @property
    def ending(self) -> Condition | None:
        ends = (each for each in self.status.conditions if each.type in ("Complete", "Failed"))
        return next((each for each in ends if each.status == "True"), None)

    @property
    def run_id(self) -> str:
        return self.metadata.annotations.get(_RUN, "")

    @property
    def trigger(self) -> str:
        return self.metadata.annotations.get(_TRIGGER, "")

    def is_done_for(self, owner: Managed) -> bool:
        """The report is a run's last act, and comes seconds before Kubernetes notes the end."""
        return self.ending is not None or owner.status.last_run.id == self.run_id

    def belongs_to(self, owner: Managed) -> bool:
        """Not to an earlier object of the same name."""
        return self.metadata.annotations.get(_OWNER) == owner.metadata.uid


def job_for(owner: Managed, trigger: str, image: str) -> Document:
    """It has no owner reference: a foreground deletion would have it killed in the middle of its work."""
    identity, run_id = owner.identity, os.urandom(8).hex()
    labels = {RUN_LABEL: identity.slug, "app.kubernetes.io/managed-by": "berm"}
    container = {
        "name": "run",
        "image": image,
        "command": ["berm", "operator", "run", "--", identity.kind, identity.namespace, identity.name, run_id],
        "workingDir": "/tmp",
        "env": [{"name": "HOME", "value": "/tmp"}],
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "securityContext": CONTAINER_SECURITY,
    }
    pod = {
        "serviceAccountName": owner.spec.service_account_name,
        "restartPolicy": "Never",
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        "securityContext": POD_SECURITY,
        "containers": [container],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
    notes = {_RUN: run_id, _TRIGGER: trigger, _OWNER: owner.metadata.uid}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": identity.slug, "labels": labels, "annotations": notes},
        "spec": {
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "activeDeadlineSeconds": seconds(owner.spec.timeout),
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
