"""The resource `arm_stack`: its schema, and one of its objects as plain Python."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any

from berm.diagnostics import error
from berm.providers.builtin.stacks import stack_schema
from berm.values.core import Object, Value
from berm.values.json_codec import inferred, parse_json, to_json

DOCUMENT, BLOCK = stack_schema(
    "arm_stack",
    {
        "name": ("string", "required", "The deployment stack's name."),
        "template": ("string", "required shown_by_parts", "The ARM template, as JSON."),
        "parameters": ("dynamic", "optional", "An object of parameter values."),
        "secret_parameters": ("dynamic", "optional sensitive", "Parameter values that are secret."),
        "vault_references": ("dynamic", "optional", "For each parameter that Key Vault holds, its reference."),
        "secret_output_names": (["list", "string"], "optional shown_by_parts", "The outputs that are secret."),
        "subscription_id": ("string", "optional computed", "By default, the environment's when the stack was made."),
        "resource_group": ("string", "optional computed", "Where a resource group's template is deployed."),
        "management_group": ("string", "optional computed", "Where a management group's template is deployed."),
        "location": ("string", "optional computed", "Where a stack outside a resource group keeps its records."),
        "unreadable": (["list", "string"], "optional computed shown_by_parts", "For Berm's own use. Leave it unset."),
        "id": ("string", "computed", "The stack's resource id."),
        "status": ("string", "computed", "Its provisioning state, in lower case."),
        "correlation_id": ("string", "computed shown_by_parts", "Identifies its latest operation."),
        "taken_over": (["list", "string"], "computed shown_by_parts", "Resources older than their place in it."),
        "noise": (["list", "string"], "computed shown_by_parts", "Digests of differences that deploying leaves."),
        "outputs": ("dynamic", "computed", "Output values."),
        "secret_outputs": ("dynamic", "computed sensitive", "Output values that are secret."),
    },
)


def as_value(plain: Any) -> Value:
    return inferred(parse_json(json.dumps(plain)))


def updated(value: Value, **plain: Any) -> Value:
    """Whatever is empty is stored as null, which plans do not show."""
    return Object(value | {name: as_value(item) if item else BLOCK.empty[name] for name, item in plain.items()})


class Stack:
    """Null and unknown values are empty."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def text(self, name: str) -> str:
        return self.value[name] if type(self.value[name]) is str else ""

    def named(self, name: str) -> dict[str, Any]:
        return json.loads(to_json(self.value[name])) if isinstance(self.value[name], dict) else {}

    @cached_property
    def template(self) -> dict[str, Any]:
        try:
            template = json.loads(self.text("template"))
        except (ValueError, RecursionError):
            template = None
        if not isinstance(template, dict):
            raise error("Invalid template", "The template must be a JSON object.")
        return template

    @property
    def target_scope(self) -> str:
        schema = str(self.template.get("$schema")).lower()
        kinds = ("subscription", "management group", "tenant")
        return next((each for each in kinds if f"/{each.replace(' ', '')}deployment" in schema), "resource group")

    @property
    def level(self) -> str:
        """Where the stack is, in the words of `target_scope`."""
        groups = ("resource group", "management group")
        return next((each for each in groups if self.text(each.replace(" ", "_"))), "subscription")

    @property
    def scope(self) -> str:
        if group := self.text("management_group"):
            return f"/providers/Microsoft.Management/managementGroups/{group}"
        group = self.text("resource_group")
        return f"/subscriptions/{self.text('subscription_id')}" + (f"/resourceGroups/{group}" if group else "")

    @property
    def id(self) -> str:
        return f"{self.scope}/providers/Microsoft.Resources/deploymentStacks/{self.text('name')}"

    @property
    def content(self) -> dict[str, Any]:
        """The template and its parameters, as Azure takes them."""
        values = self.named("parameters") | self.named("secret_parameters")
        references = {name: {"reference": each} for name, each in self.named("vault_references").items()}
        return {
            "template": self.template,
            "parameters": {name: {"value": v} for name, v in values.items()} | references,
        }

    def listed(self, name: str) -> list[str]:
        return list(self.value[name]) if isinstance(self.value[name], list) else []
