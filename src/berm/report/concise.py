"""The short form of a plan: one line per change, with the like changes of one declaration folded together."""

from __future__ import annotations

from berm.model.plans import REPLACEMENTS, Change
from berm.report.change_text import ChangeWriter, outcome, undo_text
from berm.report.part_text import part_outcome
from berm.report.styling import printable
from berm.report.value_diff import sign_of
from berm.values.core import Marked, Value
from berm.values.paths import show_path

_MAX_NAMES = 6
_MAX_ADDRESSES = 3


def concise_lines(changes: list[Change], writer: ChangeWriter) -> list[str]:
    groups: dict[tuple[str, str, str], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.address.declaration, change.action, _description(change)), []).append(change)
    colors, lines = writer.colors, []
    for (_, action, description), group in groups.items():
        span = group[0].span
        place = f"  {colors.dim}{writer.place(span)}{colors.reset}" if span else ""
        lines.append(f"{writer.symbols[action]}{colors.bold}{_addresses(group)}{colors.reset} {description}{place}")
        for part in [part for change in group for part in change.parts]:
            place = f"  {colors.dim}{writer.place(part.span)}{colors.reset}" if part.span else ""
            lines.append(f"    {writer.symbols[part.action]}{printable(part.name)} {part_outcome(part)}{place}")
    return lines


def _description(change: Change) -> str:
    text = outcome(change)
    if change.action == "update":
        text += _listed(": ", _changed_attributes(change.before, change.after))
    elif change.action in REPLACEMENTS:
        text += _listed(": forced by ", [show_path(path[:1]) for path in change.replace_paths])
    if change.previous_address:
        moved = f"from {change.previous_address}"
        text += f" {moved}" if change.action == "no-op" and not change.importing else f" (moved {moved})"
    if change.importing and change.action != "no-op":
        text += " (imported)"
    return f"{text} ({undo_text(change.undo)})" if change.undo else text


def _changed_attributes(before: Value, after: Value) -> list[str]:
    if type(before) is Marked or type(after) is Marked:
        return []
    return [name for name in sorted(after) if sign_of(before[name], after[name]) != " "]


def _listed(lead: str, names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return printable(lead + ", ".join(names[:_MAX_NAMES]) + more) if names else ""


def _addresses(group: list[Change]) -> str:
    first, last = group[0].address, group[-1].address
    if len(group) == 1:
        return str(first)
    plain = all(change.address.module == first.module and not change.address.deposed for change in group)
    if plain and isinstance(first.key, int) and last.key == first.key + len(group) - 1:
        named = f"{first.resource}[{first.key}..{last.key}]"
    else:
        named = ", ".join([str(change.address) for change in group[:_MAX_ADDRESSES]])
        named += ", ..." if len(group) > _MAX_ADDRESSES else ""
    return f"{named} ({len(group)} instances)"
