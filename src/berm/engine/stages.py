"""Orders the instances of a module that refer to nothing, by the stages that their provider gives them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise

from berm.engine.scheduler import Task


def stage_edges(tasks: list[Task], staged: Iterable[tuple[Hashable, int, Task]]) -> Iterator[tuple[Task, Task]]:
    """Within each group, every task of a lower stage goes first. Stage 0 is outside the order. Adds its barriers."""
    groups: dict[Hashable, dict[int, list[Task]]] = {}
    for group, stage, task in staged:
        if stage:
            groups.setdefault(group, {}).setdefault(stage, []).append(task)
    for stages in groups.values():
        for earlier, later in pairwise(sorted(stages)):
            barrier = Task()
            tasks.append(barrier)
            yield from ((task, barrier) for task in stages[earlier])
            yield from ((barrier, task) for task in stages[later])
