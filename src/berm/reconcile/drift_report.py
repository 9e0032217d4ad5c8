"""What `berm drift` prints: a line for each attribute, or one JSON document."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from berm.diagnostics import Diagnostic, Span
from berm.reconcile.drift import Attribute, Drifted
from berm.report.diagnostics import diagnostic_json
from berm.report.differences import MASK, masked_plain
from berm.report.styling import counted, palette, printable
from berm.values.core import Value
from berm.values.paths import show_path

FORMAT_VERSION = "1.0"
_LONGEST_VALUE = 200


def render_drift(drifted: Sequence[Drifted], unchecked: Mapping[str, str], *, color: bool) -> str:
    lines = [line for each in drifted for line in _lines(each, color)]
    if drifted:
        lines.append(f"Drift: {counted(len(drifted), 'object')} changed outside Berm.")
    elif not unchecked:
        lines.append("No drift.")
    lines += [printable(f"{name} could not be checked: {reason}.") for name, reason in unchecked.items()]
    return "\n".join(lines) + "\n"


def drift_json(drifted: Sequence[Drifted], unchecked: Mapping[str, str], diagnostics: Sequence[Diagnostic]) -> bytes:
    objects = [
        {
            "address": str(each.address),
            **({"part": each.part} if each.part else {}),
            "change": "deleted" if each.is_deleted else "changed",
            "conflicts": each.conflicts,
            **_place(each.span),
            "attributes": [_attribute_json(attribute) for attribute in each.attributes],
        }
        for each in drifted
    ]
    document = {
        "format_version": FORMAT_VERSION,
        "errored": any(item.severity == "error" for item in diagnostics),
        "drift": objects,
        "unchecked": unchecked,
        "diagnostics": [diagnostic_json(item) for item in diagnostics],
    }
    return msgspec.json.encode(document) + b"\n"


def _lines(drifted: Drifted, color: bool) -> Iterator[str]:
    colors = palette(color)

    def remarks(span: Span | None, conflicts: bool) -> str:
        words = [*([printable(str(span))] if span else []), *([] if conflicts else ["an apply would accept this"])]
        return f"  {colors.dim}({'; '.join(words)}){colors.reset}" if words else ""

    what = f"{colors.red}was deleted{colors.reset}" if drifted.is_deleted else "has changed"
    name = f"{colors.bold}{printable(drifted.name)}{colors.reset}"
    yield f"{name} {what}{remarks(drifted.span, drifted.conflicts or not drifted.is_deleted)}"
    for attribute in drifted.attributes:
        found = attribute.difference
        change = printable(f"{show_path(found.path)}: {_shown(found.before)} -> {_shown(found.after)}")
        yield f"  {colors.yellow}~{colors.reset} {change}{remarks(attribute.span, attribute.conflicts)}"
    yield ""


def _shown(value: Value) -> str:
    plain = masked_plain(value)
    text = MASK if plain is MASK else msgspec.json.encode(plain).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _attribute_json(attribute: Attribute) -> dict[str, Any]:
    found = attribute.difference
    sides = {"before": masked_plain(found.before), "after": masked_plain(found.after)}
    return {"path": found.path, **sides, "conflicts": attribute.conflicts, **_place(attribute.span)}


def _place(span: Span | None) -> dict[str, Any]:
    return {"file": span.source.name, "line": span.line} if span else {}
