"""Reads YAML and JSON as Kubernetes does, within limits, into objects that know where they were written."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
import yaml
from msgspec import Struct

from berm.diagnostics import BermError, SourceFile, Span, error

Json: TypeAlias = dict[str, Any]

MAX_DEPTH = 128
MAX_NODES = 3_000_000
MAX_ALIASED_NODES = 200_000
_WORDS = {
    spelling: value
    for words, value in (
        ("y Y yes Yes YES on On ON true True TRUE", True),
        ("n N no No NO off Off OFF false False FALSE", False),
        (" ~ null Null NULL", None),
    )
    for spelling in words.split(" ")
}
_INTEGER = re.compile(r"[-+]?(0x0*[0-9a-f]{1,16}|0o?0*[0-7]{1,22}|0b0*[01]{1,64}|0|[1-9][0-9]{0,18})", re.I)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = {".nan", ".NaN", ".NAN", *(sign + word for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF"))}
_TEXT_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector", "volumeAttributes")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp")
_PLAIN_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "merge"))
_HIDDEN_LINE = "(not shown: this line may hold a secret)"
_MERGE = object()


class Document(Struct):
    manifest: Json
    span: Span
    keep: bool = False
    """Never to be deleted."""
    origin: str = ""
    """In a chart: its file, as Helm names it."""

    @property
    def is_definition(self) -> bool:
        """It is from a chart's `crds/`, and so no part of the release."""
        return bool(re.match(r"[^/]+/(charts/[^/]+/)*crds/", self.origin))


def line_of(source: SourceFile, line: int = 1, *, hidden: bool = False) -> Span:
    """Errors quote a span's line, so one that may hold a secret stands in a file of its own."""
    if hidden:
        source = _hidden(source.name, 1 << line.bit_length())
    line = min(line, source.position(len(source.text))[0])
    start = source.line_start(line)
    return Span(source, start, start + len(source.line(line)))


@lru_cache(maxsize=16)
def _hidden(name: str, lines: int) -> SourceFile:
    """Shared, since one for each of a file's Secrets would take memory that grows with the square of their number."""
    return SourceFile(name, f"{_HIDDEN_LINE}\n" * lines)


def named_span(name: str) -> Span:
    """For a file whose text is not at hand."""
    return line_of(SourceFile(name, ""))


def parse(source: SourceFile, *, strict: bool = True) -> list[tuple[Any, int]]:
    """Each document that is not empty, with its first line. Unless `strict`, the last of two equal keys wins."""
    text = source.text
    if source.name.endswith(".json") and text.count(",") < MAX_NODES:
        with suppress(ValueError, RecursionError):  # It may still be YAML, whose errors are the clearer.
            return list(_json_documents(text, strict))
    reader = _Reader(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text), strict)
    try:
        return list(reader.documents())
    except yaml.MarkedYAMLError as cause:
        problem = ", ".join(filter(None, (cause.context, cause.problem)))
        raise reader.failure(problem, cause.problem_mark) from None
    except yaml.YAMLError:
        raise reader.failure("it holds a character that YAML does not allow", None) from None


def _json_documents(text: str, strict: bool) -> Iterator[tuple[Any, int]]:
    """YAML has no surrogate pairs, long keys or values that simply follow one another."""
    import json

    def mapping(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs) and strict:
            raise ValueError
        return found

    def check_depth(value: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ValueError
        for item in value.values() if type(value) is dict else value if type(value) is list else ():
            check_depth(item, depth + 1)

    decoder = json.JSONDecoder(
        object_pairs_hook=mapping, parse_float=_plain_scalar, parse_int=_plain_scalar, parse_constant=int
    )
    start, end, line = 0, 0, 1
    while following := re.compile(r"\S").search(text, end):
        line, start = line + text.count("\n", start, following.start()), following.start()
        value, end = decoder.raw_decode(text, start)
        check_depth(value, 0)
        msgspec.json.encode(value)  # Refuses half a surrogate pair.
        if value is not None:
            yield value, line


class _Reader:
    def __init__(self, source: SourceFile, parser: Any, strict: bool) -> None:
        self._source = source
        self._next = parser.get_event
        self._strict = strict
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each one's value, number of nodes and depth."""
        self._nodes = self._aliased = self._deepest = 0

    def failure(self, problem: str, mark: Any) -> BermError:
        span = line_of(self._source, mark.line + 1 if mark else 1, hidden="secret" in self._source.text.lower())
        return error("Invalid YAML", f"{self._source.name} cannot be read: {problem}.", span)

    def documents(self) -> Iterator[tuple[Any, int]]:
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                first = self._next()
                if (value := self._node(first, 0)) is not None:
                    yield value, first.start_mark.line + 1

    def _node(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if depth > MAX_DEPTH:
            raise self.failure(f"it is nested more than {MAX_DEPTH} levels deep", event.start_mark)
        if self._nodes > MAX_NODES:
            name = self._source.name
            raise error("File too large", f"{name} holds more than {MAX_NODES:,} values. Split it.", named_span(name))
        before, outer = self._nodes, self._deepest
        self._nodes, self._deepest = before + 1, depth
        if kind is yaml.ScalarEvent:
            value = self._scalar(event)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._node(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._nodes - before, self._deepest - depth)
        if outer > self._deepest:
            self._deepest = outer
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self.failure("an alias has no finished anchor of its name before it", event.start_mark)
        value, nodes, height = self._anchors[event.anchor]
        nodes += len(value) // 100 if type(value) is str else 0
        self._nodes, self._aliased = self._nodes + nodes, self._aliased + nodes
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > MAX_ALIASED_NODES or self._deepest > MAX_DEPTH:
            limits = f"{MAX_ALIASED_NODES:,} values or {MAX_DEPTH} levels"
            raise self.failure(f"its aliases expand to more than {limits}", event.start_mark)
        return value

    def _mapping(self, depth: int) -> Json:
        """For Kubernetes a merge overrides the keys before it, though in YAML's own rules it does not."""
        found: Json = {}
        own: set[str] = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            is_merge = type(event) is yaml.ScalarEvent and event.value == "<<" and not event.style
            key = _MERGE if is_merge else self._node(event, depth)
            value = self._node(self._next(), depth)
            if key is _MERGE:
                for part in reversed(value) if type(value) is list else [value]:
                    if type(part) is not dict:
                        raise self.failure("only mappings can be merged", event.start_mark)
                    found |= part
                continue
            if type(key) is not str:
                if key is None or isinstance(key, dict | list):
                    raise self.failure("a key is not a string", event.start_mark)
                key = str(key).lower()
            if self._strict and key in own:
                raise self.failure(f'the key "{key}" is there twice', event.start_mark)
            own.add(key)
            found[key] = value
        return found

    def _scalar(self, event: Any) -> Any:
        text, tag = event.value, event.tag
        if len(text) > 100:
            self._nodes += len(text) // 100
        if tag in _TEXT_TAGS or (event.style and not tag):
            return text
        if tag == "tag:yaml.org,2002:binary":
            with suppress(ValueError):
                return base64.b64decode(text).decode()
        elif tag and tag not in _PLAIN_TAGS:
            raise self.failure(f"Kubernetes does not know the tag {tag}", event.start_mark)
        elif text in _NOT_FINITE:
            raise self.failure(f"Kubernetes has no number {text}. If it is text, put it in quotes", event.start_mark)
        elif type(value := _plain_scalar(text)) is not str or not tag:
            return value
        raise self.failure("a value does not fit its tag", event.start_mark)


def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and not text.startswith("._"):
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            return int(digits, 8 if digits.lstrip("+-").startswith("0") and digits.lstrip("+-").isdigit() else 0)
        if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def represent_text(self, text: str) -> Any:
        """PyYAML would leave out the quotes that Kubernetes needs around such as `y` and `1e3`."""
        style = "|" if "\n" in text else None if _plain_scalar(text) == text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def objects_in(value: Any, span: Span) -> Iterator[Document]:
    """A `List` stands for its items. A null field is one that is not set, but in a map of texts it is an empty text."""
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        items = value["items"] or []
        for item in items if isinstance(items, list) else [None]:
            yield from objects_in(item, span)
        return
    if not isinstance(value, dict):
        raise error("Invalid manifest", "This document is not a mapping, so it is no Kubernetes object.", span)
    # A custom object may pass a null on, as Helm values do.
    is_custom = re.match(r"[^/]*\.[^/]*(?<!\.k8s\.io)/", str(value.get("apiVersion")))
    text_maps = () if is_custom else ("data", "stringData", "binaryData", "parameters")
    manifest = {
        key: _copied(item, bool(is_custom) and key != "metadata", key in text_maps)
        for key, item in value.items()
        if item is not None
    }
    metadata = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
    needed = {
        "apiVersion": manifest.get("apiVersion"),
        "kind": manifest.get("kind"),
        "metadata.name": metadata.get("name"),
    }
    for name, given in needed.items():
        if not given or type(given) is not str:
            why = " An object with only a generateName cannot be tracked." if "generateName" in metadata else ""
            raise error("Invalid manifest", f"This object needs {name}, as a string.{why}", span)
    for name, wanted in (("namespace", str), ("labels", dict), ("annotations", dict)):
        if not isinstance(metadata.get(name, wanted()), wanted):
            raise error(
                "Invalid manifest", f"metadata.{name} must be a {'string' if wanted is str else 'mapping'}.", span
            )
    yield Document(manifest, span)


def _copied(value: Any, keep_nulls: bool, holds_texts: bool = False) -> Any:
    """No part of the copy is shared, as those of aliases were."""
    if type(value) is dict:
        return {
            key: "" if holds_texts and item is None else _copied(item, keep_nulls, not keep_nulls and key in _TEXT_MAPS)
            for key, item in value.items()
            if keep_nulls or holds_texts or item is not None
        }
    return [_copied(item, keep_nulls) for item in value] if type(value) is list else value


def span_for(value: Any, source: SourceFile, line: int) -> Span:
    """A line that holds more than one field is not quoted, unless there is no secret about."""
    line = min(line, source.position(len(source.text))[0])  # YAML has more kinds of line break than a source.
    text = source.line(line)
    is_plain = re.match(r"(apiVersion|kind): [\w./]+\s*$|metadata:\s*$|\{\s*$", text)
    return line_of(source, line, hidden=not is_plain and "secret" in str(value).lower())
