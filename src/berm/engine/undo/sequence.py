"""The order of a rollback: what is new goes dependents first, and what was deleted returns dependencies first."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

from berm.engine.cycles import Edge, sort_dropping
from berm.engine.scheduler import Job, Task
from berm.engine.stages import stage_edges
from berm.engine.undo.rules import attributes_of, identifiers
from berm.model.runs import UndoStep

Part: TypeAlias = Literal["revert", "remove", "recreate", "restore"]
Perform: TypeAlias = Callable[[UndoStep, Part], Awaitable[bool]]


class UndoSequence:
    """No task here ever fails, so that some edges can pass a failure on while others only order."""

    def __init__(
        self, steps: Sequence[UndoStep], perform: Perform, blocked: Callable[[UndoStep, UndoStep], None]
    ) -> None:
        self.tasks: list[Task] = []
        self._perform = perform
        self._blocked = blocked
        self._relies_on: dict[Task, list[Task]] = {}
        self._broken: dict[Task, UndoStep] = {}
        self._barriers: dict[tuple[str, str], Task] = {}
        self._preferences: set[Edge] = set()
        self._gates: dict[Task, str] = {}
        """The barriers behind which a resource waits for its dependents, with their kinds."""
        parts = [(step, part, self._task(step, part)) for step in steps for part in _parts(step)]
        self._removals = {task for _, part, task in parts if part == "remove"}
        self._connect(parts)
        # What comes back has to work again, so it returns in the order in which it was first made.
        returning = [(s.effect.address.module, s.effect.stage, task) for s, part, task in parts if part != "remove"]
        self._preferences.update(self._edge(*edge, relies=False) for edge in stage_edges(self.tasks, returning))
        sort_dropping(self.tasks, self._worth)

    def _worth(self, edge: Edge) -> int:
        """A rollback has to run, so a cycle gives up whichever of its edges matters least."""
        first, second = edge
        if edge in self._preferences:
            return 0
        if self._gates.get(second) == "removal may start" and first not in self._removals:
            return 1
        return 2 if second in self._gates else 3

    def _task(self, step: UndoStep | None = None, part: Part = "restore") -> Task:
        task = Task(lane=step.effect.address.type if step else "")
        task.action = partial(self._start, task, step, part)
        self.tasks.append(task)
        return task

    def _start(self, task: Task, step: UndoStep | None, part: Part) -> list[Job]:
        cause = next((self._broken[each] for each in self._relies_on.get(task, ()) if each in self._broken), None)
        if cause:
            self._broken[task] = cause
            if step and cause is not step:
                self._blocked(step, cause)
        return [partial(self._run, task, step, part)] if step and not cause else []

    async def _run(self, task: Task, step: UndoStep, part: Part) -> None:
        if not await self._perform(step, part):
            self._broken[task] = step

    def _edge(self, first: Task, second: Task, relies: bool = True) -> Edge:
        second.needs(first)
        if relies:
            self._relies_on.setdefault(second, []).append(first)
        return first, second

    def _barrier(self, kind: str, name: str) -> Task:
        if (kind, name) not in self._barriers:
            self._barriers[kind, name] = self._task()
        return self._barriers[kind, name]

    def _connect(self, parts: list[tuple[UndoStep, Part, Task]]) -> None:
        halves: dict[int, Task] = {}
        for step, part, task in parts:
            name, source = step.effect.address.declaration, str(_provider(step))
            if part == "recreate":
                self._edge(task, self._barrier("is back", name))
                # The old object may be the new one under another address, so the new one goes first.
                self._preferences.add(self._edge(self._barrier("removals", source), task, relies=False))
            else:
                # Dependents can take their old values only once there is something with the old id to refer to.
                renames = part == "revert" and _was_renamed(step)
                kind = "removal may start" if part == "remove" or renames else "may start"
                start = self._barrier(kind, name)
                self._gates[start] = kind
                self._edge(start, task)
                if renames:
                    self._edge(task, self._barrier("is back", name))
                if part == "remove":
                    self._preferences.add(self._edge(task, self._barrier("removals", source), relies=False))
                else:
                    self._edge(task, self._barrier("is reverted", name))
            if id(step) in halves:
                self._edge(halves[id(step)], task)
            halves[id(step)] = task
        names = {step.effect.address.declaration for step, _, _ in parts}
        for step, part, task in parts:
            if part != "recreate" and step.current:
                for name in names.intersection(step.current.dependencies):
                    for kind in ("may start", "removal may start"):
                        if later := self._barriers.get((kind, name)):
                            self._edge(task, later)
            if part != "remove" and step.effect.before:
                for name in names.intersection(step.effect.before.dependencies):
                    if earlier := self._barriers.get(("is back", name)):
                        self._edge(earlier, task)
                    if part == "recreate" and (earlier := self._barriers.get(("is reverted", name))):
                        self._preferences.add(self._edge(earlier, task, relies=False))


def _was_renamed(step: UndoStep) -> bool:
    before, now = attributes_of(step.effect.before), attributes_of(step.current)
    return step.effect.action == "update" and not identifiers(before) <= identifiers(now)


def _provider(step: UndoStep) -> object:
    stored = step.current or step.effect.before
    return stored and stored.provider.source


def _parts(step: UndoStep) -> tuple[Part, ...]:
    if step.how == "replace":
        return ("recreate", "remove") if step.effect.action == "create-delete" else ("remove", "recreate")
    return () if step.how == "leave" else (step.how,)
