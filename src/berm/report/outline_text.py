"""A day-2 plan as a tree, in a preview and while it runs, and its events as lines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from berm.model.events import PartChanged, PartOutput
from berm.model.plans import Outline
from berm.model.runbooks import Runbook
from berm.report.styling import Palette, printable

_ENDINGS = {"running": "Running...", "done": "Complete", "failed": "Failed", "stopped": "Stopped"}
_MAX_DEFAULT = 30
_MARKS = {"pending": "·", "done": "✓", "failed": "✗", "stopped": "■"}


def outline_text(outline: Outline, colors: Palette) -> str:
    lines = [f"{colors.bold}{printable(outline.headline)}{colors.reset}", ""]
    for part, lead, under in _rows(outline, "  ", "  "):
        lines.append(f"{lead}{_label(part)}{f' {colors.green}(done){colors.reset}' if part.done else ''}")
        lines += [f"{under}{'│' if part.children else ' '} {printable(note)}" for note in part.notes]
    return "\n".join(lines) + "\n"


def live_tree(outline: Outline, statuses: Mapping[str, str], spinner: str, height: int) -> list[tuple[str, str]]:
    """Lines with their statuses. If they do not all fit, only what is running stays unfolded."""
    rows = [(part, lead) for part, lead, _ in _rows(outline, "", "")]
    if len(rows) > height:
        unfolded = {outline.path} | {
            child.path for part, _ in rows if statuses.get(part.path) == "running" for child in part.children
        }
        rows = [row for row in rows if row[0].path in unfolded]
    if len(rows) > height:
        rows = [row for row in rows if statuses.get(row[0].path) == "running"][:height]
    shown = [(part, lead, statuses.get(part.path, "done" if part.done else "pending")) for part, lead in rows]
    return [(f"{lead}{_MARKS.get(status, spinner)} {_label(part)}", status) for part, lead, status in shown]


def part_line(event: PartChanged | PartOutput, elapsed: str = "") -> str:
    """Empty for what is not worth a line: the start of a group, and the end of one that is inside a plan."""
    path = printable(event.path)
    if isinstance(event, PartOutput):
        return f"{path}: {printable(event.line)}"
    if event.kind in ("instance", "phase", "step") or (event.kind == "plan" and event.status == "running"):
        return ""
    return f"{path}: {_ENDINGS[event.status]}{'' if event.status == 'running' else f' after {elapsed}'}"


def outline_json(outline: Outline) -> dict[str, Any]:
    entry: dict[str, Any] = {"path": outline.path, "name": outline.name, "kind": outline.kind, "done": outline.done}
    if outline.is_task:
        return entry | {"notes": list(outline.notes)}
    return entry | {"parallel": outline.parallel, "children": list(map(outline_json, outline.children))}


def runbook_text(runbook: Runbook) -> str:
    rows = [("PARAMETER", "TYPE", "DEFAULT", "TRIGGERS", "DESCRIPTION")]
    for name, each in runbook.parameters.items():
        default = "(required)" if each.required and each.default is None else each.default or ""
        default = "(sensitive)" if each.sensitive and each.default else " ".join(default.split())[:_MAX_DEFAULT]
        rows.append((name, each.type, default, each.trigger, each.description))
    plans = columns([("PLAN", "DESCRIPTION"), *((name, each.description) for name, each in runbook.plans.items())])
    return f"{plans}\n\n{columns(rows)}" if runbook.parameters else plans


def columns(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _rows(part: Outline, lead: str, under: str) -> Iterator[tuple[Outline, str, str]]:
    yield part, lead, under
    for child in part.children:
        is_last = child is part.children[-1]
        yield from _rows(child, under + ("└─ " if is_last else "├─ "), under + ("   " if is_last else "│  "))


def _label(part: Outline) -> str:
    order = " (parallel)" if part.parallel and len(part.children) > 1 else ""
    return printable(f"{part.kind} {part.name}{order}")
