"""The history of applies, what a rollback would do, and what one did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from berm.model.runs import RollbackPlan, Run, Undone, UndoStep
from berm.report.styling import counted, palette, printable

_VERBS = {
    "revert": ("~", "will get its earlier values back"),
    "remove": ("-", "will be deleted"),
    "recreate": ("+", "will be made again from its earlier values"),
    "replace": ("-/+", "will be replaced by an object with its earlier values"),
    "restore": ("~", "will be put back in the state as it was"),
    "leave": ("=", "stays as it is"),
}
_RESULTS = ("restored", "removed", "partial", "kept", "left")


def render_history(runs: Sequence[Run]) -> str:
    if not runs:
        return "The history is empty.\n"
    rows = [("ID", "STARTED", "KIND", "STATUS", "CHANGES")]
    for run in runs:
        changes = ", ".join(f"{count} {name}" for name, count in asdict(run.counts).items() if count)
        moves = counted(len(run.moves), "move") if run.moves else ""
        undoes = f"undoes {run.undoes}" if run.undoes else ""
        rows.append((run.id, run.started, run.kind, run.status, ", ".join(filter(None, (changes, moves, undoes)))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def history_json(runs: Sequence[Run]) -> dict[str, Any]:
    """Addresses and actions only: an entry's values may be secret."""
    entries = [
        {
            "id": run.id,
            "started": run.started,
            "kind": run.kind,
            "status": run.status,
            "undoes": run.undoes or None,
            "counts": asdict(run.counts),
            "changes": [{"address": str(each.address), "action": each.action} for each in run.effects if each.started],
        }
        for run in runs
    ]
    return {"format_version": "1.0", "history": entries}


def render_rollback_plan(plan: RollbackPlan, *, color: bool) -> str:
    colors = palette(color)
    lines = [f"{colors.bold}Rolling back the {plan.run.kind} {plan.run.id}, of {plan.run.started}:{colors.reset}", ""]
    steps = sorted(plan.steps, key=lambda step: (not _loses_data(step), step.effect.address.sort_key()))
    for step in steps:
        symbol, verb = _VERBS["remove" if step.how == "restore" and step.effect.before is None else step.how]
        note = f" {colors.red}with its data{colors.reset}" if _loses_data(step) else ""
        reason = f" ({printable(step.undo.reason)})" if step.undo.reason else ""
        lines.append(f"{symbol:>3} {step.effect.address} {verb}{note}{reason}")
    lines += [f"  ~ {move.destination} will move back to {move.source}" for move in plan.run.moves]
    lines += [f"  - {each.address} will no longer be managed" for each in plan.run.effects if each.imported]
    if len(lines) == 2:
        lines.append("Nothing that it changed is left to undo.")
    if any(step.can_delete for step in steps):
        lines += ["", "To delete the new objects that are kept too, with any data in them, add -delete-kept."]
    lines += ["", "The configuration is not changed: revert it too, or the next apply does this again.", ""]
    return "\n".join(lines)


def _loses_data(step: UndoStep) -> bool:
    return step.pet and step.how in ("remove", "replace")


def render_undone(undone: Sequence[Undone], *, color: bool) -> str:
    colors = palette(color)
    tints = {"restored": colors.green, "removed": colors.green, "left": colors.red}
    counts = {result: sum(each.result == result for each in undone) for result in _RESULTS}
    total = ", ".join(f"{count} {result}" for result, count in counts.items() if count) or "nothing to undo"
    lines = [f"\n{colors.bold}Rollback: {total}.{colors.reset}"]
    for each in sorted(undone, key=lambda each: _RESULTS.index(each.result)):
        reason = f": {printable(each.reason)}" if each.reason else ""
        lines.append(f"  {tints.get(each.result, colors.yellow)}{each.result:<9}{colors.reset}{each.address}{reason}")
    return "\n".join(lines) + "\n"
