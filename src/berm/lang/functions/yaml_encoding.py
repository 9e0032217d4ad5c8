"""`yamlencode`. The peers use a port of libyaml, so giving libyaml the same events gives the same bytes."""

from __future__ import annotations

from collections.abc import Iterator

import yaml

from berm.lang.functions.signature import Catalogue, takes
from berm.values.convert import convert
from berm.values.core import Value
from berm.values.types import STRING, Null

FUNCTIONS = Catalogue()

_DOCUMENT_END = "\n...\n"


def _events(value: Value) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=False)
        for key in sorted(value):
            yield from _events(key)
            yield from _events(value[key])
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif type(value) is str:
        yield yaml.ScalarEvent(None, None, (True, True), value, style="|" if "\n" in value else '"')
    else:
        text = "null" if type(value) is Null else convert(value, STRING)
        yield yaml.ScalarEvent(None, None, (True, True), text)


@FUNCTIONS.define(STRING, nullable=True, value=takes(null=True, untyped=True, whole=True))
def yamlencode(value: Value) -> str:
    opening = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=False)]
    closing = [yaml.DocumentEndEvent(explicit=False), yaml.StreamEndEvent()]
    text: str = yaml.emit([*opening, *_events(value), *closing], Dumper=yaml.CDumper, allow_unicode=True)
    # Versions of libyaml differ on when to end the document. The peers do after a lone plain scalar, and only then.
    text = text.removesuffix(_DOCUMENT_END if text.endswith(_DOCUMENT_END) else "\n")
    return text + ("\n" if isinstance(value, str | list | dict) else _DOCUMENT_END)
