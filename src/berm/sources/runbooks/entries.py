"""YAML read as text with positions, because a version such as 5.70 is no number and every mistake needs its line."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

import yaml

from berm.diagnostics import BermError, Diagnostic, Diagnostics, SourceFile, Span, did_you_mean, error
from berm.lang.functions.dates import duration_nanoseconds
from berm.sources.kubernetes.documents import line_of, parse
from berm.values.core import BadValue

MAX_CHARACTERS = 4 << 20
_TAG = "tag:yaml.org,2002:"
_TRUE = ("true", "yes", "y", "on")


def plain_data(text: str) -> Any:
    """As KUDO and Kubernetes read it. Raises `BermError`."""
    return _only(SourceFile("A value", text))[0]


def _only(source: SourceFile) -> tuple[Any, int]:
    """The one document that is not empty, and its first line."""
    found = parse(source, strict=False)
    if len(found) > 1:
        raise error("Invalid YAML", f"{source.name} must hold one document.", line_of(source, found[1][1]))
    return found[0] if found else (None, 0)


def read_entries(source: SourceFile, problems: Diagnostics, unknown: Diagnostics | None = None) -> Entry:
    """Fields that mean nothing go to `unknown` as warnings, or without that, to `problems` as errors."""
    if len(source.text) > MAX_CHARACTERS:
        raise error("File too large", f"{source.name} is over {MAX_CHARACTERS >> 20} MB, the limit for such a file.")
    _, line = _only(source)  # Bounds the nesting and the aliases, which composing does not.
    try:
        nodes = [each for each in yaml.compose_all(source.text, yaml.CSafeLoader) if each.start_mark.line + 1 == line]
    except yaml.MarkedYAMLError as cause:
        span = line_of(source, cause.problem_mark.line + 1 if cause.problem_mark else 1)
        raise error("Invalid YAML", f"{source.name} cannot be read: {cause.context or cause.problem}.", span) from None
    return Entry(nodes[-1] if nodes else None, source.name, line_of(source), problems, unknown)


class Entry:
    """One value, which may be absent. Asking for what it is not raises `BermError`."""

    def __init__(self, node: Any, label: str, span: Span, problems: Diagnostics, unknown: Diagnostics | None) -> None:
        self._node: Any = None if node is None or node.tag == f"{_TAG}null" else node
        self._label = label
        self.span = span
        self.problems = problems
        self._unknown = unknown

    def __bool__(self) -> bool:
        return self._node is not None

    def invalid(self, requirement: str) -> BermError:
        return error("Invalid value", f"{self._label} must {requirement}.", self.span)

    def text(self) -> str:
        if not self:
            return ""
        if not isinstance(self._node, yaml.ScalarNode):
            raise self.invalid("be text. Quote a value that starts with a bracket or a brace")
        return self._node.value

    def required(self) -> str:
        if not self.text():
            raise error("Missing value", f"{self._label} is required here.", self.span)
        return self.text()

    def value_text(self, in_package: bool) -> str:
        """As a parameter's value: a list or a mapping is YAML, and a bare truth value has one spelling.

        KUDO reads a bare number and prints it again, so in a package `012` is 10, `1e3` is 1000 and `5.70` is 5.7.
        """
        if isinstance(self._node, yaml.CollectionNode):
            return str(yaml.serialize(self._node))
        is_bare = self and not self._node.style and self.span.source.text[self._node.start_mark.index] != "!"
        if in_package and is_bare and re.fullmatch(r"[-+.\d][-+.\w]*|[yYnN]", text := self.text()):
            value = plain_data(f"[{text} ]")[0]
            return str(value).lower().removesuffix(".0") if type(value) in (bool, int, float) else text
        return str(self.flag()).lower() if self and self._node.tag == f"{_TAG}bool" else self.text()

    def data(self) -> Any:
        return plain_data(yaml.serialize(self._node)) if self else None

    def choice(self, options: Collection[str], default: str = "") -> str:
        chosen = self.text() or default
        if chosen not in options:
            raise self.invalid(f'be one of {", ".join(options)}, not "{chosen}"')
        return chosen

    def flag(self, default: bool = False) -> bool:
        if self and self.text().lower() not in (*_TRUE, "false", "no", "n", "off"):
            raise self.invalid("be true or false")
        return self.text().lower() in _TRUE if self else default

    def seconds(self) -> float:
        try:
            if (found := duration_nanoseconds(self.text()) / 1e9 if self else 0) >= 0:
                return found
        except BadValue:
            pass
        raise self.invalid("be a duration such as 90s or 1h30m")

    def items(self) -> list[Entry]:
        if self and not isinstance(self._node, yaml.SequenceNode):
            raise self.invalid("be a list")
        return [self._child(node, f"Each item of {self._label}", node) for node in (self._node.value if self else ())]

    def mapping(self) -> dict[str, Entry]:
        if self and not isinstance(self._node, yaml.MappingNode):
            raise self.invalid("be a mapping")
        merged: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key, node in self._node.value if self else ():
            entry = self._child(node, f'"{key.value}"', key)
            if key.value == "<<":
                for each in reversed(entry.items()) if isinstance(node, yaml.SequenceNode) else (entry,):
                    merged |= each.mapping()
                continue
            if key.value in own:
                self.remark("Duplicate key", f'"{key.value}" is also set at {own[key.value].span}.', entry.span)
            own[key.value] = entry
        return merged | own

    def fields(self, names: str) -> dict[str, Entry]:
        """An entry for each of the words in `names`."""
        known, found = names.split(), self.mapping()
        for name in [name for name in found if name not in known]:
            hint = did_you_mean(name, known) or f" The fields here are {', '.join(known)}."
            self.remark("Unknown field", f'"{name}" means nothing here.{hint}', found[name].span)
        return {name: found[name] if name in found else self._child(None, f'"{name}"', None) for name in known}

    def remark(self, summary: str, detail: str, span: Span) -> None:
        if self._unknown is None:
            self.problems.append(Diagnostic(summary, detail, span))
        else:
            self._unknown.warn(summary, detail, span)

    def named_items(self, noun: str) -> Iterator[tuple[str, Entry]]:
        """The items of a list, each of which has a name of its own."""
        seen: dict[str, Span] = {}
        for item in self.items():
            name = ""
            with self.problems.collecting():
                name = item.mapping().get("name", item._child(None, '"name"', None)).required()
            if name in seen:
                self.remark(f"Duplicate {noun}", f'"{name}" is also declared at {seen[name]}.', item.span)
            if name:
                seen[name] = item.span
                yield name, item

    def _child(self, node: Any, label: str, at: Any) -> Entry:
        span = self.span if at is None else line_of(self.span.source, at.start_mark.line + 1)
        return Entry(node, label, span, self.problems, self._unknown)
