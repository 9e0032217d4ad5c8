import pytest

from berm.aws.account import Account, CallFailed
from berm.providers.cloudformation.service import POLL_SECONDS, Service


class Pauses(list):
    """Stands in for the event that a service waits on."""

    def wait(self, seconds):
        self.append(seconds)


class Recorder(list):
    def call(self, service, operation):
        self.append(operation)


def test_listing_and_drift_detection_go_to_the_lookup_role():
    deployer, looker = Recorder(["deployer"]), Recorder(["looker"])
    service = Service(deployer, Pauses(), print, looker)
    for operation in ("list_stack_resources", "describe_change_set", "detect_stack_drift", "execute_change_set"):
        service.call(operation)
    assert looker == ["looker", "list_stack_resources", "detect_stack_drift"]


def test_throttling_slows_the_pace_until_calls_succeed(scripted_moto):
    pauses = Pauses()
    service = Service(Account(scripted_moto.env), pauses, print)
    scripted_moto.script(errors={"DescribeStacks": ["Throttling"] * 3})
    assert service.describe("absent") is None
    assert all(0.8 * POLL_SECONDS * 2**n <= each <= POLL_SECONDS * 2**n for n, each in enumerate(pauses, 1))
    assert len(pauses) == 3

    for _ in range(12):
        service.call("describe_stacks")
    service.pause()
    assert pauses[-1] <= POLL_SECONDS

    scripted_moto.script(errors={"DescribeStacks": ["Throttling"] * 10})
    with pytest.raises(CallFailed, match="AWS refused DescribeStacks"):
        service.describe("absent")
