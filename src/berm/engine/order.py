"""The order of an apply's deletes among its other steps. Creates and updates get theirs from the configuration.

The edges are Terraform's, so every order that Berm picks is one that Terraform could have picked. Within them, what
can be removed at once goes first, and what cannot be brought back goes last.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from berm.engine.cycles import Edge, sort_dropping
from berm.engine.scheduler import Task
from berm.model.addresses import ModuleInstance, ProviderAddress, ProviderSource, module_path
from berm.model.plans import Change
from berm.model.state import StoredObject


class Step(Struct, frozen=True, gc=False):
    task: Task
    change: Change
    stored: StoredObject | None


class Stretch(Struct, frozen=True, gc=False):
    """Steps that others can be put before or after with one edge."""

    start: Task
    end: Task


def stretch(tasks: list[Task], parts: Sequence[Stretch]) -> Stretch:
    """Adds any barriers that it makes to `tasks`."""
    if len(parts) == 1:
        return parts[0]
    start, end = Task(), Task()
    tasks += (start, end)
    for part in parts:
        part.start.needs(start)
        end.needs(part.end)
    return Stretch(start, end)


class Cohort(Struct, frozen=True, gc=False):
    """A resource's steps in one module instance that have the same stored dependencies, and so the same edges."""

    declaration: str
    module: ModuleInstance
    provider: ProviderAddress
    dependencies: tuple[str, ...]
    after_creates: bool
    steps: Stretch


class Cohorts:
    def __init__(self, tasks: list[Task], steps: Iterable[Step], deleting: bool) -> None:
        grouped: dict[tuple[str, ModuleInstance, ProviderAddress, tuple[str, ...], bool], list[Stretch]] = {}
        for step in steps:
            address, dependencies = step.change.address, step.stored.dependencies if step.stored else ()
            key = (
                address.declaration,
                address.module,
                step.change.provider,
                dependencies,
                deleting and _after_creates(step),
            )
            grouped.setdefault(key, []).append(Stretch(step.task, step.task))
        self.all = [Cohort(*key, stretch(tasks, parts)) for key, parts in grouped.items()]
        self.named: dict[str, list[Cohort]] = {}
        self._in_module: dict[tuple[str, ModuleInstance], list[Cohort]] = {}
        for cohort in self.all:
            self.named.setdefault(cohort.declaration, []).append(cohort)
            self._in_module.setdefault((cohort.declaration, cohort.module), []).append(cohort)
        self._tasks = tasks
        self._merged: dict[str, list[Cohort]] = {}

    def seen_from(self, cohort: Cohort, name: str) -> list[Cohort]:
        """Different instances of one module have nothing to do with each other."""
        found = self.named[name]
        if found[0].module == cohort.module and len(found) == 1:
            return found
        if module_path(found[0].module) == module_path(cohort.module):
            return self._in_module.get((name, cohort.module), [])
        if name not in self._merged:
            alike: dict[tuple[ProviderAddress, bool], list[Stretch]] = {}
            for each in found:
                alike.setdefault((each.provider, each.after_creates), []).append(each.steps)
            self._merged[name] = [
                Cohort(name, found[0].module, provider, (), after_creates, stretch(self._tasks, parts))
                for (provider, after_creates), parts in alike.items()
            ]
        return self._merged[name]

    def nearest(self, cohort: Cohort) -> list[str]:
        """Stored dependencies are transitive. Leaving out those behind another keeps a long chain's edges linear."""
        remaining = self.named.keys() & cohort.dependencies
        remaining.discard(cohort.declaration)
        if len(remaining) < 2:
            return list(remaining)
        chosen = []
        while remaining:
            name = max(remaining, key=lambda each: len(self.named[each][0].dependencies))
            chosen.append(name)
            remaining.remove(name)
            through = self.named[name][0]
            if not through.dependencies:
                return chosen + list(remaining)
            if through.module in ((), cohort.module):
                remaining.difference_update(through.dependencies)
        return chosen


def _after_creates(step: Step) -> bool:
    if step.change.action != "delete":
        return step.change.action == "create-delete"
    return bool(step.change.address.deposed or (step.stored and step.stored.create_before_destroy))


def order_deletes(tasks: list[Task], writes: list[Step], deletes: list[Step], destroying: bool) -> None:
    """`tasks` are all of the apply's, with the configuration's edges in place."""
    if not deletes:
        return
    removing, making = Cohorts(tasks, deletes, True), Cohorts(tasks, writes, False)
    # By their first tasks. There can be as many as the state lists dependencies, too many to keep as pairs.
    across_providers: dict[Task, list[Task]] = {}
    reversed_edges: dict[Task, list[Task]] = {}

    def before(first: Cohort, second: Cohort, is_reversed: bool = False) -> None:
        end, start = first.steps.end, second.steps.start
        start.needs(end)
        if not destroying and first.provider != second.provider:
            across_providers.setdefault(end, []).append(start)
        elif is_reversed:
            reversed_edges.setdefault(end, []).append(start)

    def between(delete: Cohort, write: Cohort) -> None:
        if delete.after_creates:
            before(write, delete, is_reversed=True)
        else:
            before(delete, write)

    def worth(edge: Edge) -> int | None:
        kinds = (across_providers, reversed_edges)
        return next((rank for rank, kind in enumerate(kinds) if edge[1] in kind.get(edge[0], ())), None)

    for cohort in removing.all:
        for name in removing.nearest(cohort):
            for dependency in removing.seen_from(cohort, name):
                before(cohort, dependency)
        for name in making.named.keys() & cohort.dependencies if writes else ():
            for dependency in making.seen_from(cohort, name):
                between(cohort, dependency)
    for cohort in making.all:
        for name in removing.named.keys() & cohort.dependencies:
            for dependency in removing.seen_from(cohort, name):
                between(dependency, cohort)
    ordered = sort_dropping(tasks, worth)
    late = _put_off(tasks, ordered, writes, deletes)
    if writes:
        _bring_forward(tasks, ordered, writes, deletes, late)


def _upstream_of(marked: set[Task], ordered: list[Task]) -> set[Task]:
    """The tasks that any marked one has to wait for."""
    found: set[Task] = set()
    for task in reversed(ordered):
        if not (marked.isdisjoint(task.dependents) and found.isdisjoint(task.dependents)):
            found.add(task)
    return found


def _downstream_of(marked: set[Task], ordered: list[Task]) -> set[Task]:
    found: set[Task] = set()
    for task in ordered:
        if task in marked or task in found:
            found.update(task.dependents)
    return found


def _put_off(tasks: list[Task], ordered: list[Task], writes: list[Step], deletes: list[Step]) -> set[Task]:
    """Deposed objects and pets go last, so that a failure elsewhere finds them still there."""
    # A new pet may be the old one under another address, and could not be made while that exists.
    making_pets = {step.change.provider.source for step in writes if step.change.pet and step.change.action != "update"}
    late = {
        step.task
        for step in deletes
        if step.change.address.deposed
        or step.change.put_off
        or step.change.action == "create-delete"
        or (step.change.pet and step.change.provider.source not in making_pets)
    }
    if late:
        late -= _upstream_of({step.task for step in (*writes, *deletes)} - late, ordered)
        behind = _downstream_of(late, ordered)
        rest = Task()
        tasks.append(rest)
        for task in ordered:
            if task in late:
                task.needs(rest)
            elif task not in behind:
                rest.needs(task)
    return late


def _bring_forward(
    tasks: list[Task], ordered: list[Task], writes: list[Step], deletes: list[Step], late: set[Task]
) -> None:
    """What is removed under one address is often made again under another, so it has to be gone first."""
    blocked = _downstream_of({step.task for step in writes}, ordered) | late
    early = [step for step in deletes if step.change.action == "delete" and step.task not in blocked]
    removed: dict[ProviderSource, Task] = {}
    for step in early:
        if step.change.provider.source not in removed:
            tasks.append(removed.setdefault(step.change.provider.source, Task()))
        removed[step.change.provider.source].needs(step.task)
    first = {step.task for step in early}
    first |= _upstream_of(first, ordered) if first else set()
    for step in (*writes, *deletes):
        if step.task not in first and step.change.provider.source in removed:
            step.task.needs(removed[step.change.provider.source])
