"""Decides when a run's records are flushed and its state checkpointed, without holding up the event loop.

Records that arrive while a flush is under way share the next one. After the first failure no intent is accepted, so
that no change starts, but outcomes are still kept and written if they can be.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Protocol

from berm.diagnostics import BermError
from berm.model.state import Intent, Outcome, State
from berm.store.files import Folder
from berm.store.journal import Entry, Journal

# Handing a flush to a thread costs about as much as a flush that is this quick.
_INLINE_FLUSH_SECONDS = 0.001
# A checkpoint costs time in proportion to the state, so a large state gets them less often.
_CHECKPOINT_REST = 10


class Keeper(Protocol):
    """The blocking half of a run."""

    def check_lock(self) -> None: ...

    def checkpoint(self, snapshot: State, journal: Journal, count: int) -> None:
        """Store `snapshot`, which holds the first `count` entries."""

    def conclude(self, state: State, journal: Journal) -> None: ...


class Run:
    """The model's `Recording`."""

    def __init__(self, state: State, journal: Journal, keeper: Keeper, interval: float, state_is_journal: bool) -> None:
        """With `state_is_journal` the journal is only a local copy, and a create is durable once the state names it."""
        self.state = state
        self.id = journal.run
        self._journal = journal
        self._keeper = keeper
        self._interval = self._rest = interval
        self._state_is_journal = state_is_journal
        self._is_local = isinstance(journal.side, Folder) and not state_is_journal
        self._flush_seconds = 0.0
        self._checkpointed = self._widened = 0
        """How many entries the stored state holds, and how many it needs to have every dependency."""
        self._failure: Exception | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._flushes = _SharedWork(self._flush, self._fail)
        self._checkpoints = _SharedWork(self._checkpoint, self._fail)

    async def intend(self, intent: Intent) -> None:
        self._raise_failure()
        self.state.take(intent)
        self._journal.entries.append(Entry(intent))
        try:
            await (self._checkpoints if self._needs_checkpoint(intent) else self._flushes).wait()
            self._raise_failure()
        except BaseException:
            # The call will never be made, so there is nothing to doubt.
            self.record(Outcome((), intent.id))
            raise

    def record(self, outcome: Outcome) -> None:
        if self._state_is_journal and self._adds_dependencies(outcome):
            self._widened = len(self._journal.entries) + 1
        self.state.take(outcome)
        self._journal.entries.append(Entry(None, outcome))
        self._flushes.request()
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._rest, self._checkpoints.request)

    async def finish(self) -> None:
        self._cancel_timer()
        await self._checkpoints.idle()
        await self._flushes.idle()
        await asyncio.to_thread(self._keeper.conclude, self.state, self._journal)

    def _needs_checkpoint(self, intent: Intent) -> bool:
        """Without the local copy, a refresh still finds an update or a delete, but no new object or dependency."""
        return self._state_is_journal and (intent.action == "create" or self._widened > self._checkpointed)

    def _adds_dependencies(self, outcome: Outcome) -> bool:
        pairs = ((self.state.objects.get(address), new) for address, new in outcome.writes)
        return any(old and new and not set(old.dependencies).issuperset(new.dependencies) for old, new in pairs)

    async def _flush(self, awaited: bool) -> None:
        if self._is_local and self._flush_seconds < _INLINE_FLUSH_SECONDS:
            self._flush_now(awaited)
        else:
            await asyncio.to_thread(self._flush_now, awaited)

    def _flush_now(self, durable: bool) -> None:
        started = perf_counter()
        self._journal.flush(durable)
        if durable:
            self._flush_seconds += (perf_counter() - started - self._flush_seconds) / 8
            self._keeper.check_lock()

    async def _checkpoint(self, awaited: bool) -> None:
        self._cancel_timer()
        started, count = perf_counter(), len(self._journal.entries)
        await asyncio.to_thread(self._keeper.checkpoint, self.state.copy(), self._journal, count)
        self._checkpointed = count
        self._rest = max(self._interval, _CHECKPOINT_REST * (perf_counter() - started))

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _fail(self, failure: Exception) -> None:
        self._failure = self._failure or failure

    def _raise_failure(self) -> None:
        if isinstance(self._failure, BermError):
            raise BermError(*self._failure.diagnostics)
        if self._failure:
            raise self._failure


class _SharedWork:
    """Runs `work` one call at a time, and once for all who asked since the last call began."""

    def __init__(self, work: Callable[[bool], Awaitable[None]], fail: Callable[[Exception], None]) -> None:
        self._work = work
        self._fail = fail
        self._requested = False
        self._waiters: list[asyncio.Future[None]] = []
        self._task: asyncio.Task[None] | None = None

    def request(self) -> None:
        self._requested = True
        if self._task is None:
            self._task = asyncio.create_task(self._drain())

    def wait(self) -> asyncio.Future[None]:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self.request()
        return waiter

    async def idle(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

    async def _drain(self) -> None:
        while self._requested:
            waiters, self._waiters, self._requested = self._waiters, [], False
            try:
                await self._work(bool(waiters))
            except Exception as failure:
                self._fail(failure)
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        self._task = None
