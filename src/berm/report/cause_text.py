"""Shows why changes are planned: an indented chain for people, and the same tree as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from berm.model.causes import Cause
from berm.report.styling import printable

_CAVEAT = (
    "\nThe state does not record the last apply's variables or expressions, so Berm cannot tell which of the lines "
    'marked "possibly" hold.\n'
)


def render_causes(causes: Sequence[Cause]) -> str:
    text = "\n".join("".join(_lines(cause, 0)) for cause in causes)
    return text + ("" if all(map(_is_certain, causes)) else _CAVEAT)


def causes_json(causes: Sequence[Cause]) -> bytes:
    return msgspec.json.encode({"format_version": "1.0", "changes": [_entry(cause) for cause in causes]}) + b"\n"


def _lines(cause: Cause, depth: int) -> Iterator[str]:
    lead = "" if not depth else "because " if cause.certain else "possibly because "
    place = f"  [{cause.span}]" if cause.span else ""
    yield printable(f"{'  ' * depth}{lead}{cause.subject} {cause.text}{place}") + "\n"
    for each in cause.causes:
        yield from _lines(each, depth + 1)


def _is_certain(cause: Cause) -> bool:
    return cause.certain and all(map(_is_certain, cause.causes))


def _entry(cause: Cause) -> dict[str, Any]:
    place = {"file": cause.span.source.name, "line": cause.span.line} if cause.span else {}
    own = {"kind": cause.kind, "subject": cause.subject, "text": cause.text, "certain": cause.certain}
    return own | place | {"causes": [_entry(each) for each in cause.causes]}
