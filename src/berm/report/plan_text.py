"""A plan for a person to read: the peers' layout, with what Berm knows of risk said first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from berm.diagnostics import Span
from berm.model.addresses import Address
from berm.model.plans import REPLACEMENTS, Change, Invocation, OutputChange, Part, Plan, Unchecked
from berm.model.schemas import Schemas
from berm.report.change_text import ChangeWriter, outcome
from berm.report.concise import concise_lines
from berm.report.drift import relevant_drift
from berm.report.part_text import part_outcome
from berm.report.styling import counted, printable
from berm.report.summary import is_shown, summarize
from berm.report.value_diff import sign_of
from berm.report.value_text import key_labels
from berm.values.core import SENSITIVE, Value, is_null
from berm.values.marks import bare, mark
from berm.values.types import DYNAMIC

_Sides = TypeVar("_Sides", Change, Part)
_LEGEND = {
    "create": "create",
    "update": "update in-place",
    "delete": "destroy",
    "delete-create": "destroy and then create replacement",
    "create-delete": "create replacement and then destroy",
    "read": "read (data resources)",
    "forget": "forget",
}
_NO_CHANGES = {
    "normal": (
        "Your infrastructure matches the configuration.",
        "Berm compared the real objects with your configuration and found nothing to do.",
    ),
    "destroy": (
        "No objects need to be destroyed.",
        "Nothing has been created yet, or it was all deleted outside of Berm.",
    ),
    "refresh-only": (
        "Your infrastructure still matches the configuration.",
        "Berm compared the real objects with the state and found no differences.",
    ),
}
_PARTLY_CHECKED = (
    "What could be checked matches the configuration.",
    "Berm found nothing to do, but cannot tell whether the objects listed above have drifted.",
)


def render_plan(plan: Plan, schemas: Schemas, *, color: bool, concise: bool = False) -> str:
    """Starts with an empty line and ends with a newline. The plan's diagnostics are the caller's to show."""
    return "\n" + "\n".join(_paragraphs(plan, ChangeWriter(schemas, color), concise))


def revealed(plan: Plan) -> Plan:
    """A copy to render with its sensitive values in the clear."""

    def unmasked(each: _Sides) -> _Sides:
        return replace(each, before=bare(each.before, SENSITIVE), after=bare(each.after, SENSITIVE))

    def with_parts(change: Change) -> Change:
        return replace(unmasked(change), parts=tuple(map(unmasked, change.parts)))

    outputs = {
        name: replace(each, before_sensitive=False, after_sensitive=False) for name, each in plan.outputs.items()
    }
    changes, drift = list(map(with_parts, plan.changes)), list(map(with_parts, plan.drift))
    return replace(plan, changes=changes, drift=drift, outputs=outputs)


def _paragraphs(plan: Plan, writer: ChangeWriter, concise: bool) -> Iterator[str]:
    colors = writer.colors
    changes = [change for change in plan.changes if is_shown(change)]
    outputs = output_changes(plan.outputs, writer)
    acts = bool(changes or plan.invocations)
    refresh_only = plan.options.mode == "refresh-only"
    yield from _pets(plan, writer)
    if plan.outline:
        from berm.report.outline_text import outline_text

        yield outline_text(plan.outline, colors)
    if acts or outputs or refresh_only:
        yield from _drift(plan, writer, concise)
    if acts:
        yield from _actions(plan, changes, writer, concise)
    if outputs:
        yield outputs
    if plan.deferred:
        yield _deferred(plan, writer)
    if plan.unchecked and plan.options.mode != "destroy":
        yield unchecked_text(plan.unchecked)
    if plan.errored:
        if not acts:
            yield f"{colors.bold}{colors.red}Planning failed.{colors.reset} Berm met an error while making this plan.\n"
    elif acts or plan.deferred or plan.outline:
        return
    elif outputs:
        yield "Applying this plan saves these output values to the state, and changes no real infrastructure.\n"
    elif not (refresh_only and plan.drift):
        verdict, explanation = _PARTLY_CHECKED if plan.unchecked else _NO_CHANGES[plan.options.mode]
        yield f"{colors.bold}{colors.green}No changes.{colors.reset}{colors.bold} {verdict}{colors.reset}\n"
        yield explanation + "\n"


def losses(plan: Plan) -> list[tuple[str, Span | None]]:
    """What holds data and would be destroyed, in words, with where it is declared."""
    lost = []
    for change in plan.changes:
        if change.pet and (change.action == "delete" or change.action in REPLACEMENTS):
            lost.append((f"{change.address} {outcome(change)}", change.span))
        inside = [part for part in change.parts if part.loses_data]
        lost += [(printable(f"{part.name} in {change.address} {part_outcome(part)}"), part.span) for part in inside]
    return lost


def headline(plan: Plan) -> str:
    return "Planning failed." if plan.errored else summarize(plan).line("plan") if plan.has_changes else "No changes."


def _pets(plan: Plan, writer: ChangeWriter) -> Iterator[str]:
    if not (lost := losses(plan)):
        return
    colors = writer.colors
    holding = f"{counted(len(lost), 'object')} that {'holds' if len(lost) == 1 else 'hold'} data"
    lines = [f"{colors.bold}{colors.red}Data loss:{colors.reset} this plan destroys {holding}. That cannot be undone."]
    for said, span in lost:
        place = f" (at {writer.place(span)})" if span else ""
        lines.append(f"  {colors.red}!{colors.reset} {said}{place}")
    yield "\n".join(lines) + "\n"


def unchecked_text(unchecked: list[Unchecked]) -> str:
    groups: dict[tuple[Address, str], list[str]] = {}
    for each in unchecked:
        groups.setdefault((each.address, each.reason), []).append(each.part)
    lines = ["Not checked for drift:"]
    for (address, reason), parts in groups.items():
        named = f"{', '.join(parts)} in {address}" if any(parts) else address
        lines.append(printable(f"  ? {named}: {reason}"))
    return "\n".join(lines) + "\n"


def _drift(plan: Plan, writer: ChangeWriter, concise: bool) -> Iterator[str]:
    drift = relevant_drift(plan)
    if not drift:
        return
    colors = writer.colors
    yield f"{colors.bold}{colors.cyan}Note:{colors.reset} Objects have changed outside of Berm\n"
    if concise:
        verbs = {"delete": "has been deleted", "no-op": "has moved"}
        yield "".join(
            f"{writer.symbols[change.action]}{change.address} {verbs.get(change.action, 'has changed')}\n"
            for change, _ in drift
        )
    else:
        yield from (writer.drifted(change, after) for change, after in drift)
    if plan.options.mode == "refresh-only":
        yield "This is a refresh-only plan: applying it records these changes in the state, and undoes none of them.\n"
    else:
        yield "The plan below may undo or respond to these changes, unless the configuration has or ignores them.\n"
        yield f"{colors.dim}{'─' * 77}{colors.reset}\n"


def _actions(plan: Plan, changes: list[Change], writer: ChangeWriter, concise: bool) -> Iterator[str]:
    colors = writer.colors
    used = {change.action for change in changes}
    legend = "".join(f"{writer.symbols[action]}{text}\n" for action, text in _LEGEND.items() if action in used)
    if legend and not concise:
        yield f"Resource actions are indicated with the following symbols:\n{legend}"
    if plan.errored:
        yield "Berm planned the following actions, but then encountered a problem:\n"
    else:
        yield "Berm will perform the following actions:\n"
    if concise:
        invoked = [f"{writer.whole.blank}{each.action} will be invoked" for each in plan.invocations]
        yield "\n".join([*concise_lines(changes, writer), *invoked, ""])
    else:
        triggered: dict[Address | None, list[Invocation]] = {}
        for invocation in plan.invocations:
            triggered.setdefault(invocation.trigger, []).append(invocation)
        for change in changes:
            yield writer.planned(change, triggered.pop(change.address, ()) if triggered else ())
        yield from (writer.invoked(invocation) for rest in triggered.values() for invocation in rest)
    yield f"{colors.bold}Plan:{colors.reset}{summarize(plan).line('plan').removeprefix('Plan:')}\n"


def output_changes(outputs: dict[str, OutputChange], writer: ChangeWriter) -> str:
    lines = []
    for name, label in key_labels(outputs, DYNAMIC).items():
        output = outputs[name]
        if output.action == "no-op":
            continue
        before, after = _side(output.before, output.before_sensitive), _side(output.after, output.after_sensitive)
        if before is None and after is None:
            before, after = (output.before, None) if output.action == "delete" else (None, output.after)
        sign = sign_of(before, after)
        text = writer.diff.value(before, after, "", DYNAMIC, {})
        lines.append(f"{writer.whole.signs['~' if sign == ' ' else sign]}{label} = {text}\n")
    return "Changes to Outputs:\n" + "".join(lines) if lines else ""


def _side(value: Value, sensitive: bool) -> Value | None:
    return None if is_null(value) else mark(value, SENSITIVE if sensitive else 0)


def _deferred(plan: Plan, writer: ChangeWriter) -> str:
    colors = writer.colors
    count = counted(len(plan.deferred), "declaration")
    lines = [f"{colors.bold}{colors.cyan}Deferred:{colors.reset} {count} will be planned once this plan is applied."]
    for deferral in plan.deferred:
        lines.append(printable(f"  ? {deferral.address}: {deferral.reason} (at {deferral.span})"))
    return "\n".join(lines) + "\n"
