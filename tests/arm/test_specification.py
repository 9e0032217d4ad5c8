"""The check on every exchange finds each kind of fault."""

import json

import pytest

from tests.arm.sdk_operations import sdk_operations
from tests.arm.specification import documented_operations, faults
from tests.lab.resource_manager import GROUP
from tests.lab.web_server import Request

STACK = f"{GROUP}/providers/Microsoft.Resources/deploymentStacks/s"
NEEDED = {"actionOnUnmanage": {"resources": "delete"}, "denySettings": {"mode": "none"}}


@pytest.mark.parametrize(
    ("method", "query", "sent", "status", "answered", "fault"),
    [
        ("PATCH", {}, None, 200, NEEDED, "is not specified"),
        ("GET", {}, None, 201, NEEDED, "cannot answer 201"),
        ("GET", {}, None, 200, NEEDED | {"state": "ok"}, "properties.state is not specified"),
        ("GET", {}, None, 200, NEEDED | {"provisioningState": "done"}, "provisioningState cannot be 'done'"),
        ("GET", {}, None, 200, NEEDED | {"resources": [{"id": 1}]}, "resources[].id cannot be 1"),
        ("GET", {}, None, 200, NEEDED | {"denySettings": {}}, "denySettings.mode is missing"),
        ("GET", {}, None, 404, NEEDED, "404.properties is not specified"),
        ("PUT", {}, NEEDED | {"correlationId": "1"}, 200, NEEDED, "correlationId is read-only"),
        ("DELETE", {"force": "1"}, None, 204, None, "has no parameter force"),
        ("DELETE", {"unmanageAction.Resources": "keep"}, None, 204, None, "cannot be 'keep'"),
    ],
)
def test_faults(method, query, sent, status, answered, fault):
    request = Request(method, STACK, query, {}, sent and json.dumps({"properties": sent}))
    for operations in filter(None, (sdk_operations(), documented_operations())):
        (found,) = faults(operations, request, status, answered and {"properties": answered})
        assert found.endswith(fault)
