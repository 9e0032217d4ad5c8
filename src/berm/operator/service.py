"""The operator's process: follows the cluster, and while it is the leader, sweeps it whenever something changes."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from berm.diagnostics import BermError
from berm.operator.api import Api
from berm.operator.cluster import Cluster
from berm.operator.controller import Controller
from berm.operator.election import Election
from berm.reconcile.monitoring import metric

_TICK_SECONDS = 1
_GATHER_SECONDS = 0.1
_FAILURE_PAUSE_SECONDS = 5


class Operator:
    def __init__(self, api: Api, namespace: str, image: str, max_runs: int, say: Callable[[str], None]) -> None:
        self._cluster = Cluster(api)
        self._election = Election(api, namespace, f"{os.uname().nodename}-{os.urandom(4).hex()}")
        self._controller = Controller(api, self._cluster, image, max_runs, say)
        self._say = say
        self._was_leader = False

    def is_ready(self) -> bool:
        return self._cluster.is_current

    def metrics(self) -> str:
        ready = Counter(str(item.is_ready).lower() for item in self._cluster.objects())
        runs = dict(self._controller.finished)
        return (
            metric("berm_operator_leader", "gauge", "1 on the replica that acts.", int(self._election.is_leader))
            + metric("berm_operator_objects", "gauge", "Stacks and cloud resources.", ready, "ready")
            + metric("berm_operator_runs_total", "counter", "Finished runs, by result.", runs, "result")
        )

    def run(self) -> None:
        """Ends only by an exception."""
        try:
            while True:
                self._cluster.changed.wait(_TICK_SECONDS)
                time.sleep(_GATHER_SECONDS)
                self._cluster.changed.clear()
                try:
                    self._tick()
                except BermError as failure:
                    self._say(str(failure))
                    time.sleep(_FAILURE_PAUSE_SECONDS)
        finally:
            with suppress(BermError):
                self._election.resign()

    def _tick(self) -> None:
        self._cluster.follow()
        if (is_leader := self._election.leads()) != self._was_leader:
            self._was_leader = is_leader
            self._say("Leading" if is_leader else "No longer leading")
        if failure := self._cluster.failure:
            raise BermError(*failure.diagnostics)
        if is_leader and self._cluster.is_current:
            self._controller.sweep(self._election.leads)
