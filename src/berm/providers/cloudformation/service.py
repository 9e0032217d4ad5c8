"""Calls to CloudFormation for one account and region. They share one pace, which slows when the service throttles."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from threading import Event
from typing import Any

from berm.aws.account import Account, CallFailed
from berm.diagnostics import Diagnostic
from berm.model.providers import ProviderLost

POLL_SECONDS = 0.4
_SLOWEST_SECONDS = 20.0
_THROTTLED_ATTEMPTS = 10
_TRANSIENT_ATTEMPTS = 4
_LOOKUPS = ("list_", "detect_", "describe_events", "describe_stack_drift", "describe_stack_resource_drifts")
"""The CDK's deploy role may not make these calls unless it is recent, and may never read what drift detection does."""


class Service:
    def __init__(
        self, account: Account, stopping: Event, say: Callable[[str], None], looker: Account | None = None
    ) -> None:
        """`looker` makes the calls that list things and detect drift, if `account` does not."""
        self.account = account
        self._looker = looker or account
        self.say = say
        self._stopping = stopping
        self._interval = POLL_SECONDS

    def call(self, operation: str, *, attempts: int = _TRANSIENT_ATTEMPTS, **arguments: Any) -> Any:
        """Arguments that are None are left out. `attempts` bounds those that fail for no fault of the request."""
        given = {name: value for name, value in arguments.items() if value is not None}
        throttles, account = _THROTTLED_ATTEMPTS, self._looker if operation.startswith(_LOOKUPS) else self.account
        while True:
            try:
                reply = account.call("cloudformation", operation, **given)
            except CallFailed as failure:
                throttles -= failure.is_throttled
                attempts -= not failure.is_throttled
                if not (throttles if failure.is_throttled else failure.is_transient and attempts):
                    raise
                self._interval = min(self._interval * 2, _SLOWEST_SECONDS)
                self.pause()
            else:
                self._interval = max(self._interval * 0.8, POLL_SECONDS)
                return reply

    def pages(self, operation: str, key: str, **arguments: Any) -> Iterator[Any]:
        token = None
        while True:
            page = self.call(operation, NextToken=token, **arguments)
            yield from page.get(key) or ()
            if not (token := page.get("NextToken")):
                return

    def pause(self) -> None:
        if self._stopping.wait(self._interval * random.uniform(0.8, 1)):
            detail = "CloudFormation carries on with whatever it had started. The next run waits for that to end."
            raise ProviderLost(Diagnostic("Stopped waiting for CloudFormation", detail))

    def describe(self, name_or_id: str) -> dict[str, Any] | None:
        """None if there is no such stack, or no longer."""
        try:
            stack = self.call("describe_stacks", StackName=name_or_id)["Stacks"][0]
        except CallFailed as failure:
            if failure.code == "ValidationError" and "does not exist" in failure.message:
                return None
            raise
        return None if stack["StackStatus"] == "DELETE_COMPLETE" else stack
