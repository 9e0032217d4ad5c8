"""From a template on disk to the one that is deployed: checked, packaged and, if it is SAM, transformed."""

from __future__ import annotations

import copy
import unicodedata
from collections.abc import Mapping
from typing import Any

from berm.aws.archives import ARTIFACT_BUCKET
from berm.aws.documents import section
from berm.aws.parameters import as_text
from berm.diagnostics import BermError, Diagnostic
from berm.model.host import Host
from berm.sources.cloudformation import sam
from berm.sources.cloudformation.linting import lint
from berm.sources.cloudformation.packaging import Package
from berm.sources.cloudformation.stack_module import TEXTS, artifact_list
from berm.sources.cloudformation.template import MAX_TEMPLATE_BYTES, Template, as_json
from berm.values.core import Marked, Object, Value
from berm.values.marks import bare
from berm.values.types import STRING, Unknown, list_of

_NOT_YET = Object(template=STRING.unknown, artifacts=list_of(TEXTS).unknown)


class _NeedsUnknown(Exception):
    """The transform's result depends on a parameter that is not known yet."""


class Renderer:
    def __init__(self, template: Template, host: Host) -> None:
        self._template = template
        self._host = host
        self._region = "us-east-1"
        self._last: tuple[object, Value] | None = None

    def render(self, parameters: Value, region: Value, bucket: Value) -> Value:
        """An object of `template` and `artifacts`."""
        inputs = (parameters, bare(region), bare(bucket))
        if self._last is None or self._last[0] != inputs:
            self._last = inputs, self._rendered(*inputs)
        return self._last[1]

    def findings(self) -> list[Diagnostic]:
        """What `validate` reports beyond that which `render` raises."""
        return list(lint(self._template, self._region, self._host, fatal=False))

    def _rendered(self, parameters: Value, region: Value, bucket: Value) -> Value:
        from berm.aws.account import Account

        region = region if type(region) is str else Account(self._host.environment).known_region or self._region
        self._region = region
        if problems := list(lint(self._template, region, self._host, fatal=True)):
            raise BermError(*problems)
        package = Package(self._host.root, bucket if type(bucket) is str else ARTIFACT_BUCKET)
        try:
            text = self._text(self._template, package, parameters, region)
        except _NeedsUnknown:
            return _NOT_YET
        if type(bucket) is Unknown and package.artifacts:
            return _NOT_YET
        return Object(template=text, artifacts=artifact_list(package.artifacts.values()))

    def _text(self, template: Template, package: Package, parameters: Mapping[str, Value], region: str) -> str:
        """A template that needs no rewriting is sent as it is written, comments and all."""
        data, written = copy.deepcopy(template.data), template.document.source.text.replace("\r\n", "\n")
        is_packaged = package.add_code(template, data) or bool(template.children)
        for name, child in template.children.items():
            passed = _passed(section(data, "Resources", name, "Properties", "Parameters"), parameters)
            package.add_nested(data["Resources"][name], self._text(child, package, passed, region))
        translated = _translated(template, data, parameters, region) if sam.is_translatable(data) else data
        # Values are kept in NFC, which would change any other text.
        is_fit = unicodedata.is_normalized("NFC", written) and len(written.encode()) <= MAX_TEMPLATE_BYTES
        if is_fit and translated is data and not (is_packaged or template.is_rewritten):
            return written
        return as_json(package.with_substitutions(translated), template.document)


def _passed(written: Mapping[str, Any], parameters: Mapping[str, Value]) -> dict[str, Value]:
    """What a nested stack is given. None stands for a value that only the service can work out."""
    return {
        name: parameters.get(str(value.get("Ref"))) if isinstance(value, dict) else as_text(value)
        for name, value in written.items()
    }


def _translated(template: Template, data: Any, parameters: Mapping[str, Value], region: str) -> Any:
    """Secret and unknown parameters get stand-ins. If two of those give different results, the real values matter."""
    withheld = {name: value for name, value in parameters.items() if type(value) is not str}

    def attempt(stand_in: str) -> Any:
        return sam.translate(template, data, {**parameters, **dict.fromkeys(withheld, stand_in)}, region)

    try:
        result = attempt("a")
        if not withheld or result == attempt("b"):
            return result
    except BermError:
        if not withheld:
            raise
    if any(type(value) is not Marked and value is not None for value in withheld.values()):
        raise _NeedsUnknown
    return data  # The service transforms it, so that no secret is written into the template.
