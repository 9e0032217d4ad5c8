"""The CustomResourceDefinition of a Stack, and what those of cloud resources share with it."""

from __future__ import annotations

from berm.operator.api import Document
from berm.operator.objects import RUNNER, STACK, VERSION, api_version_of, plural_of

ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_NAME = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"


def text(description: str = "", **more: object) -> Document:
    return {"type": "string", **({"description": description} if description else {}), **more}


def record(properties: Document, *required: str, **more: object) -> Document:
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {}), **more}


def array(items: Document, **more: object) -> Document:
    return {"type": "array", "items": items, **more}


def object_name(description: str = "", **more: object) -> Document:
    return text(description, pattern=_NAME, maxLength=253, **more)


def _choice(description: str, *choices: str) -> Document:
    return text(description, enum=list(choices), default=choices[0])


def _duration(description: str, default: str) -> Document:
    return text(f"{description}, such as 30s, 10m or 2h.", pattern="^[1-9][0-9]{0,4}[smh]$", default=default)


def _one_of(properties: Document, choices: list[str], *required: str) -> Document:
    return record(properties, *required, oneOf=[{"required": [name]} for name in choices])


def common_spec(target: Document) -> Document:
    """`target` is the schema of the place that a value goes to."""
    secret_key = record({"name": object_name(), "key": text()}, "name", "key")
    reference = {"kind": text(pattern="^[A-Z][A-Za-z0-9]*$", default=STACK), "name": object_name()}
    output = text("An output of a Stack or an attribute of a cloud resource, with dots for what is inside it.")
    sources = {"secretKeyRef": secret_key, "objectRef": record(reference | {"output": output}, "name", "output")}
    return {
        "interval": _duration("How often to look for drift and new commits", "10m"),
        "timeout": _duration("How long one run may take", "1h"),
        "approval": _choice("Manual holds every plan until it is approved.", "Automatic", "Manual"),
        "drift": _choice("What to do about changes made outside Berm.", "Revert", "Report"),
        "deletionPolicy": _choice("What deleting this object deletes.", "KeepPets", "DeleteAll", "Orphan"),
        "suspend": {"type": "boolean", "description": "Start no run, not even for a deletion."},
        "dependsOn": array(
            record(reference, "name"), description="Objects that must be ready first, and outlast this."
        ),
        "valuesFrom": array(_one_of({"to": target, **sources}, list(sources), "to")),
        "encryptionKeyRef": secret_key | {"description": "A passphrase with which to encrypt the state."},
    }


def definition(kind: str, spec: Document) -> Document:
    group, plural = api_version_of(kind).partition("/")[0], plural_of(kind)
    ready = '.status.conditions[?(@.type=="Ready")]'
    columns = [
        {"name": "Ready", "type": "string", "jsonPath": f"{ready}.status"},
        {"name": "Reason", "type": "string", "jsonPath": ".status.conditions[-1:].reason"},
        {"name": "Revision", "type": "string", "jsonPath": ".status.appliedRevision", "priority": 1},
        {"name": "Pending", "type": "string", "jsonPath": ".status.pendingPlan.id"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": record({"spec": spec, "status": _status()}, "spec")},
    }
    names = {"kind": kind, "plural": plural, "singular": kind.lower(), "categories": ["berm"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def stack_definition() -> Document:
    sources = {
        "git": record({"url": text(), "ref": text(), "path": text()}, "url"),
        "package": record({"repository": text(), "name": text(), "version": text()}, "repository", "name"),
        "inline": {"type": "object", "additionalProperties": text(), "description": "Files, by their paths."},
    }
    own = {
        "source": _one_of(sources, list(sources)),
        "parameters": {"type": "object", "description": "The root module's variables.", **ANYTHING},
        "envFromSecrets": array(object_name(), description="Secrets whose keys become environment variables."),
        "serviceAccountName": object_name("The account that runs are made under.", default=RUNNER),
    }
    return definition(STACK, record(own | common_spec(text("The name of a parameter.")), "source"))


def _status() -> Document:
    def texts(*names: str) -> Document:
        return {name: text() for name in names}

    integer = {"type": "integer"}
    step = record(texts("address", "action") | {"attributes": array(text()), "pet": {"type": "boolean"}})
    condition = record(texts("type", "status", "reason", "message", "lastTransitionTime"), "type", "status")
    properties = {
        "observedGeneration": integer,
        "conditions": array(condition),
        "appliedRevision": text(),
        "drifted": array(text(), description="The objects that the last run found changed."),
        "pendingPlan": record(texts("id", "revision", "reason", "summary") | {"steps": array(step)}),
        "outputs": {"type": "object", **ANYTHING},
        "lastRun": record(texts("id", "result", "message")),
        "schedule": record(texts("settledRun", "trigger", "nextRun") | {"failures": integer}),
    }
    # With this default, no reader takes an object that the operator has not seen for a healthy one.
    return record(properties, default={"observedGeneration": -1})
