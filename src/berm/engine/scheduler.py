"""Runs a graph of tasks, each once all that it needs has succeeded. Planning, applying and undoing all use it.

A task's action is synchronous and may return jobs, which are what `-parallelism` limits. A few workers run them all,
so a value that needs no provider costs a function call and not an asyncio task.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from typing import TypeAlias

from berm.diagnostics import BermError, Diagnostics

Job: TypeAlias = Callable[[], Awaitable[object]]
Action: TypeAlias = Callable[[], Sequence[Job] | None]


class Skip(Exception):
    """Ends a task without an error, though nothing that needs it will run."""


class Task:
    """With no action it is a barrier, which turns n*m edges into n+m."""

    __slots__ = ("action", "dependents", "done", "failed", "lane", "name", "waiting")

    def __init__(self, action: Action | None = None, name: object = "", lane: str = "") -> None:
        self.action = action
        self.name = name
        self.lane = lane
        """Jobs in one lane share that lane's concurrency limit, if it has one."""
        self.dependents: list[Task] = []
        self.waiting = 0
        self.done = False
        self.failed = False

    def needs(self, other: Task) -> None:
        other.dependents.append(self)
        self.waiting += 1

    def forget(self, other: Task) -> None:
        other.dependents.remove(self)
        self.waiting -= 1


class Scheduler:
    def __init__(
        self,
        parallelism: int,
        problems: Diagnostics,
        halted: Callable[[], object],
        limits: Mapping[str, int] = {},
        self_paced: Container[str] = (),
    ) -> None:
        """Nothing new starts once `halted` gives something true. Jobs in `self_paced` lanes take up no worker."""
        self._self_paced = self_paced
        self.failed = False
        self._idle = parallelism
        self._problems = problems
        self._halted = halted
        self._free = dict(limits)
        self._parked: dict[str, deque[tuple[Task, Job]]] = {lane: deque() for lane in limits}
        self._jobs: deque[tuple[Task, Job]] = deque()
        self._spare: deque[tuple[Task, Job]] = deque()
        self._workers: set[asyncio.Task[None]] = set()

    async def run(self, tasks: Iterable[Task]) -> None:
        self._start(deque([task for task in tasks if not task.waiting]))
        self._hire()
        try:
            while self._workers:
                finished, _ = await asyncio.wait(self._workers, return_when=asyncio.FIRST_EXCEPTION)
                self._workers -= finished
                for worker in finished:
                    worker.result()
        finally:
            for worker in self._workers:
                worker.cancel()

    def when_idle(self, jobs: Iterable[tuple[str, Job]]) -> None:
        """Work, with its lane, for workers that have nothing else to do. Nothing waits for it but `run` itself."""
        for lane, job in jobs:
            task = Task(lane=lane)
            task.waiting = 1
            self._spare.append((task, job))

    def _start(self, ready: deque[Task]) -> None:
        while ready and not self._halted():
            task = ready.popleft()
            try:
                jobs = task.action() if task.action else None
            except (BermError, Skip) as failure:
                self._fail(task, failure)
                continue
            if jobs:
                task.waiting = len(jobs)
                self._jobs.extend([(task, job) for job in jobs])
            else:
                self._finish(task, ready)

    def _finish(self, task: Task, ready: deque[Task]) -> None:
        task.done = True
        for dependent in task.dependents:
            dependent.waiting -= 1
            if not dependent.waiting:
                ready.append(dependent)

    def _fail(self, task: Task, failure: Exception) -> None:
        task.failed = True
        if isinstance(failure, BermError):
            self.failed = True
            self._problems.extend(failure.diagnostics)

    def _hire(self) -> None:
        if self._idle and (self._jobs or self._spare):
            self._idle -= 1
            self._workers.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        while (queue := self._jobs or self._spare) and not self._halted():
            task, job = queue.popleft()
            if task.lane in self._free:
                if not self._free[task.lane]:
                    self._parked[task.lane].append((task, job))
                    continue
                self._free[task.lane] -= 1
            if task.lane in self._self_paced:
                self._workers.add(asyncio.create_task(self._run_apart(task, job)))
            else:
                self._hire()
                await self._run(task, job)
        self._idle += 1

    async def _run_apart(self, task: Task, job: Job) -> None:
        await self._run(task, job)
        self._hire()

    async def _run(self, task: Task, job: Job) -> None:
        try:
            await job()
        except (BermError, Skip) as failure:
            self._fail(task, failure)
        if task.lane in self._free:
            self._free[task.lane] += 1
            if self._parked[task.lane]:
                self._jobs.appendleft(self._parked[task.lane].popleft())
        task.waiting -= 1
        if not task.waiting and not task.failed:
            ready: deque[Task] = deque()
            self._finish(task, ready)
            self._start(ready)
