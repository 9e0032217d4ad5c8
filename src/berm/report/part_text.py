"""Writes the parts of a change, each laid out like a resource of its own, inside the change that holds them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from berm.model.plans import REPLACEMENTS, Part
from berm.report.styling import printable
from berm.report.value_diff import DiffWriter, forced_tree
from berm.report.value_text import INDENT
from berm.values.core import Object, is_null
from berm.values.sets import go_quote
from berm.values.types import DYNAMIC

if TYPE_CHECKING:
    from berm.report.change_text import ChangeWriter

_OUTCOMES = {
    "create": "created",
    "update": "updated in-place",
    "delete": "destroyed",
    "delete-create": "replaced",
    "create-delete": "replaced",
    "forget": "left behind, and no longer managed",
    "no-op": "left as it is",
}


def part_outcome(part: Part) -> str:
    if part.importing:
        return "will be imported"
    verb = "will" if part.certain or part.action in ("create", "delete", "forget") else "may"
    return f"{verb} be {_OUTCOMES[part.action]}"


def drift_outcome(part: Part) -> str:
    return "has been deleted" if part.action == "delete" else "has changed"


def part_text(part: Part, said: str, writer: ChangeWriter) -> str:
    """Starts with an empty line and ends with a newline."""
    colors = writer.colors
    if part.action == "delete" or part.action in REPLACEMENTS:
        said = f"{colors.bold}{colors.red}{said}{colors.reset}"
    lines = [f"  {colors.bold}# {printable(part.name)}{colors.reset} {said}"]
    lines += [f"  # ({printable(remark)})" for remark in part.remarks]
    if part.span:
        lines.append(f"  {colors.dim}# (at {writer.place(part.span)}){colors.reset}")
    lines.append(f"{writer.symbols[part.action]}{printable(part.type)} {go_quote(part.name)} {_body(part, writer)}")
    return "".join(f"\n{INDENT}{line}" for line in lines) + "\n"


def _body(part: Part, writer: ChangeWriter) -> str:
    before, after = (Object() if is_null(side) else side for side in (part.before, part.after))
    if part.action == "create":
        return writer.whole.value(after, "+", INDENT, DYNAMIC)
    if part.action == "delete":
        return writer.whole.value(before, "-", INDENT, DYNAMIC)
    if part.action == "forget" or before == after or is_null(part.before):
        return writer.whole.value(after if is_null(part.before) else Object(), " ", INDENT, DYNAMIC)
    return DiffWriter(writer.whole).value(before, after, INDENT, DYNAMIC, forced_tree(part.replace_paths))
