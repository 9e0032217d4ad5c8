"""Starts each task of an outline when its turn comes, until all are done or one has failed.

A local command gets a thread. The engine works on one state, so the tasks that need it and are ready together are
handed over together, on the caller's thread. Whichever thread ends a task starts what follows it, under one mutex.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics, error
from berm.engine.context import Interrupt
from berm.model.events import Listener, OutlineStarted, PartChanged, PartStatus
from berm.model.plans import Outline

Command: TypeAlias = Callable[[Callable[[], bool]], None]
"""Is given a function that says whether to give up."""
Finish: TypeAlias = Callable[[str, BermError | None], None]
_POLL_SECONDS = 0.1


class Scheduler:
    def __init__(
        self,
        outline: Outline,
        commands: Mapping[str, Command],
        record: Callable[[str], None],
        listener: Listener,
        interrupt: Interrupt,
    ) -> None:
        """`record` makes it durable that the task with this path is done."""
        self._outline = outline
        self._commands = commands
        self._record = record
        self._listener = listener
        self._interrupt = interrupt
        self._own_interrupts = 0
        self._parts = {each.path: each for each in outline.walk()}
        self._status: dict[str, PartStatus] = {path: "done" for path, each in self._parts.items() if each.done}
        self._began: dict[str, float] = {}
        self._deadlines: dict[str, float] = {}
        self._waiting: list[str] = []
        self._threads: list[threading.Thread] = []
        self._changed = threading.Condition()
        self._problems = Diagnostics()
        self._bug: BaseException | None = None

    def run(self, use_engine: Callable[[Sequence[str], Finish], None]) -> Diagnostics:
        """`use_engine` does some tasks, and calls its second argument for each of them."""
        self._listener(OutlineStarted(self._outline))
        try:
            while paths := self._next_batch():
                with self._interrupting_at(min(map(self._deadlines.__getitem__, paths))):
                    use_engine(paths, self._finish)
        except BaseException as cause:
            self._bug = cause
        for thread in self._threads:
            thread.join()
        if self._bug:
            raise self._bug
        if self._status.get(self._outline.path) != "done" and not self._problems:
            self._problems.error("Interrupted", "The plan was stopped before its end.")
        return self._problems

    @property
    def _is_halted(self) -> bool:
        return bool(self._problems or self._interrupt.count or self._bug)

    def _next_batch(self) -> list[str]:
        with self._changed:
            while True:
                while self._is_halted and self._waiting:
                    self._set(self._waiting.pop(), "stopped")
                if self._advance(self._outline, math.inf) != "running" or self._bug:
                    return []
                if self._waiting and not self._is_halted:
                    paths, self._waiting = self._waiting, []
                    return paths
                self._changed.wait(_POLL_SECONDS)

    def _advance(self, part: Outline, deadline: float) -> PartStatus:
        path = part.path
        if path not in self._status:
            if self._is_halted:
                return "pending"
            self._start(part, deadline)
        if part.is_task or self._status[path] != "running":
            return self._status[path]
        below = []
        for child in part.children:
            below.append(self._advance(child, self._deadlines[path]))
            if below[-1] != "done" and not part.parallel:
                break
        if "running" not in below:
            self._set(path, "failed" if "failed" in below else "done" if {*below} <= {"done"} else "stopped")
        return self._status[path]

    def _start(self, part: Outline, deadline: float) -> None:
        path = part.path
        self._began[path] = time.monotonic()
        self._deadlines[path] = min(deadline, self._began[path] + (part.timeout or math.inf))
        self._set(path, "running")
        if path in self._commands:
            self._threads.append(threading.Thread(target=self._run_command, args=(path,), daemon=True))
            self._threads[-1].start()
        elif part.is_task:
            self._waiting.append(path)

    def _run_command(self, path: str) -> None:
        def must_end() -> bool:
            return self._is_late(path) or self._interrupt.count - self._own_interrupts > 1 or self._bug is not None

        try:
            try:
                self._commands[path](must_end)
            except BermError as failure:
                self._finish(path, failure)
            else:
                self._finish(path, None)
        except BaseException as cause:
            self._bug = cause

    def _finish(self, path: str, failure: BermError | None) -> None:
        with self._changed:
            if failure is None:
                try:
                    self._record(path)
                except BermError as cause:
                    failure = cause
            elif self._is_late(path):
                detail = f"{path} was ended because its time, or that of its step, phase or plan, ran out."
                failure = error("Timed out", detail, self._parts[path].span)
            for each in failure.diagnostics if failure else ():
                placed = each if each.span or each.address else replace(each, span=self._parts[path].span)
                self._problems += [placed] if placed not in self._problems else []
            self._set(path, "failed" if failure else "done")
            self._advance(self._outline, math.inf)
            self._changed.notify()

    def _is_late(self, path: str) -> bool:
        return time.monotonic() >= self._deadlines[path]

    def _set(self, path: str, status: PartStatus) -> None:
        self._status[path] = status
        self._listener(PartChanged(path, self._parts[path].kind, status, time.monotonic() - self._began[path]))

    @contextmanager
    def _interrupting_at(self, deadline: float) -> Iterator[None]:
        def stop_providers() -> None:
            self._own_interrupts += 2
            self._interrupt.request()
            self._interrupt.request()

        timer = threading.Timer(deadline - time.monotonic(), stop_providers)
        if deadline < math.inf:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()
