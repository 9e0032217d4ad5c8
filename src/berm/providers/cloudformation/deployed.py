"""A stack as the service has it now, with its resources and nested stacks. Each is fetched when first needed."""

from __future__ import annotations

import json
import re
from functools import cached_property
from typing import Any

from berm.aws.documents import section
from berm.providers.builtin.stacks import texts_in
from berm.providers.cloudformation.resource_types import NESTED_STACK
from berm.providers.cloudformation.schema import Stack, parse
from berm.providers.cloudformation.service import Service

UNDER_REVIEW = "REVIEW_IN_PROGRESS"
"""A name that a change set has reserved, with nothing deployed."""
MASK = "****"


class Deployed:
    def __init__(self, service: Service, description: dict[str, Any]) -> None:
        self.service = service
        self.description = description
        self.id: str = description["StackId"]
        self.name: str = description["StackName"]
        self.status: str = description["StackStatus"]
        self.parameters = _pairs(description, "Parameters", "ParameterKey", "ParameterValue")
        self.outputs = _pairs(description, "Outputs", "OutputKey", "OutputValue")
        self.tags = _pairs(description, "Tags", "Key", "Value")

    @cached_property
    def text(self) -> str:
        return self._template("Original")

    def recognize(self, known: Stack) -> bool:
        """Whether this has the template of `known`, whose text then stands for the service's copy.

        That copy has a question mark for each character outside ASCII, and is not fit to compare or to deploy again.
        In any other template, the texts that the two have in common get their characters back.
        """
        if not (text := known.text("template")):
            return False
        if self.text == _mangled(text) or self.has_template(known.template):
            self.text = text
        elif "?" in self.text:
            originals = {_mangled(each): each for each in texts_in(known.template) if not each.isascii()}
            if (restored := _restored(found := parse(self.text), originals)) != found:
                self.text = json.dumps(restored, separators=(",", ":"))
        return self.text == text

    def has_template(self, template: Any) -> bool:
        return _plain(parse(self.text)) == _plain(template)

    @cached_property
    def template(self) -> Any:
        """With its macros expanded."""
        original = parse(self.text)
        return parse(self._template("Processed")) if "Transform" in section(original) else original

    def _template(self, stage: str) -> str:
        body = self.service.call("get_template", StackName=self.id, TemplateStage=stage).get("TemplateBody", "{}")
        return body if isinstance(body, str) else json.dumps(body)  # botocore parses one that is JSON.

    @cached_property
    def resources(self) -> dict[str, dict[str, Any]]:
        """Those that exist, by logical id."""
        listed = self.service.pages("list_stack_resources", "StackResourceSummaries", StackName=self.id)
        gone = ("DELETE_COMPLETE", "DELETE_SKIPPED")
        return {
            each["LogicalResourceId"]: each
            for each in listed
            if each.get("LogicalResourceId") and each["ResourceStatus"] not in gone
            if each.get("PhysicalResourceId") or each["ResourceStatus"] != "CREATE_FAILED"
        }

    @cached_property
    def children(self) -> dict[str, Deployed]:
        nested = {name: each for name, each in self.resources.items() if each["ResourceType"] == NESTED_STACK}
        ids = {name: each["PhysicalResourceId"] for name, each in nested.items() if each.get("PhysicalResourceId")}
        return {name: child for name, each in ids.items() if (child := find(self.service, each))}


def find(service: Service, name_or_id: str) -> Deployed | None:
    description = service.describe(name_or_id)
    return Deployed(service, description) if description and description["StackStatus"] != UNDER_REVIEW else None


def _mangled(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", "?", text)


def _restored(node: Any, originals: dict[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: _restored(item, originals) for key, item in node.items()}
    if isinstance(node, list):
        return [_restored(item, originals) for item in node]
    return originals.get(node, node) if isinstance(node, str) else node


def _plain(template: Any) -> str:
    return _mangled(json.dumps(template, ensure_ascii=False, sort_keys=True))


def _pairs(description: dict[str, Any], field: str, key: str, value: str) -> dict[str, str]:
    return {each[key]: each.get(value, "") for each in description.get(field) or ()}
