"""Turns a plan into the graph of tasks that applies it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Protocol

from berm.engine.conditions import has_conditions
from berm.engine.nodes import CheckNode, Node, OutputNode, ResourceNode, TriggerNode
from berm.engine.order import Step, Stretch, order_deletes
from berm.engine.program import Program, upstream
from berm.engine.scheduler import Action, Job, Task
from berm.engine.stages import stage_edges
from berm.engine.targeting import Selection
from berm.model.addresses import ModuleInstance
from berm.model.plans import REPLACEMENTS, Change, Plan
from berm.values.core import is_wholly_known


class Work(Protocol):
    """What the tasks do."""

    def action(self, node: Node) -> Action | None: ...
    def expand_group(self, node: ResourceNode, module: ModuleInstance) -> None: ...
    async def make(self, node: ResourceNode, change: Change) -> None: ...
    async def delete(self, change: Change) -> None: ...


def is_settled(node: ResourceNode, change: Change) -> bool:
    """Whether the plan holds all that the change needs, so that its source is not rendered again."""
    return change.config is not None and node.config.module.show is not None and is_wholly_known(change.config)


def build_tasks(program: Program, plan: Plan, work: Work | None) -> list[Task]:
    """With no `work` the tasks do nothing, which still shows whether the plan has an order at all."""
    unsettled = {result.address for result in plan.checks if result.status == "unknown"}
    groups: dict[Node, dict[ModuleInstance, list[Change]]] = {}
    removed = []
    for change in plan.changes:
        if change.action == "delete" or change.action in REPLACEMENTS:
            removed.append(change)
        if change.action not in ("delete", "forget", "no-op") or (
            change.action == "no-op" and unsettled and change.address.declaration in unsettled
        ):
            resource = program.resources[change.address.declaration]
            groups.setdefault(resource, {}).setdefault(change.address.module, []).append(change)

    seeds = [*groups, *_other_seeds(program, plan, unsettled)]
    seeds += {program.providers[change.provider.unkeyed] for change in removed}
    # A resource with nothing to do still passes on the order, but nothing has to be evaluated for it.
    evaluated = upstream(seeds, stop=lambda node: _is_stored(node) and node not in groups)
    included = upstream(seeds)

    tasks: list[Task] = []
    ends: dict[Node, Task] = {}
    group_ends: dict[tuple[Node, ModuleInstance], Task] = {}
    writes: list[Step] = []
    checked_last: list[Task] = []
    for node in program.nodes:
        if node not in included:
            continue
        end = ends[node] = Task(work.action(node) if work and node in evaluated and not _is_stored(node) else None)
        tasks.append(end)
        for need in node.needs:
            end.needs(ends[need])
        if type(node) is not ResourceNode:
            continue
        for module, changes in groups.get(node, {}).items():
            steps = [
                Task(_job(work.make, node, each) if work else None, each.address, each.address.type) for each in changes
            ]
            expands = node.repeat and not all(is_settled(node, each) for each in changes)
            group = _group(tasks, steps, partial(work.expand_group, node, module) if work and expands else None)
            for need in node.needs:
                group.start.needs(
                    group_ends.get((need, module), ends[need]) if need.config is node.config else ends[need]
                )
            end.needs(group.end)
            group_ends[node, module] = group.end
            if node.declaration.check:
                checked_last.append(group.start)
            elif node.mode == "managed":
                stored = plan.prior.objects
                writes += [
                    Step(t, c, stored.get(c.address))
                    for t, c in zip(steps, changes, strict=True)
                    if c.action != "no-op"
                ]

    if checked_last:
        changed = Task()
        tasks.append(changed)
        for step in writes:
            changed.needs(step.task)
        for task in checked_last:
            task.needs(changed)

    made = {step.change.address: step.task for step in writes} if removed else {}
    deletes = []
    for change in removed:
        task = Task(_job(work.delete, change) if work else None, f"{change.address} (destroy)", change.address.type)
        task.needs(ends[program.providers[change.provider.unkeyed]])
        if change.action == "delete-create":
            made[change.address].needs(task)
        elif change.action == "create-delete":
            task.needs(made[change.address])
        tasks.append(task)
        deletes.append(Step(task, change, plan.prior.objects[change.address]))
    _order_stages(tasks, writes, deletes, plan.options.mode == "destroy")
    order_deletes(tasks, writes, deletes, plan.options.mode == "destroy")
    return tasks


def _order_stages(tasks: list[Task], writes: list[Step], deletes: list[Step], destroying: bool) -> None:
    """Pets are ordered apart from other deletes, which would otherwise keep them from being put off."""
    staged = [
        ((step.change.address.module, None), step.change.stage, step.task) for step in writes if step.change.stage
    ]
    reverse = [
        ((step.change.address.module, step.change.pet and not destroying), -step.change.stage, step.task)
        for step in deletes
    ]
    for first, second in stage_edges(tasks, [*staged, *reverse]):
        second.needs(first)


def _job(function: Callable[..., object], *arguments: object) -> Action:
    jobs: tuple[Job] = (partial(function, *arguments),)  # type: ignore[assignment]
    return lambda: jobs


def _group(tasks: list[Task], steps: list[Task], expand: Action | None) -> Stretch:
    tasks += steps
    if len(steps) == 1 and expand is None:
        return Stretch(steps[0], steps[0])
    start, end = Task(expand), Task()
    tasks += (start, end)
    for step in steps:
        step.needs(start)
        end.needs(step)
    return Stretch(start, end)


def _is_stored(node: Node) -> bool:
    return type(node) is ResourceNode and node.mode in ("managed", "data")


def _other_seeds(program: Program, plan: Plan, unsettled: set[str]) -> list[Node]:
    """Outputs, checks and actions."""
    seeds: list[Node] = [program.resources[each.action.declaration] for each in plan.invocations]
    if plan.options.mode != "normal":
        return seeds
    triggering = {each.trigger.declaration for each in plan.invocations if each.trigger}
    deferred = {each.address for each in plan.deferred}
    held_back = program.downstream(node for node in program.nodes if deferred and node.name in deferred)
    for node in Selection(program, plan.options, plan.prior.objects).nodes:
        if type(node) is TriggerNode:
            wanted = node.resource.name in triggering
        elif type(node) is OutputNode and not node.config.path:
            wanted = True
        else:
            wanted = type(node) is CheckNode or (bool(unsettled) and has_conditions(node) and node.name in unsettled)
        if wanted and node not in held_back:
            seeds.append(node)
    return seeds
