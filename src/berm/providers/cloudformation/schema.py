"""The resource `cloudformation_stack`: its schema, and one of its objects as plain Python."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from berm.aws.documents import Document
from berm.diagnostics import SourceFile
from berm.providers.builtin.stacks import stack_schema
from berm.values.core import List, Map, Object, Value
from berm.values.types import Null

TYPE = "cloudformation_stack"
_TEXTS, _NAMED = ["list", "string"], ["map", "string"]
_ATTRIBUTES: dict[str, tuple[Any, str, str]] = {
    "name": ("string", "required", "The stack's name."),
    "template": ("string", "required shown_by_parts", "The template, in JSON or YAML."),
    "parameters": (_NAMED, "optional", "Parameter values."),
    "secret_parameters": (_NAMED, "optional sensitive", "Parameter values that are secret."),
    "region": ("string", "optional computed", "By default, that of the environment when the stack was created."),
    "profile": ("string", "optional", "The AWS profile, unless the environment has one or has keys."),
    "account": ("string", "optional computed", "The account that the credentials must belong to."),
    "tags": (_NAMED, "optional computed", "The stack's tags. If unset, it keeps those that it has."),
    "termination_protection": ("bool", "optional computed", "If unset, the stack stays as it is."),
    "notification_arns": (_TEXTS, "optional", "Topics that get the stack's events."),
    "role_arn": ("string", "optional", "The role that CloudFormation uses."),
    "deploy_role_arn": ("string", "optional shown_by_parts", "The role that Berm assumes to call CloudFormation."),
    "lookup_role_arn": ("string", "optional shown_by_parts", "The one that it assumes to list and to detect drift."),
    "artifact_bucket": ("string", "optional shown_by_parts", "Where a large template is uploaded."),
    "artifact_role_arn": ("string", "optional shown_by_parts", "The role that Berm assumes to upload it."),
    "artifacts": (["list", _NAMED], "optional shown_by_parts", "Code and nested templates to upload."),
    "imports": (_NAMED, "optional", "By logical id, the identifiers of existing resources to import."),
    "import_existing": ("bool", "optional", "Import the resources whose custom names are taken."),
    "rollback_failed": ("bool", "optional computed shown_by_parts", "For Berm's own use. Leave it unset."),
    "id": ("string", "computed", "The stack's ARN."),
    "status": ("string", "computed", "The stack's status."),
    "capabilities": (_TEXTS, "computed", "What the deployment acknowledges."),
    "drifted": (_TEXTS, "computed", "The resources that drift detection found changed or deleted."),
    "outputs": (_NAMED, "computed", "Output values."),
    "secret_outputs": (_NAMED, "computed sensitive", "Output values that use a secret parameter."),
}
DOCUMENT, BLOCK = stack_schema(TYPE, _ATTRIBUTES)


def parse(text: str) -> Any:
    return Document(SourceFile("the stack's template", text)).data


def updated(value: Value, **plain: Any) -> Value:
    """An empty collection is stored as null, which plans do not show."""
    result = Object(value)
    for name, item in plain.items():
        of = BLOCK.type.attributes[name]
        if item is None or (isinstance(item, dict | list) and not item):
            result[name] = of.null
        elif isinstance(item, dict):
            result[name] = Map({key: of.element.null if v is None else v for key, v in item.items()}, of.element)
        else:
            result[name] = List(item, of.element) if isinstance(item, list) else item
    return result


class Stack:
    """Unknown values stay as they are. Null ones are empty."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def text(self, name: str) -> str:
        return "" if type(self.value[name]) is Null else self.value[name]

    def named(self, name: str) -> dict[str, Any]:
        found = self.value[name]
        return {key: item for key, item in found.items() if type(item) is not Null} if isinstance(found, dict) else {}

    def listed(self, name: str) -> list[Any]:
        return list(self.value[name]) if isinstance(self.value[name], list) else []

    @cached_property
    def template(self) -> Any:
        return parse(self.text("template"))

    @property
    def parameters(self) -> dict[str, Any]:
        return self.named("parameters") | self.named("secret_parameters")

    def nested_template(self, url: Any) -> Any:
        """The one that a `TemplateURL` points at, if it is among the artifacts."""
        bodies = (each["body"] for each in self.listed("artifacts") if "body" in each and each["key"] in str(url))
        return next(map(parse, bodies), None)
