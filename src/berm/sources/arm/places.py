"""Finds the line that declares a resource, a parameter or an output.

Azure names a resource by its id alone, so declarations are matched by their type and by what is fixed in their name.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec import Struct

from berm.aws.documents import Document, span_at
from berm.diagnostics import BermError, SourceFile, Span
from berm.model.declarations import Origin
from berm.sources.arm.documents import declared_resources, field, inline_template, strict_text
from berm.sources.table import Site
from berm.values.core import Path

_TOKEN = (
    r"(?s)'''.*?'''|//[^\n]*|/\*.*?\*/"
    r"|\b(?P<kind>resource|module)\s+\w+\s+'(?P<what>[^'\n]*)'(?P<existing>\s+existing)?"
    r"|\bname\s*:[ \t]*(?P<name>'[^'\n]*'(?=\s*[,}/\n])|\w+(?=\s*[,}/\n])|)"
    r"|'(?:[^'\\\n]|\\.)*'|[{}]"
)


class Declared(Struct):
    type: str
    span: Span
    name: str = "${}"
    """With `${PARAMETER}` or `${}` for what is not fixed."""


class Places:
    def __init__(self, site: Site, name: str, template: Any) -> None:
        self.values: Mapping[str, str] = {}
        """The parameters' texts, once they are known."""
        self._source = site.read(name)
        self._template = template
        self._in_bicep = list(_bicep_resources(site, name, set())) if name.endswith(".bicep") else None

    def of(self, section: str, name: str = "") -> Span:
        """In "parameters" or "outputs"; without a name, a line that holds no value."""
        if self._in_bicep is None:
            return self._json_span((section, name) if name else (section,))
        keyword = {"parameters": "param", "outputs": "output"}.get(section, "(?:resource|module)")
        found = re.search(rf"(?m)^[ \t]*{keyword}\s+{re.escape(name)}\b", self._source.text)
        return span_at(self._source, self._source.position(found.start())[0] - 1 if found else 0, 0)

    def origin(self, part: str, path: Path) -> Origin | None:
        """`part` is the end of a resource id, or a bare name."""
        steps = part.rpartition("/providers/")[2].lower().split("/")
        kind = "/".join([steps[0], *steps[1::2]]) if "." in steps[0] and len(steps) > 2 else ""
        kind = "microsoft.resources/resourcegroups" if steps[-2:-1] == ["resourcegroups"] else kind
        typed = [each for each in self._resources if each.type.lower() == kind or not kind]
        scored = [(score, each) for each in typed if (score := self._fit(each, steps[-1])) >= (0 if kind else 1)]
        best = max((score for score, _ in scored), default=0)
        found = [each for score, each in scored if score == best]
        if len(found) > 1:
            return Origin(None, (f"declared at one of {', '.join(str(each.span) for each in found)}",))
        return Origin(found[0].span) if found else None

    def _fit(self, declared: Declared, name: str) -> int:
        """How many characters of the name the declaration fixes, or -1 if it cannot have that name."""
        values = self.values if declared.span.source is self._source else {}
        filled = re.sub(r"\$\{(\w+)\}", lambda found: values.get(found[1], "${}"), declared.name)
        fixed = re.split(r"\$\{[^}]*\}", filled.rpartition("/")[2].lower())
        return sum(map(len, fixed)) if re.fullmatch(".*".join(map(re.escape, fixed)), name) else -1

    @cached_property
    def _resources(self) -> list[Declared]:
        return list(self._json_resources(self._template, (), "")) if self._in_bicep is None else self._in_bicep

    @cached_property
    def _document(self) -> Document | None:
        with suppress(BermError):
            return Document(SourceFile("", strict_text(self._source)))
        return None

    def _json_span(self, path: Path) -> Span:
        found = self._document.span(*path) if self._document else span_at(self._source, 0, 0)
        return Span(self._source, found.start, found.end)

    def _json_resources(self, holder: Any, path: Path, parent: str) -> Iterator[Declared]:
        for key, resource in declared_resources(holder):
            at, kind = (*path, "resources", key), _full_type(str(field(resource, "type")), parent)
            name = re.sub(r"^\[parameters\('(\w+)'\)\]$", r"${\1}", str(field(resource, "name")))
            if pattern := re.match(r"\[format\('([^']*)'", name):
                name = re.sub(r"\{\d+\}", "${}", pattern[1])
            if not field(resource, "existing"):
                yield Declared(kind, self._json_span((*at, "type")), "${}" if name.startswith("[") else name)
            yield from self._json_resources(resource, at, kind)
            yield from self._json_resources(inline_template(resource), (*at, "properties", "template"), "")


def _full_type(written: str, parent: str) -> str:
    return written if "." in written.partition("/")[0] else f"{parent}/{written}"


def _bicep_resources(site: Site, name: str, seen: set[str]) -> Iterator[Declared]:
    """Those of local modules too. The file has compiled, so a scan is enough."""
    seen.add(name)
    source, depth = site.read(name), 0
    around: list[tuple[int, Declared]] = []
    for token in re.finditer(_TOKEN, source.text):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        while around and (around[-1][0] > depth or (around[-1][0] == depth and (token["kind"] or token[0] == "}"))):
            around.pop()
        if token["kind"] == "resource":
            kind = _full_type(token["what"].partition("@")[0], around[-1][1].type if around else "")
            around.append((depth, Declared(kind, Span(source, *token.span()))))
            if not token["existing"]:
                yield around[-1][1]
        elif token["kind"] and token["what"].endswith(".bicep") and ":" not in token["what"]:
            inner = posixpath.normpath(posixpath.join(posixpath.dirname(name), token["what"]))
            if inner not in seen:
                with suppress(BermError):
                    yield from _bicep_resources(site, inner, seen)
        elif (written := token["name"]) and around and around[-1][0] == depth - 1:
            around[-1][1].name = written.strip("'") if written.startswith("'") else f"${{{written}}}"
