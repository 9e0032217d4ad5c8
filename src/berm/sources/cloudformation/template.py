"""A template file, with the local templates that it nests or includes, and the way from a resource to its line."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from berm.aws.documents import Document, resources, section
from berm.diagnostics import Diagnostic, error
from berm.model.declarations import Origin
from berm.sources.table import Site
from berm.values.core import Path

NESTING = {"AWS::CloudFormation::Stack": "TemplateURL", "AWS::Serverless::Application": "Location"}
MAX_TEMPLATE_BYTES = 1_000_000
MAX_RESOURCES = 2500
"""CloudFormation changes no more than this in one operation, so it bounds the nested stacks too."""
MAX_NESTING = 50


def as_json(data: Any, document: Document) -> str:
    """Indented, if the service's limit leaves room for that."""
    if len(compact := json.dumps(data, separators=(",", ":"))) > MAX_TEMPLATE_BYTES:
        detail = f"CloudFormation takes at most {MAX_TEMPLATE_BYTES:,} bytes. Split it into nested stacks."
        raise error("Template too large", f"{document.source.name}: {detail}")
    return indented if len(indented := json.dumps(data, indent=1)) <= MAX_TEMPLATE_BYTES else compact


def is_local(location: Any) -> bool:
    return isinstance(location, str) and not re.match(r"[a-z0-9]+://|\{\{resolve:|[^\0]*\0", location)


class Template:
    def __init__(self, site: Site, name: str, parent: Template | None = None) -> None:
        """Raises `BermError` for one that has not even the outline of a template."""
        self.name = name
        self.document = Document(site.read(name))
        self.generated_by: dict[str, str] = {}
        """For each resource that a transform has made, the one that it came from."""
        self.is_rewritten = self.document.has_aliases
        self._site = site
        self._within: tuple[str, ...] = (*(parent._within if parent else ()), name)
        self._numbers: Iterator[int] = parent._numbers if parent else count()
        if next(self._numbers) > MAX_RESOURCES or len(self._within) > MAX_NESTING:
            detail = f"{self._within[0]} has over {MAX_RESOURCES:,} of them, or over {MAX_NESTING} levels."
            raise error("Too many nested stacks", detail)
        self.data = self._with_includes(self.document.data, ())
        as_json(self.data, self.document)  # Checking one that is too large would take minutes.
        self._check_outline()
        self.children: dict[str, Template] = {}
        for logical_id, resource in resources(self.data).items():
            key = NESTING.get(resource["Type"], "")
            if is_local(location := section(resource, "Properties").get(key)):
                nested = self._nested(str(location), ("Resources", logical_id, "Properties", key))
                self.children[logical_id] = Template(site, nested, self)

    def beside(self, location: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.name), location))

    def walk(self) -> Iterator[Template]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def problem(self, summary: str, detail: str, *path: str | int) -> Diagnostic:
        return Diagnostic(summary, detail, self.document.span(*path))

    def _nested(self, location: str, path: Path) -> str:
        name = self.beside(location)
        if name in self._within:
            raise error("Templates nest each other", " -> ".join((*self._within, name)), self.document.span(*path))
        if (
            name not in self._site.was_read
            and not self._site.files.is_saved
            and not os.path.isfile(self._site.host.root / name)
        ):
            raise error(
                "File not found",
                f"There is no file {name}. If a build makes it, run that first.",
                self.document.span(*path),
            )
        return name

    def _with_includes(self, node: Any, path: Path) -> Any:
        """`AWS::Include` and `Rain::Embed` of a local file are done here."""
        if isinstance(node, list):
            return [self._with_includes(item, (*path, index)) for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        node = {key: self._with_includes(item, (*path, key)) for key, item in node.items()}
        if directive := next((key for key in node if key.startswith("Rain::")), None):
            return self._embedded(directive, node[directive], path)
        location = section(node, "Fn::Transform", "Parameters").get("Location")
        if section(node, "Fn::Transform").get("Name") != "AWS::Include" or not is_local(location):
            return node
        self.is_rewritten = True
        del node["Fn::Transform"]
        included = Document(self._site.read(self._nested(str(location), path))).data
        return node | section(included) if node else included

    def _embedded(self, directive: str, location: Any, path: Path) -> str:
        if directive != "Rain::Embed" or not is_local(location):
            raise error(f"{directive} is not supported", "Expand it with rain pkg first.", self.document.span(*path))
        self.is_rewritten = True
        return self._site.read(self._nested(location, path)).text.replace("\r\n", "\n")

    def _check_outline(self) -> None:
        if not section(self.data, "Resources"):
            detail = f"{self.name} needs a Resources section with at least one resource."
            raise error("Invalid template", detail, self.document.span("Resources"))
        if len(self.data["Resources"]) > MAX_RESOURCES:
            raise error("Template too large", f"{self.name} has over {MAX_RESOURCES:,} resources.")
        for name in ("Parameters", "Outputs"):
            if not isinstance(self.data.get(name) or {}, dict):
                raise error("Invalid template", f"{name} must be a mapping.", self.document.span(name))

    def origin(self, part: str, path: Path) -> Origin | None:
        name, _, inner = part.partition("/")
        if inner and name in self.children:
            return self.children[name].origin(inner, path)
        if name.startswith("("):
            return Origin(self.document.span(name.strip("()"))) if name.strip("()") in self.data else None
        if name in section(self.data, "Resources"):
            return Origin(self.document.span("Resources", name, *(("Properties", *path) if path else ())))
        if maker := self.generated_by.get(name):
            return Origin(self.document.span("Resources", maker), (f"generated by {maker}",))
        return None
