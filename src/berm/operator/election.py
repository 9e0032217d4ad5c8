"""Leader election on a Lease. A rival's term is timed on this process's clock, so clocks need not agree."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import UTC, datetime

from berm.kubernetes.client import path_of
from berm.operator.api import Api, Document

LEASE = "berm-operator"
TERM_SECONDS = 15
_RENEW_SECONDS = 2
_LEASES = ("coordination.k8s.io/v1", "leases")


class Election:
    def __init__(self, api: Api, namespace: str, identity: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._api = api
        self._namespace = namespace
        self._identity = identity
        self._clock = clock
        self._path = path_of(*_LEASES, namespace, LEASE)
        self._held: Document | None = None
        self._tried = -float("inf")
        self._seen_version, self._seen_at = "", 0.0

    @property
    def is_leader(self) -> bool:
        """It stops being true well before a rival may take over."""
        return self._held is not None and self._clock() - self._tried < TERM_SECONDS / 2

    def leads(self) -> bool:
        """Takes or renews the lease if that is due. Call it before each action."""
        if self._clock() - self._tried >= _RENEW_SECONDS:
            began = self._clock()
            try:
                self._held = self._claim()
            except BaseException:
                self._held = None
                raise
            finally:
                self._tried = began
        return self.is_leader

    def resign(self) -> None:
        held, self._held = self._held, None
        if held:
            held["spec"]["holderIdentity"] = ""
            self._api.request_unless((404, 409), "PUT", self._path, held)

    def _claim(self) -> Document | None:
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": TERM_SECONDS, "renewTime": renewed}
        lease = self._api.find(self._path)
        if lease is None:
            new = {"metadata": {"name": LEASE}, "spec": spec}
            return self._api.request_unless((409,), "POST", path_of(*_LEASES, self._namespace), new)
        if (version := lease["metadata"]["resourceVersion"]) != self._seen_version:
            self._seen_version, self._seen_at = version, self._clock()
        is_rivals = lease["spec"].get("holderIdentity", "") not in ("", self._identity)
        if is_rivals and self._clock() - self._seen_at < TERM_SECONDS:
            return None
        return self._api.request_unless((404, 409), "PUT", self._path, lease | {"spec": spec})
