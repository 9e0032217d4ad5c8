"""OpenShift templates, processed as `oc process` does. Each parameter is a variable."""

from __future__ import annotations

import re
import string
from typing import Any

import msgspec

from berm.diagnostics import Span, error
from berm.model.declarations import Module
from berm.sources.building import Builder
from berm.sources.kubernetes.documents import Document, Json, objects_in
from berm.sources.kubernetes.module import Source, Target, declare
from berm.sources.table import Site
from berm.values.core import NULL
from berm.values.types import STRING

_CLASSES = {
    "w": string.ascii_letters + string.digits + "_",
    "d": string.digits,
    "a": string.ascii_letters + string.digits,
    "A": string.punctuation,
}
_MAX_GENERATED = 255


def is_template(value: Any) -> bool:
    is_kind = isinstance(value, dict) and value.get("kind") == "Template"
    return is_kind and value.get("apiVersion") in ("v1", "template.openshift.io/v1")


def load_templates(builder: Builder, site: Site, documents: list[Document]) -> Module:
    """Templates in one directory share the parameters that they name alike. Other objects are applied as they are."""
    parameters: dict[str, tuple[Json, Span]] = {}
    for each in documents:
        for parameter in _list(each, "parameters") if is_template(each.manifest) else ():
            name = parameter.get("name")
            if not isinstance(name, str) or not re.fullmatch(r"\w+", name, re.ASCII):
                raise error("Invalid template", "A parameter needs a name of letters, digits and _.", each.span)
            parameters.setdefault(name, (parameter, each.span))
    for name, (parameter, span) in parameters.items():
        value = parameter.get("value")
        default = str(value) if value not in (None, "") else NULL if parameter.get("generate") else ""
        needed = parameter.get("required") is True and default == ""
        builder.variable(
            name, STRING, None if needed else default, span, description=str(parameter.get("description", ""))
        )

    def render(variables: Json, target: Target) -> list[Document]:
        values = {name: variables[name] or _generated(*parameters[name]) for name in parameters}
        return [found for each in documents for found in _processed(each, values)]

    is_random = any(parameter.get("generate") for parameter, _ in parameters.values())
    return declare(builder, site, Source(render=render, is_random=is_random, is_lenient=True))


def _list(template: Document, name: str) -> list[Json]:
    items = template.manifest.get(name) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise error("Invalid template", f'"{name}" must be a list of mappings.', template.span)
    return items


def _generated(parameter: Json, span: Span) -> str:
    """Never the same twice running, or a short one could pass for a value that was given."""
    if not parameter.get("generate"):
        return ""
    import secrets

    def expand(found: re.Match[str]) -> str:
        alphabet = ""
        for named, first, last in re.findall(r"\\([wdaA])|(.)(?:-(.))?", found[1]):
            alphabet += _CLASSES[named] if named else "".join(map(chr, range(ord(first), ord(last or first) + 1)))
        if not alphabet or not 0 < int(found[2]) <= _MAX_GENERATED:
            raise error("Invalid template", f"The expression of {parameter['name']} is not valid.", span)
        return "".join(secrets.choice(alphabet) for _ in range(int(found[2])))

    if parameter["generate"] != "expression":
        raise error("Invalid template", f'The generator of {parameter["name"]} is not "expression".', span)
    attempts = (re.sub(r"\[([^\]]+)\]\{(\d{1,9})\}", expand, str(parameter.get("from", ""))) for _ in range(50))
    last = parameter.get("last generated")
    value = parameter["last generated"] = next((each for each in attempts if each != last), last or "")
    return value


def _processed(document: Document, values: dict[str, str]) -> list[Document]:
    if not is_template(document.manifest):
        return list(objects_in(document.manifest, document.span))
    labels = _substituted(document.manifest.get("labels") or {}, values)
    if not isinstance(labels, dict):
        raise error("Invalid template", '"labels" must be a mapping.', document.span)
    found = []
    for written in _list(document, "objects"):
        # As in OpenShift, only a namespace that comes from a parameter is kept.
        is_chosen = (
            "${" in str(written["metadata"].get("namespace")) if isinstance(written.get("metadata"), dict) else False
        )
        for each in objects_in(_substituted(written, values), document.span):
            metadata = each.manifest["metadata"]
            if not is_chosen:
                metadata.pop("namespace", None)
            if labels:
                metadata["labels"] = metadata.get("labels", {}) | labels
            found.append(each)
    return found


def _substituted(value: Any, values: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {str(_substituted(key, values)): _substituted(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item, values) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    if (whole := re.fullmatch(r"\$\{\{(\w+)\}\}", value)) and whole[1] in values:
        try:
            return msgspec.json.decode(values[whole[1]])
        except (msgspec.DecodeError, RecursionError):
            return values[whole[1]]
    return re.sub(r"\$\{(\w+)\}", lambda found: values.get(found[1], found[0]), value)
