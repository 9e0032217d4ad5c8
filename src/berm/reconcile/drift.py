"""Picks out of a plan what changed outside Berm, and tells what an apply would put back from what it would accept."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct

from berm.diagnostics import BermError, Span
from berm.model.addresses import Address, module_path
from berm.model.declarations import Configuration
from berm.model.plans import Change, Part, Plan
from berm.report.differences import Difference, differences
from berm.values.core import Path, is_unknown


class Attribute(Struct, frozen=True):
    difference: Difference
    """From the state to the real object."""
    span: Span | None
    conflicts: bool
    """The configuration asks for something else, so an apply would change it."""


class Drifted(Struct, frozen=True):
    address: Address
    span: Span | None
    is_deleted: bool
    attributes: list[Attribute]
    conflicts: bool
    part: str = ""
    """A resource inside a CloudFormation or ARM stack."""

    @property
    def name(self) -> str:
        return name_of(self.address, self.part)


def name_of(address: Address | str, part: str) -> str:
    return f"{part} in {address}" if part else str(address)


def find_unchecked(plan: Plan) -> dict[str, str]:
    """Why nothing can be said of each."""
    deferred = {each.address: each.reason for each in plan.deferred}
    return deferred | {name_of(each.address, each.part): each.reason for each in plan.unchecked}


def find_drift(plan: Plan, configuration: Configuration, *, everything: bool = False) -> list[Drifted]:
    """Without `everything`, only what conflicts with the configuration.

    The rest is mostly noise: an attribute that another resource sets, or a counter that the service keeps.
    """
    planned = {change.address: change for change in plan.changes} if plan.drift else {}
    found = []
    for drift in plan.drift:
        change = planned.get(drift.address)
        span = change.span if change else None
        if drift.parts:
            found += [_drifted_part(drift.address, part, part.span or span) for part in drift.parts]
            continue
        if drift.action == "delete":
            conflicts = change is not None and change.action == "create"
            if conflicts or everything:
                found.append(Drifted(drift.address, span, True, [], conflicts))
            continue
        undone = _changed_paths(change)
        attributes = [
            Attribute(each, _written_at(configuration, drift.address, each.path) or span, conflicts)
            for each in differences(drift.before, drift.after)
            if (conflicts := any(_overlap(each.path, path) for path in undone)) or everything
        ]
        if attributes:
            found.append(Drifted(drift.address, span, False, attributes, any(each.conflicts for each in attributes)))
    return found


def _drifted_part(address: Address, part: Part, span: Span | None) -> Drifted:
    """Its platform compared it with the template, so every difference conflicts."""
    is_deleted = part.action == "delete"
    attributes = [] if is_deleted else [Attribute(each, span, True) for each in differences(part.before, part.after)]
    return Drifted(address, span, is_deleted, attributes, True, part.name)


def _changed_paths(change: Change | None) -> list[Path]:
    if change is None or change.action in ("no-op", "delete", "forget"):
        return []
    known = [each.path for each in differences(change.before, change.after) if not is_unknown(each.after)]
    return [*known, *change.replace_paths]


def _overlap(first: Path, second: Path) -> bool:
    return first[: len(second)] == second[: len(first)]


def _written_at(configuration: Configuration, address: Address, path: Path) -> Span | None:
    """The argument or nested block that the path starts in, if the resource's block has it."""
    config = configuration.find(module_path(address.module))
    resource = config.module.resources.get(address.local_name) if config else None
    if config is None or resource is None or config.module.show or not path:
        return None
    with suppress(BermError):
        content = resource.body.content({})
        if attribute := content.attributes.get(str(path[0])):
            return attribute.span
        return next((block.span for block in content.blocks if block.type == path[0]), None)
    return None
