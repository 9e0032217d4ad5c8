"""Asks the service to compare a stack, and its nested stacks, with what is live."""

from __future__ import annotations

import json
from typing import Any

from berm.aws.account import CallFailed
from berm.model.plans import Part
from berm.providers.cloudformation.deployed import Deployed
from berm.providers.cloudformation.intrinsics import as_value
from berm.providers.cloudformation.resource_types import PETS
from berm.values.core import NULL

_CHECKABLE = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "UPDATE_ROLLBACK_FAILED")


class Drift:
    def __init__(self, deployed: Deployed) -> None:
        self.parts: list[Part] = []
        self.unchecked: list[tuple[str, str]] = []
        self._check(deployed, "")

    def _check(self, deployed: Deployed, prefix: str) -> None:
        if deployed.status not in _CHECKABLE and not deployed.status.startswith("IMPORT_"):
            self.unchecked.append((prefix[:-1], f"a stack in {deployed.status} cannot be checked"))
            return
        try:
            results, failure = _detected(deployed)
        except CallFailed as cause:
            reason = "the service gave an error" if cause.status >= 500 else cause.message.rstrip(".")
            self.unchecked.append((prefix[:-1], f"drift detection failed: {reason}"))
            return
        for name, resource in deployed.resources.items():
            result = results.get(name, {})
            status = result.get("StackResourceDriftStatus")
            if status in ("MODIFIED", "DELETED"):
                self.parts.append(_part(prefix + name, result))
            if name in deployed.children:
                self._check(deployed.children[name], f"{prefix}{name}/")
            elif status not in ("IN_SYNC", "MODIFIED", "DELETED"):
                unsupported = f"CloudFormation does not check {resource['ResourceType']}"
                self.unchecked.append((prefix + name, result.get("DriftStatusReason") or failure or unsupported))


def _detected(deployed: Deployed) -> tuple[dict[str, Any], str]:
    """By logical id; and why some are missing, if detection did not finish."""
    service = deployed.service
    detection = service.call("detect_stack_drift", attempts=1, StackName=deployed.id)["StackDriftDetectionId"]
    while True:
        status = service.call("describe_stack_drift_detection_status", StackDriftDetectionId=detection)
        if status["DetectionStatus"] != "DETECTION_IN_PROGRESS":
            break
        service.pause()
    listed = service.pages("describe_stack_resource_drifts", "StackResourceDrifts", StackName=deployed.id)
    failed = status["DetectionStatus"] == "DETECTION_FAILED"
    # The service keeps each resource's last result, which for one that failed now is from an earlier detection.
    results = {
        each["LogicalResourceId"]: each for each in listed if not failed or each["Timestamp"] >= status["Timestamp"]
    }
    return results, status.get("DetectionStatusReason", "drift detection failed") if failed else ""


def _part(name: str, result: dict[str, Any]) -> Part:
    is_gone = result["StackResourceDriftStatus"] == "DELETED"
    return Part(
        name=name,
        type=result["ResourceType"],
        action="delete" if is_gone else "update",
        before=as_value(json.loads(result.get("ExpectedProperties") or "{}")),
        after=NULL if is_gone else as_value(json.loads(result.get("ActualProperties") or "{}")),
        pet=result["ResourceType"] in PETS,
    )
