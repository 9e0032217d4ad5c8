"""Follows a stack operation to its end, passing its events on, and finds the failure that started a rollback."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from berm.aws.account import CallFailed
from berm.diagnostics import Diagnostic, error
from berm.model.providers import ProviderLost
from berm.providers.cloudformation.deployed import UNDER_REVIEW, Deployed, find
from berm.providers.cloudformation.resource_types import NESTED_STACK
from berm.providers.cloudformation.service import Service

_POLLS_PER_EVENTS = 4
_SECONDS_TO_START = 120
_ECHOES = ("creation cancelled", "update cancelled", "Resource cancelled")


def is_busy(status: str) -> bool:
    return status.endswith("_IN_PROGRESS") and status != UNDER_REVIEW


def settled(service: Service, name_or_id: str) -> Deployed | None:
    """The stack, once any operation that an earlier run or someone else started has ended."""
    deployed = find(service, name_or_id)
    if deployed is None or not is_busy(deployed.status):
        return deployed
    service.say(f"{deployed.name}: waiting for {deployed.status} to end")
    return Watch(service, deployed.id, deployed.name).until_done(has_begun=True)


class Watch:
    def __init__(self, service: Service, stack_id: str, name: str) -> None:
        """Make it before starting the operation: earlier events are not its own."""
        self._service = service
        self._stack_id = stack_id
        self._name = name
        self._events: list[dict[str, Any]] = []
        self._last = next((each["EventId"] for each in self._newest_first(stack_id)), "")

    def _newest_first(self, stack_id: str) -> Iterator[dict[str, Any]]:
        return self._service.pages("describe_stack_events", "StackEvents", StackName=stack_id)

    def until_done(self, has_begun: bool = False) -> Deployed | None:
        """None if the stack is gone."""
        began, polls = time.monotonic(), 0
        try:
            while True:
                description = self._service.describe(self._stack_id)
                status = description["StackStatus"] if description else "DELETE_COMPLETE"
                if polls % _POLLS_PER_EVENTS == 0 or not is_busy(status):
                    self._pass_on_events()
                has_begun = has_begun or is_busy(status)
                # For a moment after the call, the stack can still show how its last operation ended.
                if not status.endswith("_IN_PROGRESS") and (has_begun or not description or self._ended_in(status)):
                    return Deployed(self._service, description) if description else None
                if not has_begun and time.monotonic() - began > _SECONDS_TO_START:
                    raise error("The operation did not start", f"{self._name} is still in {status}.")
                polls += 1
                self._service.pause()
        except CallFailed as cause:
            detail = f"CloudFormation carries on with {self._name}. The next run waits for that to end."
            raise ProviderLost(*cause.diagnostics, Diagnostic("Lost sight of the stack", detail)) from None

    def _ended_in(self, status: str) -> bool:
        own = [each["ResourceStatus"] for each in self._events if _is_about_stack(each)]
        return own[-1:] == [status]

    def _pass_on_events(self) -> None:
        new = []
        for event in self._newest_first(self._stack_id):
            if event["EventId"] == self._last:
                break
            new.append(event)
        for event in reversed(new):
            self._last = event["EventId"]
            self._events.append(event)
            subject = "" if _is_about_stack(event) else f"{event.get('LogicalResourceId')} "
            reason = f" ({event['ResourceStatusReason']})" if event.get("ResourceStatusReason") else ""
            self._service.say(
                f"{self._name}: {subject}{event.get('ResourceStatus') or event.get('HookStatus')}{reason}"
            )

    def failures(self) -> list[Diagnostic]:
        """Oldest first, without those that only follow from another."""
        return list(self._failures(self._events, ""))

    def _failures(self, events: list[dict[str, Any]], prefix: str) -> Iterator[Diagnostic]:
        for event in events:
            status, reason = event.get("ResourceStatus", ""), event.get("ResourceStatusReason", "")
            if not status.endswith("_FAILED") or _is_about_stack(event) or any(each in reason for each in _ECHOES):
                continue
            name, inner = prefix + event["LogicalResourceId"], []
            if event["ResourceType"] == NESTED_STACK and event.get("PhysicalResourceId"):
                with suppress(CallFailed):
                    inner = list(self._failures(self._nested_events(event["PhysicalResourceId"]), f"{name}/"))
            verb = status.partition("_")[0].lower()
            summary = f"Failed to {verb} {name} ({event['ResourceType']})"
            yield from inner or [Diagnostic(summary, reason, path=("parts", name))]

    def _nested_events(self, stack_id: str) -> list[dict[str, Any]]:
        events = []
        for event in self._newest_first(stack_id):
            if event["Timestamp"] < self._events[0]["Timestamp"]:
                break
            events.append(event)
        return events[::-1]

    def first_reason(self) -> str:
        """Why the stack itself turned back, as when an alarm went off."""
        turning = (each for each in self._events if "ROLLBACK" in each.get("ResourceStatus", ""))
        return next((each["ResourceStatusReason"] for each in turning if each.get("ResourceStatusReason")), "")


def _is_about_stack(event: dict[str, Any]) -> bool:
    return event.get("PhysicalResourceId") == event["StackId"]
