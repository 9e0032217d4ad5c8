"""Reads JSON, and YAML with CloudFormation's short tags, as plain data that knows where each value is written."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import yaml

from berm.diagnostics import BermError, SourceFile, Span, did_you_mean, error
from berm.values.core import Path

MAX_CHARACTERS = 8_000_000
MAX_DEPTH = 100
MAX_VALUES = 500_000
"""With aliases expanded."""

_FUNCTIONS = (
    "And Base64 Cidr Contains EachMemberEquals EachMemberIn Equals FindInMap GetAZs GetAtt GetStackOutput If "
    "ImportValue Join Length Not Or RefAll Select Split Sub ToJsonString Transform ValueOf ValueOfAll"
)
_TAGS = {"!Ref": "Ref", "!Condition": "Condition"} | {f"!{name}": f"Fn::{name}" for name in _FUNCTIONS.split()}
_LONGEST_NUMBER = 1000
_STANDARD = "tag:yaml.org,2002:"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Document:
    def __init__(self, source: SourceFile, *, as_written: bool = False) -> None:
        """Raises `BermError`. With `as_written`, for values that end as text, `1.10` and `012` stay as they are."""
        if len(source.text) > MAX_CHARACTERS:
            raise error("File too large", f"{source.name} has over {MAX_CHARACTERS:,} characters.")
        self.source = source
        self.has_aliases = False
        if source.text.lstrip().startswith(("{", "[")) and (data := _json(source, as_written)) is not None:
            self.data: Any = data
        else:
            reader = _Reader(source, source.text, as_written)
            self.data, self._starts, self.has_aliases = reader.document(), reader.starts, reader.has_aliases

    @cached_property
    def _starts(self) -> dict[Path, tuple[int, int]]:
        """JSON is YAML but for its tabs. One that YAML cannot read after all has fewer known places."""
        reader = _Reader(self.source, self.source.text.replace("\t", " "))
        with suppress(BermError):
            reader.document()
        return reader.starts

    def span(self, *path: str | int) -> Span:
        """The rest of the line on which the value, or the nearest one around it, starts."""
        while path and path not in self._starts:
            path = path[:-1]
        return span_at(self.source, *self._starts.get(path, (0, 0)))


def span_at(source: SourceFile, line: int, column: int) -> Span:
    """From a line and column counted from 0, to the end of that line."""
    line = min(line + 1, source.position(len(source.text))[0])
    start, length = source.line_start(line), len(source.line(line))
    return Span(source, start + min(column, length), start + length)


def section(holder: Any, *names: str) -> dict[str, Any]:
    """The mapping under these keys; an empty one if anything on the way is missing or is not a mapping."""
    for name in names:
        holder = holder.get(name) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def resources(template: Any) -> dict[str, dict[str, Any]]:
    """Without the loops and includes that a macro will expand."""
    found = section(template, "Resources").items()
    return {name: each for name, each in found if isinstance(each, dict) and isinstance(each.get("Type"), str)}


def _json(source: SourceFile, as_written: bool) -> Any:
    """None if the text is not JSON, but may be YAML in flow style."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError
        return found

    try:
        fraction = str if as_written else _finite
        data = json.loads(source.text, object_pairs_hook=unique, parse_constant=str, parse_float=fraction)
    except json.JSONDecodeError as cause:
        if source.name.endswith(".json"):
            raise error("Invalid JSON", f"{cause.msg}.", span_at(source, cause.lineno - 1, cause.colno - 1)) from None
        return None
    except (ValueError, RecursionError):
        return None  # The other reader says where.
    return data if _depth_fits(data, MAX_DEPTH) else None


def _finite(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _depth_fits(value: Any, left: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return left > 0 and all(_depth_fits(item, left - 1) for item in items)


def _place(event: Any) -> tuple[int, int]:
    return event.start_mark.line, event.start_mark.column


class _Reader:
    """Works from the parser's events, so that it can refuse deep or exploding input before building it."""

    def __init__(self, source: SourceFile, text: str, as_written: bool = False) -> None:
        self.starts: dict[Path, tuple[int, int]] = {}
        self.has_aliases = False
        self._source = source
        self._text = text
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0
        self._kinds = ("null",) if as_written else ("null", "bool", "int", "float")
        self._scalars = yaml.SafeLoader("")

    def document(self) -> Any:
        try:
            self._events = yaml.parse(self._text, _LOADER)
            next(self._events)
            if isinstance(next(self._events), yaml.StreamEndEvent):
                return None
            data = self._value(next(self._events), ())
            next(self._events)
            if isinstance(event := next(self._events), yaml.DocumentStartEvent):
                raise self._refusal(event, "A template is one document, and a second one starts here.")
            return data
        except yaml.YAMLError as cause:
            mark, problem = getattr(cause, "problem_mark", None), getattr(cause, "problem", None)
            span = span_at(self._source, *((mark.line, mark.column) if mark else (0, 0)))
            detail = f"This is not YAML: {problem or 'it has a character that is not allowed'}."
            if self._source.text.startswith("\t", span.start):
                detail += " Indent with spaces, not tabs."
            raise error("Invalid template syntax", detail, span) from None

    def _refusal(self, event: Any, detail: str) -> BermError:
        return error("Invalid template syntax", detail, span_at(self._source, *_place(event)))

    def _value(self, event: Any, path: Path) -> Any:
        self.starts.setdefault(path, _place(event))
        if len(path) > MAX_DEPTH:
            raise self._refusal(event, f"Values are nested more than {MAX_DEPTH} deep.")
        counted = self._count
        self._count += 1
        if counted > MAX_VALUES:
            raise self._refusal(event, f"There are over {MAX_VALUES:,} values.")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, path)
        function = self._function(event)
        inner = (*path, function) if function else path
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if function else self._scalar(event)
            value = value.split(".", 1) if function == "Fn::GetAtt" else value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*inner, len(value))))
        else:
            value = self._mapping(inner)
        value = {function: value} if function else value
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - counted)
        return value

    def _alias(self, event: Any, path: Path) -> Any:
        if event.anchor not in self._anchors:
            raise self._refusal(event, f'No anchor "{event.anchor}" is complete before this alias.')
        value, size = self._anchors[event.anchor]
        self._count += size
        if self._count > MAX_VALUES or not _depth_fits(value, MAX_DEPTH - len(path)):
            raise self._refusal(event, f"Aliases expand to over {MAX_VALUES:,} values, or {MAX_DEPTH} levels.")
        self.has_aliases = True
        return json.loads(json.dumps(value))

    def _function(self, event: Any) -> str:
        tag = event.tag
        if tag in (None, "!") or tag.startswith(_STANDARD):
            return ""
        if tag not in _TAGS and not tag.startswith("!Rain::"):
            raise self._refusal(event, f"CloudFormation has no tag {tag}.{did_you_mean(tag, _TAGS)}")
        return _TAGS.get(tag, tag[1:])

    def _scalar(self, event: Any) -> Any:
        tag = event.tag or self._scalars.resolve(yaml.ScalarNode, event.value, event.implicit)
        kind = tag.removeprefix(_STANDARD)
        if kind not in self._kinds or len(event.value) > _LONGEST_NUMBER:
            return event.value
        try:
            value = getattr(self._scalars, f"construct_yaml_{kind}")(yaml.ScalarNode(tag, event.value))
        except (ValueError, LookupError, OverflowError):
            return event.value
        return event.value if kind == "float" and not math.isfinite(value) else value

    def _mapping(self, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent) or self._function(key):
                raise self._refusal(key, "A key must be plain text.")
            if key.value in own:
                first = self.starts[(*path, key.value)][0] + 1
                raise self._refusal(key, f'"{key.value}" is already set on line {first}.')
            self.starts[(*path, key.value)] = _place(key)
            value = self._value(next(self._events), (*path, key.value))
            if key.value == "<<" and key.implicit[0]:
                self.has_aliases = True
                for each in value if isinstance(value, list) else [value]:
                    merged = section(each) | merged
            else:
                own[key.value] = value
        return merged | own
