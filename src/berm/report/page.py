"""A plan as one offline HTML page. The data goes in as JSON, and the page's script shows it only ever as text."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from importlib.resources import files

import msgspec

from berm.model.plans import REPLACEMENTS, Plan
from berm.model.schemas import Schemas
from berm.report.change_text import ChangeWriter, outcome, undo_text
from berm.report.diagnostics import render_diagnostics
from berm.report.plan_text import headline, losses, output_changes
from berm.report.summary import is_shown

_DATA = "null /* the plan */"


def render_page(plan: Plan, schemas: Schemas, edges: Mapping[str, Collection[str]]) -> str:
    """`edges` gives the resources that each resource needs."""
    writer = ChangeWriter(schemas, color=False)
    changes = [
        {
            "address": str(change.address),
            "resource": change.address.declaration,
            "kind": "replace" if change.action in REPLACEMENTS else change.action,
            "outcome": outcome(change),
            "undo": undo_text(change.undo) if change.undo else "",
            "place": str(change.span or ""),
            "diff": writer.planned(change),
        }
        for change in plan.changes
        if is_shown(change)
    ]
    changed = {change["resource"] for change in changes}
    data = {
        "headline": headline(plan),
        "time": plan.timestamp,
        "losses": [f"{said} ({span})" if span else said for said, span in losses(plan)],
        "notes": "\n".join(
            filter(
                None,
                [
                    render_diagnostics(plan.diagnostics, color=False).strip(),
                    output_changes(plan.outputs, writer),
                    *(f"Deferred: {each.address}, because {each.reason}" for each in plan.deferred),
                ],
            )
        ),
        "changes": changes,
        "edges": {name: list(needs) for name, needs in edges.items() if name in changed},
    }
    # With no "<" in it, nothing in the data can end the script that holds it.
    text = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return files(__package__).joinpath("page.html").read_text(encoding="utf-8").replace(_DATA, text)
