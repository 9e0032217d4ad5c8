"""`yamldecode`. libyaml parses; what a scalar means follows the peers, who mix YAML 1.1 and 1.2."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import yaml

from berm.lang.functions.encodings import from_base64
from berm.lang.functions.signature import Catalogue
from berm.values.convert import convert
from berm.values.core import NULL, BadValue, Object, Tuple, Value
from berm.values.limits import MAX_DEPTH, MAX_SIZE, LimitExceeded, checked_size, too_deep, too_large
from berm.values.numbers import parse_number
from berm.values.types import DYNAMIC, STRING

FUNCTIONS = Catalogue()

_STANDARD_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, Value] = {
    spelling: value
    for words, value in (
        ("y Y yes Yes YES on On ON true True TRUE", True),
        ("n N no No NO off Off OFF false False FALSE", False),
        (" ~ null Null NULL", NULL),
        (".inf .Inf .INF +.inf +.Inf +.INF", Decimal("Infinity")),
        ("-.inf -.Inf -.INF", Decimal("-Infinity")),
    )
    for spelling in words.split(" ")
}
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"0o[0-7]{1,999}|0x[0-9a-fA-F]{1,999}")
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)


class _Reader:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Value] = {}
        self._merged = 0

    def document(self) -> Value:
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            raise BadValue("there is no YAML document")
        value = self._node(next(self._events), 0)
        next(self._events)
        if not isinstance(event := next(self._events), yaml.StreamEndEvent):
            raise _fault(event, "only one document is allowed")
        return value

    def _node(self, event: Any, depth: int) -> Value:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MAX_DEPTH:
            raise too_deep()
        self._anchors.pop(event.anchor, None)
        tag = (event.tag or "").removeprefix(_STANDARD_TAG)
        if isinstance(event, yaml.ScalarEvent):
            try:
                value = _scalar(normalize("NFC", event.value), tag, event.style or "")
            except BadValue as failure:
                raise _fault(event, failure.message, type(failure) is LimitExceeded) from None
        elif tag not in ("", "seq" if isinstance(event, yaml.SequenceStartEvent) else "map"):
            raise _fault(event, f'unsupported tag "{event.tag}"')
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Tuple([self._node(child, depth + 1) for child in self._children()])
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: Any) -> Value:
        if event.anchor not in self._anchors:
            raise _fault(event, f'the anchor "{event.anchor}" is not defined, or is used inside itself')
        return self._anchors[event.anchor]

    def _mapping(self, depth: int) -> Object:
        result = Object()
        for event in self._children():
            key = self._node(event, depth)
            value = self._node(next(self._events), depth)
            if key == "<<":
                if type(value) is not Object:
                    raise _fault(event, "only a mapping can be merged into a mapping")
                self._merged += len(value)  # An alias shares its value, but a merge copies it.
                if self._merged > MAX_SIZE:
                    raise too_large()
                result.update(value)
            elif key is NULL or isinstance(key, list | dict):
                raise _fault(event, "a mapping key must be a string, number or bool")
            else:
                result[convert(key, STRING)] = value
        return result


def _fault(event: Any, message: str, is_limit: bool = False) -> BadValue:
    return (LimitExceeded if is_limit else BadValue)(
        f"on line {event.start_mark.line + 1}, column {event.start_mark.column + 1}: {message}"
    )


def _scalar(text: str, tag: str, style: str) -> Value:
    if tag == "binary":
        from_base64(text)
        return text
    if tag not in ("", "str", "bool", "int", "float", "null", "timestamp"):
        raise BadValue(f'unsupported tag "{tag}"')
    if style in ("|", ">") and not text:
        return STRING.null
    if tag == "str" or style:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text in (".nan", ".NaN", ".NAN"):
        raise BadValue("floating point NaN is not supported")
    if _DECIMAL.fullmatch(text):
        return parse_number(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if timestamp := _timestamp(text):
        return timestamp
    if tag:
        raise BadValue(f'the value does not fit its tag "{tag}"')
    return text


def _timestamp(text: str) -> str | None:
    match = _TIMESTAMP.fullmatch(text)
    if match is None:
        return None
    year, month, day, separator, hour, minute, second, zone = match.groups("")
    if bool(zone) != (separator in ("T", "t")):
        return None
    try:
        clock = datetime(int(year), int(month), int(day), int(hour or 0), int(minute or 0), int(second or 0))
    except ValueError:
        return None
    return clock.isoformat() + ("Z" if zone[1:] in ("", "00:00") else zone)


@FUNCTIONS.define(DYNAMIC, nullable=True, src=STRING)
def yamldecode(text: str) -> Value:
    try:
        checked_size(value := _Reader(yaml.parse(text, Loader=yaml.CSafeLoader)).document())
        return value
    except yaml.MarkedYAMLError as cause:
        place = f"on line {cause.problem_mark.line + 1}: " if cause.problem_mark else ""
        raise BadValue(f"{place}{cause.problem}") from None
    except yaml.YAMLError:
        raise BadValue("the document has a character that YAML does not allow") from None
