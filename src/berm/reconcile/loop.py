"""Runs rounds until it is told to stop."""

from __future__ import annotations

import gc
import time

from berm.reconcile.log import Log
from berm.reconcile.monitoring import Statistics
from berm.reconcile.pacing import pause
from berm.reconcile.rounds import Outcome, Reconciler


class Loop:
    def __init__(self, reconciler: Reconciler, interval: float, log: Log) -> None:
        self.statistics = Statistics()
        self._reconciler = reconciler
        self._interval = interval
        self._log = log
        self._is_stopping = False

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
        failures = 0
        while not self._is_stopping:
            failures = failures + 1 if self.once().failed else 0
            # A round's objects refer to one another, and the command line has made collections rare.
            gc.collect()
            if not self._is_stopping:
                time.sleep(pause(self._interval, failures))
