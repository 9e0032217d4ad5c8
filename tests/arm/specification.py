"""Holds what Berm and the loopback Resource Manager say to each other to Azure's published API specification.

    python -m tests.arm.specification deploymentStacks.json deployments.json

The files are in Azure/azure-rest-api-specs, under specification/resources, at the versions that
`berm.providers.arm.service` names. Bodies are checked; a property that the specification lacks is a fault.
"""

import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Event

from berm.diagnostics import BermError
from berm.providers.arm.schema import BLOCK, Stack, updated
from berm.providers.arm.service import Service, sign_in
from tests.arm.test_stacks import IDENTITY, template
from tests.lab.certificates import Authority
from tests.lab.resource_manager import SUBSCRIPTION, ResourceManager

KINDS = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int}


def resolved(schema, file):
    """The schema, and the file that its own references start from."""
    while "$ref" in schema:
        name, _, pointer = schema["$ref"].partition("#")
        file = file.parent / name if name else file
        schema = json.loads(file.read_bytes())["definitions"][pointer.rpartition("/")[2]]
    return schema, file


def members(schema, file):
    schema, file = resolved(schema, file)
    found = {
        name: (each, file, name in schema.get("required", ())) for name, each in schema.get("properties", {}).items()
    }
    for base in schema.get("allOf", ()):
        found = members(base, file) | found
    return found


def faults(value, schema, file, at):
    schema, file = resolved(schema, file)
    if not isinstance(value, KINDS.get(schema.get("type"), object)) or value not in schema.get("enum", [value]):
        yield f"{at} cannot be {value!r}"
    elif isinstance(value, list):
        for item in value:
            yield from faults(item, schema.get("items", {}), file, f"{at}[]")
    elif isinstance(value, dict):
        known = members(schema, file)
        yield from (f"{at}.{name} is missing" for name, each in known.items() if each[2] and name not in value)
        for name, item in value.items():
            if name in known:
                yield from faults(item, *known[name][:2], f"{at}.{name}")
            elif isinstance(schema.get("additionalProperties"), dict):
                yield from faults(item, schema["additionalProperties"], file, f"{at}.{name}")
            elif known:
                yield f"{at}.{name} is not specified"


def exchanges(folder):
    with ResourceManager(Authority(folder)) as azure:
        os.environ["REQUESTS_CA_BUNDLE"] = azure.env["REQUESTS_CA_BUNDLE"]
        for stage, place in [("one", "resource_group"), ("bad", "resource_group"), ("one", "location")]:
            given = {"template": template(a=IDENTITY, b=IDENTITY), "parameters": {"stage": stage}, place: "shop"}
            stack = Stack(updated(BLOCK.empty, name="s", subscription_id=SUBSCRIPTION, **given))
            azure.refuses = lambda resource: resource["tags"]["stage"] == "bad"
            azure.unseen = {"b"}
            service = Service(stack, sign_in(azure.env), azure.env, Event())
            service.what_if()
            with suppress(BermError):
                service.deploy(service.find())
            service.operations(service.find()["properties"]["deploymentId"])
            service.template()
        service.delete()
    return azure.exchanges


def main(stacks, deployments):
    with tempfile.TemporaryDirectory() as folder:
        recorded = exchanges(Path(folder))
    shapes = {
        "whatIf": (deployments, "DeploymentWhatIf", "WhatIfOperationResult"),
        "operations": (deployments, "", "DeploymentOperationsListResult"),
        "exportTemplate": (stacks, "", "DeploymentStackTemplateDefinition"),
        "s": (stacks, "DeploymentStack", "DeploymentStack"),
    }
    found, count = set(), 0
    for request, status, reply in recorded:
        file, *names = shapes[request.path.rpartition("/")[2]]
        for name, body in zip(names, (request.body and json.loads(request.body), status < 400 and reply), strict=True):
            if body:
                count += 1
                found.update(faults(body, {"$ref": f"#/definitions/{name}"}, file, name))
    print(*sorted(found), f"{count} bodies, {len(found)} faults", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
