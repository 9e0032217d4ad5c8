"""The parts of a change, as `model.plans.Part` describes them: located, cleared of secrets, and held to the plan."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from berm.diagnostics import error
from berm.engine.contract import fits
from berm.engine.instances import SHORTEST_MASKED, secret_texts
from berm.model.declarations import Resource
from berm.model.plans import REPLACEMENTS, UNFORESEEN, Change, Part
from berm.values.core import Path, Value
from berm.values.marks import bare, mark_paths


def shown_parts(parts: Sequence[Part], declaration: Resource | None, *involved: Value) -> tuple[Part, ...]:
    """`involved` are the object's own values, with their marks. A platform repeats them inside its parts."""
    if not parts:
        return ()
    secrets = {text for value in involved for text in secret_texts(value) if text}
    trace = declaration.part_origin if declaration else None
    shown = []
    for part in parts:
        if paths := [path for side in (part.before, part.after) for path in _holding(side, secrets, ())]:
            part = replace(part, before=mark_paths(part.before, paths), after=mark_paths(part.after, paths))
        if trace and (origin := trace(part.name, ())):
            part = replace(part, span=origin.span, remarks=(*origin.remarks, *part.remarks))
        shown.append(part)
    return tuple(shown)


def _holding(value: Value, secrets: Collection[str], path: Path) -> Iterator[Path]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value) if secrets else ():
            yield from _holding(item, secrets, (*path, step))
    elif type(value) in (str, int):
        text = str(value)
        if text in secrets or any(len(secret) >= SHORTEST_MASKED and secret in text for secret in secrets):
            yield path


def check_parts(planned: Change, final: Change) -> None:
    """Raises unless the parts that the provider gives just before the change are those that the plan showed."""
    gone = ("delete", "forget") if planned.action in REPLACEMENTS else ()  # They went with the old object.
    shown = {part.name: part for part in planned.parts if part.action not in gone}
    now = {part.name: part for part in final.parts}
    differing = [name for name, part in now.items() if name not in shown or not _is_covered(part, shown[name])]
    if UNFORESEEN in shown:
        differing = [name for name in differing if name in shown or not _is_harmless(now[name])]
    differing += [name for name, part in shown.items() if part.certain and name not in now]
    if differing:
        detail = (
            f"What would happen to {', '.join(sorted(differing))} is no longer what the plan showed, "
            f"so {planned.address} was left as it is. Plan again."
        )
        raise error("The change differs from the plan", detail)


def _is_harmless(part: Part) -> bool:
    return part.action in ("create", "update") and not part.importing


def _is_covered(part: Part, shown: Part) -> bool:
    if shown.certain:
        same_values = fits(bare(shown.before), bare(part.before)) and fits(bare(shown.after), bare(part.after))
        return (part.action, part.importing, part.pet) == (shown.action, shown.importing, shown.pet) and same_values
    return shown.allows(part)
