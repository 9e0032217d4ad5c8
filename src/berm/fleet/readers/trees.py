"""YAML and JSON documents: their data, from the readers that plans use, and an outline of where each value stands."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from msgspec import Struct

from berm.aws.documents import Document as Template
from berm.diagnostics import SourceFile
from berm.fleet.records import Fact, Plain, unresolved
from berm.hcl import ast
from berm.hcl.json_syntax import parse_json_value
from berm.sources.arm.documents import strict_text
from berm.sources.kubernetes.documents import parse


class Place(Struct, gc=False):
    start: int
    end: int
    members: dict[str, Place] | list[Place] | None = None
    key_start: int = -1
    key_end: int = -1
    is_flow: bool = False
    is_shared: bool = False
    """It is an alias or has an anchor, so a change would show in other places too."""
    is_repeated: bool = False
    """Its key is there more than once."""

    def member(self, step: str | int) -> Place | None:
        if isinstance(self.members, dict):
            return self.members.get(str(step))
        return self.members[step] if self.members and isinstance(step, int) and step < len(self.members) else None


class Document(Struct):
    source: SourceFile
    index: int
    data: Plain
    outline: Place

    @property
    def file(self) -> str:
        return self.source.name

    def at(self, *path: str | int) -> Plain:
        value = self.data
        for step in path:
            value = value[step]
        return value

    def line(self, *path: str | int) -> int:
        """Of the value's key, or of the nearest value around it that is written out."""
        place = self.outline
        for step in path:
            if (inner := place.member(step)) is None:
                break
            place = inner
        return self.source.position(place.start if place.key_start < 0 else place.key_start)[0]

    def fact(self, kind: Any, name: str, version: str = "", *path: str | int) -> Fact:
        return Fact(kind, name, version, self.file, self.line(*path))


def documents(source: SourceFile) -> list[Document]:
    """Those that are not empty. Raises `BermError`."""
    text = source.text
    if is_json(source):
        bare = SourceFile(source.name, without_comments(text))
        outline = _json_outline(parse_json_value(bare))
        return [Document(source, 0, Template(bare).data, outline)]
    if re.search(r"""(?m)^["']?Resources["']?\s*:""", text) and not re.search(r"(?m)^apiVersion\s*:", text):
        return [Document(source, 0, Template(source).data, next(_yaml_outlines(text))[1])]
    values = parse(source, strict=False)
    outlines = dict(_yaml_outlines(text))
    return [Document(source, index, data, outlines[line]) for index, (data, line) in enumerate(values)]


def is_json(source: SourceFile) -> bool:
    name = source.name.lower()
    return name.endswith((".json", ".jsonc")) or (name.endswith(".template") and source.text.lstrip()[:1] == "{")


def without_comments(text: str) -> str:
    """ARM's JSON may have comments, and line breaks inside strings. Both become spaces, so offsets stay."""

    if "emplate.json" not in text:
        return text
    blanked = strict_text(SourceFile("", text))
    return re.sub(r'(?s)"(?:[^"\\]++|\\.)*+"?', lambda found: re.sub(r"[\r\n\t]", " ", found[0]), blanked)


def without_repeats(data: Plain, place: Place | None) -> Plain:
    """A key that is there twice, as on both sides of a template's `if`, has no one value."""
    if place is None or type(data) not in (dict, list) or place.is_repeated:
        return unresolved("set more than once") if place and place.is_repeated else data
    if type(data) is list:
        return [without_repeats(item, place.member(index)) for index, item in enumerate(data)]
    return {key: without_repeats(item, place.member(key)) for key, item in data.items()}


def _json_outline(node: ast.Expression) -> Place:
    place = Place(node.start, node.end, is_flow=True)
    if type(node) is ast.TupleConstructor:
        place.members = [_json_outline(item) for item in node.items]
    elif type(node) is ast.ObjectConstructor:
        place.members = {}
        for key, value in node.items:
            assert type(key) is ast.JsonString
            _add(place.members, key.value, key.start, key.end, _json_outline(value))
    return place


def _add(members: dict[str, Place], key: str, start: int, end: int, member: Place) -> None:
    member.key_start, member.key_end, member.is_repeated = start, end, key in members
    members[key] = member


def _yaml_outlines(text: str) -> Iterator[tuple[int, Place]]:
    """By first line. The text has been read once already, so it is valid and within the limits."""
    take: Callable[[], Any] = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event

    def outline(event: Any) -> Place:
        kind, start, end = type(event), event.start_mark.index, event.end_mark.index
        place = Place(start, end, is_flow=bool(getattr(event, "flow_style", False)), is_shared=bool(event.anchor))
        if kind is yaml.ScalarEvent and event.style in ("|", ">"):
            place.end = start + len(text[start:end].rstrip())
        elif kind is yaml.SequenceStartEvent or kind is yaml.MappingStartEvent:
            place.members = [] if kind is yaml.SequenceStartEvent else {}
            while type(event := take()) not in (yaml.SequenceEndEvent, yaml.MappingEndEvent):
                member = outline(event)
                if isinstance(place.members, list):
                    place.members.append(member)
                else:
                    key, member = member, outline(take())
                    _add(place.members, getattr(event, "value", ""), key.start, key.end, member)
                place.end = member.end
            if place.is_flow:
                place.end = event.end_mark.index
        return place

    while type(event := take()) is not yaml.StreamEndEvent:
        if type(event) is yaml.DocumentStartEvent:
            first = take()
            yield first.start_mark.line + 1, outline(first)
