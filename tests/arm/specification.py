"""Holds what Berm and the loopback Resource Manager say to each other to Azure's API specification.

Every test in this folder does so with the SDK's models, which are generated from it. To use its OpenAPI documents as
well, take them from Azure/azure-rest-api-specs, with specification/common-types in its place, and run:

    python -m tests.arm.specification .../deploymentStacks.json .../resources.json

Checked: paths, methods, query parameters, status codes, and in bodies the types, enums, required and unknown
properties, and that no request sets what is read-only.
"""

import json
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

VARIABLE = "AZURE_API_DOCUMENTS"
KINDS = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int}


class Operation(NamedTuple):
    """Schemas are OpenAPI's, with no `$ref` or `allOf`. A function stands for one that is worked out when needed."""

    method: str
    path: str
    parameters: dict
    body: object
    replies: dict
    """By status code, or "default" for errors."""

    def matches(self, request):
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.path)
        return request.method == self.method and re.fullmatch(pattern, request.path, re.IGNORECASE)


def faults(operations, request, status, reply):
    operation = next((each for each in operations if each.matches(request)), None)
    at = f"{request.method} {request.path}"
    if operation is None:
        yield f"{at} is not specified"
        return
    for name, value in (operation.matches(request).groupdict() | request.query).items():
        if name in operation.parameters:
            yield from _faults(value, operation.parameters[name], f"{at} {name}", True)
        elif name != "page":  # The server's own link to the next page.
            yield f"{at} has no parameter {name}"
    if request.body or operation.body:
        yield from _faults(json.loads(request.body or "null"), operation.body or {"enum": []}, f"{at} request", True)
    key = "default" if status >= 400 else str(status)
    if key not in operation.replies:
        yield f"{at} cannot answer {status}"
    elif reply or (operation.replies[key] and status != 202):
        yield from _faults(reply, operation.replies[key] or {"enum": []}, f"{at} {status}", False)


def _faults(value, schema, at, is_request):
    schema = schema() if callable(schema) else schema
    if not isinstance(value, KINDS.get(schema.get("type"), object)) or value not in schema.get("enum", [value]):
        yield f"{at} cannot be {value!r}"
    elif is_request and schema.get("readOnly"):
        yield f"{at} is read-only"
    elif isinstance(value, str):
        if not re.search(schema.get("pattern", ""), value) or len(value) > schema.get("maxLength", len(value)):
            yield f"{at} cannot be {value!r}"
    elif isinstance(value, list):
        for item in value:
            yield from _faults(item, schema.get("items", {}), f"{at}[]", is_request)
    elif isinstance(value, dict):
        known = schema.get("properties", {})
        yield from (f"{at}.{name} is missing" for name in schema.get("required", ()) if name not in value)
        for name, item in value.items():
            if name in known or "additionalProperties" in schema:
                inner = known[name] if name in known else schema["additionalProperties"]
                yield from _faults(item, inner, f"{at}.{name}", is_request)
            elif known:
                yield f"{at}.{name} is not specified"


@cache
def documented_operations():
    """None unless the environment names the documents."""
    files = [Path(each) for each in os.environ.get(VARIABLE, "").split(os.pathsep) if each]
    return [
        _operation(method, path, described, file)
        for file in files
        for path, methods in _document(file)["paths"].items()
        for method, described in methods.items()
    ] or None


@cache
def _document(file):
    return json.loads(file.read_bytes())


def _operation(method, path, described, file):
    parameters = [_followed(each, file)[0] for each in described["parameters"]]
    return Operation(
        method.upper(),
        path,
        {each["name"]: each for each in parameters if each["in"] != "body"},
        next((_schema(each["schema"], file) for each in parameters if each["in"] == "body"), None),
        {code: "schema" in each and _schema(each["schema"], file) for code, each in described["responses"].items()},
    )


def _followed(node, file):
    """What a reference leads to, and the file that its own references start from."""
    while "$ref" in node:
        name, _, pointer = node["$ref"].partition("#")
        file = file.parent / name if name else file
        _, part, key = pointer.split("/")
        node = _document(file)[part][key] | {word: each for word, each in node.items() if word != "$ref"}
    return node, file


def _schema(node, file):
    def expanded():
        schema, home = _followed(node, file)
        schema = schema | {
            key: _schema(schema[key], home) for key in ("items", "additionalProperties") if key in schema
        }
        properties = {name: _schema(each, home) for name, each in schema.get("properties", {}).items()}
        required = list(schema.get("required", ()))
        if "propertyChangeType" in properties:  # Their descriptions, and the SDK, take any value: it says "object".
            properties |= {"before": {}, "after": {}}
        for base in (_schema(each, home)() for each in schema.get("allOf", ())):
            properties, required = base["properties"] | properties, base["required"] + required
        return schema | {"properties": properties, "required": required}

    return expanded


if __name__ == "__main__":
    os.environ[VARIABLE] = os.pathsep.join(map(os.path.abspath, sys.argv[1:]))
    sys.exit(pytest.main([str(Path(__file__).parent)]))
