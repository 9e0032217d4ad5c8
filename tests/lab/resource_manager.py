"""Azure Resource Manager on loopback: deployment stacks, what-if and deployment operations, with Entra ID's sign-in.

It evaluates only the few template functions that the tests use. `python -m tests.arm.specification` holds what it
exchanges to Azure's published API specification.
"""

import itertools
import json
import re
import shlex
import uuid

from tests.lab.azure import TENANT, Azure

SUBSCRIPTION = "00000000-0000-0000-0000-000000000002"
GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/shop"
_DEPLOYMENTS = "Microsoft.Resources/deployments"
_ROUTE = r"(?i)(/subscriptions/[^/]+(?:/resourcegroups/[^/]+)?)(?:/providers/Microsoft.Resources)?/(\w+)/([^/]+)/?(\w*)"
_AT_ONCE = {"Retry-After": "0", "retry-after-ms": "1"}


def bicep_folder(lab):
    """Holds a `bicep` that needs no activated environment, reports to nobody and restores no modules."""
    prefix, script = lab.prefix("bicep"), lab.scratch / "bicep" / "bicep"
    if not script.exists():
        script.parent.mkdir()
        settings = "DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_EnableDiagnostics=0 DOTNET_ROLL_FORWARD=Major"
        program = shlex.join([f"{prefix}/lib/dotnet/dotnet", "exec", f"{prefix}/libexec/bicep/bicep.dll"])
        script.write_text(f'#!/bin/sh\nexport {settings}\nexec {program} "$@" --no-restore\n')
        script.chmod(0o755)
    return script.parent


def fault(status, code, message):
    return status, {"error": {"code": code, "message": message}}


class ResourceManager(Azure):
    def __init__(self, authority):
        super().__init__(authority, 0)
        self.env = {
            "AZURE_TENANT_ID": TENANT,
            "AZURE_CLIENT_ID": "client",
            "AZURE_CLIENT_SECRET": "dummy",
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_SUBSCRIPTION_ID": SUBSCRIPTION,
            "AZURE_RESOURCE_GROUP": "shop",
            "BERM_AZURE_ENDPOINT": self.url,
            "REQUESTS_CA_BUNDLE": str(authority.file),
        }
        self.resources = {GROUP: {"id": GROUP, "location": "westeurope"}}
        self.stacks = {}
        self.refuses = lambda resource: False
        """Whether a resource's deployment fails."""
        self.unseen = set()
        """The names of resources that what-if cannot work out."""
        self.exchanges = []
        """Each request with its reply. A long-running operation is there again, with its result."""
        self._templates, self._steps, self._pending = {}, {}, {}
        self._tickets = itertools.count()

    def named(self, name):
        return next((each for key, each in self.resources.items() if key.endswith(f"/{name}")), None)

    def answer(self, request):
        if request.path.startswith(f"/{TENANT}/"):
            return super().answer(request)
        if not request.headers.get("Authorization", "").startswith("Bearer "):
            return fault(401, "AuthenticationFailed", "No token.")
        if request.path in self._pending:
            replies = self._pending[request.path]
            return replies.pop(0) if len(replies) > 1 else replies[0]
        reply = self._route(request)
        self.exchanges.append((request, *reply[:2]))
        return reply

    def _route(self, request):
        scope, kind, name, action = re.fullmatch(_ROUTE, request.path).groups()
        scope = scope.replace("resourcegroups", "resourceGroups")
        if "resourceGroups" in scope and scope not in self.resources:
            return fault(404, "ResourceGroupNotFound", "The resource group could not be found.")
        key = f"{scope}/providers/Microsoft.Resources/{kind}/{name}"
        if action == "whatIf":
            result = self._what_if(scope, json.loads(request.body)["properties"])
            self.exchanges.append((request, 200, result))
            return 202, b"", self._later("Location", (202, b"", _AT_ONCE), (200, result))
        if action == "operations":
            page, steps = int(request.query.get("page", 0)), self._steps[name]
            link = f"{self.url}{request.path}?api-version={request.query['api-version']}&page={page + 1}"
            return 200, {"value": steps[page : page + 1]} | ({"nextLink": link} if steps[page + 1 :] else {})
        if request.method == "PUT":
            return self._deploy(scope, key, json.loads(request.body))
        if key not in self.stacks:
            return fault(404, "DeploymentStackNotFound", "The deployment stack could not be found.")
        if request.method == "DELETE":
            for each in self.stacks.pop(key)["properties"]["resources"]:
                if request.query.get("unmanageAction.Resources") == "delete":
                    self.resources.pop(each["id"], None)
            return 202, b"", self._later("Location", (202, b"", _AT_ONCE), (200, b""))
        return 200, {"template": self._templates[key]} if action == "exportTemplate" else self.stacks[key]

    def _later(self, header, *replies):
        path = f"/subscriptions/{SUBSCRIPTION}/operationResults/{next(self._tickets)}"
        self._pending[path] = list(replies)
        return {header: f"{self.url}{path}", **_AT_ONCE}

    def _what_if(self, scope, given):
        changes, notes = [], []
        wanted = _Deployment(scope, given, hides_secrets=True).resources()
        for key, after in wanted.items():
            before, change = self.resources.get(key), {"resourceId": key, "after": after}
            if after["name"] in self.unseen:
                notes.append({"level": "Warning", "code": "NestedDeploymentShortCircuited", "message": "Cut short."})
            elif before is None:
                changes.append(change | {"changeType": "Create"})
            else:
                delta = list(_delta(before, after, ""))
                changes.append(change | {"changeType": "Modify" if delta else "NoChange", "delta": delta})
        told = {each["resourceId"] for each in changes} | {scope}
        changes += [{"resourceId": key, "changeType": "Ignore"} for key in self.resources if key not in told]
        return {"status": "Succeeded", "properties": {"changes": changes, "diagnostics": notes}}

    def _deploy(self, scope, key, body):
        given, run = body["properties"], str(uuid.UUID(int=next(self._tickets)))
        deployment, steps = _Deployment(scope, given), []
        held = [each["id"] for each in self.stacks.get(key, {}).get("properties", {}).get("resources", ())]
        wanted = deployment.resources()
        for identifier, resource in wanted.items():
            step = {"provisioningState": "Succeeded", "targetResource": {"id": identifier}}
            if self.refuses(resource):
                reason = fault(400, "BadValue", f"Cannot take {json.dumps(resource.get('tags'))}.")[1]
                step |= {"provisioningState": "Failed", "statusMessage": {"status": "Failed", **reason}}
            else:
                self.resources[identifier] = resource
                held += [identifier] * (identifier not in held)
            steps.append({"operationId": str(len(steps)), "properties": step})
        failed = any("statusMessage" in each["properties"] for each in steps)
        for identifier in [] if failed else [each for each in held if each not in wanted]:
            held.remove(identifier)
            if given["actionOnUnmanage"]["resources"] == "delete":
                self.resources.pop(identifier, None)
        problem = fault(400, "DeploymentStackDeploymentFailed", "One or more resources could not be deployed.")[1]
        properties = {name: given[name] for name in ("actionOnUnmanage", "denySettings")} | {
            "provisioningState": "failed" if failed else "succeeded",
            "correlationId": run,
            "deploymentId": f"{scope}/providers/{_DEPLOYMENTS}/{run}",
            "resources": [{"id": each, "status": "managed"} for each in held],
            "parameters": {n: each for n, each in given["parameters"].items() if not deployment.is_secure(n)},
            **(problem if failed else {"outputs": deployment.outputs()}),
        }
        self.stacks[key] = stack = body | {"id": key, "name": key.rpartition("/")[2], "properties": properties}
        self._templates[key], self._steps[run] = given["template"], steps
        end = {"status": "failed", **problem} if failed else {"status": "succeeded"}
        headers = self._later("Azure-AsyncOperation", (200, {"status": "deploying"}, _AT_ONCE), (200, end))
        return 201, stack | {"properties": properties | {"provisioningState": "deploying"}}, headers


def _delta(before, after, within):
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _delta(old, new, f"{within}{name}.")
        elif old != new:
            kind = "Create" if old is None else "Delete" if new is None else "Modify"
            sides = {side: each for side, each in (("before", old), ("after", new)) if each is not None}
            yield {"path": within + name, "propertyChangeType": kind, **sides}


class _Deployment:
    def __init__(self, scope, given, hides_secrets=False):
        self._scope, self._template, self._hides_secrets = scope, given["template"], hides_secrets
        self._given = given.get("parameters", {})

    def is_secure(self, name):
        return self._template["parameters"][name]["type"].lower().startswith("secure")

    def resources(self):
        found = {}
        for written in self._template["resources"]:
            if written["type"] == _DEPLOYMENTS:
                inner = written["properties"] | {"parameters": self._value(written["properties"].get("parameters", {}))}
                found |= _Deployment(self._scope, inner, self._hides_secrets).resources()
            elif (resource := self._value(written)).pop("condition", True):
                identifier = self._id(resource["type"], *resource["name"].split("/"))
                found[identifier] = {"id": identifier} | {k: v for k, v in resource.items() if k != "dependsOn"}
        return found

    def outputs(self):
        declared = self._template.get("outputs", {}).items()
        return {name[0].lower() + name[1:]: self._value(each) for name, each in declared}

    def _id(self, kind, *names):
        namespace, *kinds = kind.split("/")
        start = self._scope if kinds == ["resourceGroups"] else f"{self._scope}/providers/{namespace}"
        return "/".join([start, *itertools.chain(*zip(kinds, names, strict=True))])

    def _value(self, node):
        if isinstance(node, dict):
            return {key: self._value(item) for key, item in node.items()}
        if isinstance(node, list):
            return [self._value(item) for item in node]
        if not (isinstance(node, str) and node.startswith("[")):
            return node
        if self._hides_secrets and any(map(self.is_secure, re.findall(r"parameters\('(\w+)'", node))):
            return node
        return self._call(iter(re.findall(r"'[^']*'|\w+\(|\)", node)))

    def _call(self, tokens):
        """None at a closing parenthesis."""
        token = next(tokens)
        if token == ")" or token.startswith("'"):
            return None if token == ")" else token[1:-1]
        first, *rest = iter(lambda: self._call(tokens), None)
        if token == "parameters(":
            given = self._given.get(first) or {"value": self._template["parameters"][first]["defaultValue"]}
            return given.get("value", "from the vault")
        return first.format(*rest) if token == "format(" else self._id(first, *rest)
