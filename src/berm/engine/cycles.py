"""Sorts a graph of steps, giving up the edges that may be given up where they would close a cycle."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from berm.diagnostics import error
from berm.engine.scheduler import Task

Edge = tuple[Task, Task]
"""The first comes before the second."""


def sort_dropping(tasks: Sequence[Task], worth: Callable[[Edge], int | None]) -> list[Task]:
    """The tasks in an order that can run. From a cycle goes the edge of least `worth`; None must stay."""
    waiting = {task: task.waiting for task in tasks}
    ready = [task for task in tasks if not task.waiting]
    ordered: list[Task] = []
    needs: dict[Task, list[Task]] = {}
    while True:
        while ready:
            task = ready.pop()
            ordered.append(task)
            del waiting[task]
            for dependent in task.dependents:
                waiting[dependent] -= 1
                if not waiting[dependent]:
                    ready.append(dependent)
        if not waiting:
            return ordered
        if not needs:
            for task in waiting:
                for dependent in task.dependents:
                    needs.setdefault(dependent, []).append(task)
        cycle = _a_cycle(waiting, needs)
        edge = min((each for each in cycle if worth(each) is not None), key=lambda each: worth(each) or 0, default=None)
        if edge is None:
            names = ", ".join(str(first.name) for first, _ in cycle if first.name)
            detail = f"These changes each have to wait for another: {names}. Apply some of them first, with -target."
            raise error("Cycle", detail)
        first, second = edge
        second.forget(first)
        needs[second].remove(first)
        waiting[second] -= 1
        if not waiting[second]:
            ready.append(second)


def _a_cycle(waiting: dict[Task, int], needs: dict[Task, list[Task]]) -> list[Edge]:
    task = next(reversed(waiting))
    path: dict[Task, Task] = {}
    while task not in path:
        path[task] = next(need for need in needs[task] if need in waiting)
        task = path[task]
    edges = [(need, dependent) for dependent, need in path.items()]
    return edges[list(path).index(task) :]
