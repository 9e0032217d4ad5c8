"""Picks out of a plan what changed outside Berm, and tells what an apply would put back from what it would accept."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import Span
from berm.model.addresses import BUILTIN_PROVIDER, Address, Target, module_path
from berm.model.declarations import Configuration
from berm.model.plans import Change, Part, Plan, PlanOptions
from berm.report.differences import Difference, differences
from berm.values.core import Path, is_unknown
from berm.workspace.workspace import Workspace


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


def plan_by_reading(workspace: Workspace, options: PlanOptions) -> Plan:
    """A plan that is fit for `find_drift` only, and takes no write access to make.

    A plugin plans without calling its platform. The built-in providers plan by dry run or change set, so their objects
    are only read.
    """
    if all(source == BUILTIN_PROVIDER or not source.is_builtin for source in workspace.directory.requirements):
        return workspace.plan(options)
    plan = workspace.plan(replace(options, mode="refresh-only"))
    drifted = [each.address for each in plan.drift if not each.provider.source.is_builtin]
    if drifted and not plan.errored:
        targets = tuple(Target(each.module, each.mode, each.type, each.name, each.key) for each in drifted)
        plan.changes = workspace.plan(PlanOptions(targets=targets)).changes
    return plan


def find_drift(plan: Plan, configuration: Configuration, *, everything: bool = False) -> list[Drifted]:
    """Without `everything`, only what conflicts with the configuration.

    The rest is mostly noise: an attribute that another resource sets, or a counter that the service keeps.
    """
    planned = {change.address: change for change in plan.changes} if plan.drift else {}
    found: list[Drifted] = []
    for drift in plan.drift:
        address, change = drift.address, planned.get(drift.address)
        span, arguments = _written_at(configuration, address)
        span = (change and change.span) or drift.span or span
        is_only_read = change is None and plan.options.mode == "refresh-only"
        if drift.parts:
            found += [_drifted_part(address, p, _part_span(configuration, address, p) or span) for p in drift.parts]
        elif drift.action == "delete":
            conflicts = is_only_read or (change is not None and change.action == "create")
            found += [Drifted(address, span, True, [], conflicts)] if conflicts or everything else []
        else:
            wanted: list[Path] = [(name,) for name in arguments] if is_only_read else _changed_paths(change)
            attributes = [
                Attribute(each, arguments.get(str(each.path[0] if each.path else "")) or span, conflicts)
                for each in differences(drift.before, drift.after)
                if (conflicts := any(_overlap(each.path, path) for path in wanted)) or everything
            ]
            if attributes:
                found.append(Drifted(address, span, False, attributes, any(each.conflicts for each in attributes)))
    return found


def _part_span(configuration: Configuration, address: Address, part: Part) -> Span | None:
    config = configuration.find(module_path(address.module))
    resource = config.module.resources.get(address.local_name) if config else None
    origin = resource.part_origin(part.name, ()) if resource and resource.part_origin else None
    return origin.span if origin else None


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


def _written_at(configuration: Configuration, address: Address) -> tuple[Span | None, dict[str, Span | None]]:
    """Where the object is declared, and its arguments and nested blocks, each with its own place if it has one."""
    config = configuration.find(module_path(address.module))
    resource = config.module.resources.get(address.local_name) if config else None
    if config is None or resource is None:
        return None, {}
    content = resource.body.content({})
    places = {block.type: block.span for block in reversed(content.blocks)}
    places |= {name: attribute.span for name, attribute in content.attributes.items()}
    span = (resource.instance_span and resource.instance_span(address.key)) or resource.span
    return span, {name: None if config.module.show else place for name, place in places.items()}
