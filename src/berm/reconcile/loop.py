"""Runs rounds until it is told to stop."""

from __future__ import annotations

import asyncio
import gc
import time
from collections.abc import Sequence

from berm.diagnostics import BermError
from berm.model.providers import Watch
from berm.reconcile.log import Log
from berm.reconcile.monitoring import Statistics
from berm.reconcile.pacing import pause
from berm.reconcile.rounds import Outcome, Reconciler

_FIGHT_SECONDS = 1
_FREE_FIGHTS = 3


class Loop:
    def __init__(self, reconciler: Reconciler, interval: float, log: Log) -> None:
        self.statistics = Statistics()
        self._reconciler = reconciler
        self._interval = interval
        self._log = log
        self._is_stopping = False
        self._watch_failure = ""

    def stop(self) -> bool:
        """False if no plan or apply has to wind down first, so that the caller may end the loop at once."""
        self._is_stopping = True
        return self._reconciler.interrupt()

    def once(self) -> Outcome:
        began = time.monotonic()
        outcome = self._reconciler.round()
        self.statistics.add(outcome, time.monotonic() - began)
        self._log.outcome(outcome)
        return outcome

    def run(self) -> None:
        failures = fights = 0
        while not self._is_stopping:
            outcome = self.once()
            failures = failures + 1 if outcome.failed else 0
            # A round's objects refer to one another, and the command line has made collections rare.
            gc.collect()
            if self._is_stopping:
                return
            began = time.monotonic()
            is_woken = self._wait(outcome.watches, pause(self._interval, failures))
            # Something that changes an object back at once must not draw Berm into a race.
            fights = fights + 1 if is_woken and time.monotonic() - began < _FIGHT_SECONDS else 0
            if fights > _FREE_FIGHTS:
                time.sleep(min(self._interval, pause(_FIGHT_SECONDS, fights - _FREE_FIGHTS)))

    def _wait(self, watches: Sequence[Watch], seconds: float) -> bool:
        """Whether a watch ended it early. Without working watches, the interval alone finds drift."""
        deadline = time.monotonic() + seconds
        try:
            if watches:
                return asyncio.run(_first_of(watches, seconds))
        except BermError as failure:
            if str(failure) != self._watch_failure:
                self._watch_failure = str(failure)
                self._log.say(f"Cannot watch, so drift waits for the interval. {failure}")
        time.sleep(max(0, deadline - time.monotonic()))
        return False


async def _first_of(watches: Sequence[Watch], seconds: float) -> bool:
    """`asyncio.run` cancels the others."""
    tasks = [asyncio.ensure_future(watch()) for watch in watches]
    done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*done)
    return bool(done)
