"""An empty Azure subscription with one resource group, and `berm` pointed at it.

When a test ends, all that was said to and by the server is held to Azure's API specification.
"""

import json
import os

import pytest

from tests.arm.sdk_operations import sdk_operations
from tests.arm.specification import documented_operations, faults
from tests.lab.azure import TENANT
from tests.lab.certificates import Authority
from tests.lab.resource_manager import ResourceManager, bicep_folder, fault

PLATFORM = "/providers/Microsoft.Management/managementGroups/platform"


class Tenant(ResourceManager):
    """Also has the management group `platform`, and resources that differ from their templates."""

    def __init__(self, authority):
        super().__init__(authority)
        self.fills_in = {}
        """The properties that every deployed resource gets."""
        self.documents = documented_operations()
        """A test of what is newer than the OpenAPI documents at hand sets this to None."""
        self.throttled = set()
        """Each method whose next call is refused. "POLL" stands for a look at a long-running operation."""

    def answer(self, request):
        kind = "POLL" if "/operationResults/" in request.path else request.method
        if kind in self.throttled and not request.path.startswith(f"/{TENANT}/"):
            self.throttled.remove(kind)
            reply = fault(429, "TooManyRequests", "Wait.")
            self.exchanges += [(request, *reply)] * (kind != "POLL")
            return *reply, {"Retry-After": "0"}
        status, body, *more = super().answer(request)
        # The SDK takes a wait of 0 seconds for none given, and would sleep for its default. Milliseconds remain.
        return status, body, {name: each for headers in more for name, each in headers.items() if name != "Retry-After"}

    def _route(self, request):
        if not request.path.startswith(PLATFORM):
            return super()._route(request)
        # What is kept for a subscription of that name serves, since the calls differ only in their paths.
        count, alias = len(self.exchanges), "/subscriptions/platform"
        status, body, *headers = super()._route(request._replace(path=request.path.replace(PLATFORM, alias)))
        self.exchanges[count:] = [(request, *each[1:]) for each in self.exchanges[count:]]
        for replies in self._pending.values():
            replies[:] = [(each[0], _renamed(each[1], alias), *each[2:]) for each in replies]
        return status, _renamed(body, alias), *headers

    def _deploy(self, scope, key, body):
        reply = super()._deploy(scope, key, body)
        for each in self.stacks[key]["properties"]["resources"]:
            self.resources.get(each["id"], {}).update(self.fills_in)
        return reply


def _renamed(body, alias):
    return json.loads(json.dumps(body).replace(alias, PLATFORM)) if body else body


@pytest.fixture
def azure(berm, tmp_path_factory):
    with Tenant(Authority(tmp_path_factory.mktemp("authority"))) as server:
        berm.env |= server.env
        yield server
    for operations in filter(None, (sdk_operations(), server.documents)):
        assert sorted({found for each in server.exchanges for found in faults(operations, *each)}) == []


@pytest.fixture
def bicep(lab, berm):
    berm.env["PATH"] = f"{bicep_folder(lab)}{os.pathsep}{berm.env['PATH']}"
