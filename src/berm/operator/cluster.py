"""What the operator sees of the cluster: its own kinds everywhere, and Jobs in the namespaces that have any of them."""

from __future__ import annotations

import time
from threading import Event
from typing import Any

from berm.diagnostics import BermError
from berm.kubernetes.client import path_of
from berm.operator.api import Api
from berm.operator.jobs import RUN_LABEL, Job
from berm.operator.mirror import Mirror
from berm.operator.objects import RESOURCE_GROUP, STACK, VERSION, Managed, Object, api_version_of, plural_of

_DISCOVERY_SECONDS = 3


class Cluster:
    def __init__(self, api: Api) -> None:
        self.changed = Event()
        self.namespaces = Mirror(api, path_of("v1", "namespaces"), Object, self.changed)
        self.kinds: dict[str, Mirror[Managed]] = {}
        self.jobs: dict[str, Mirror[Job]] = {}
        self._api = api
        self._discovered = -float("inf")

    @property
    def is_current(self) -> bool:
        """Until then, an object might seem to have no dependents."""
        return bool(self.kinds) and all(each.is_current for each in self._essential())

    @property
    def failure(self) -> BermError | None:
        return next((each.failure for each in self._essential() if each.failure), None)

    def _essential(self) -> list[Mirror[Any]]:
        return [self.namespaces, *self.kinds.values()]

    def objects(self) -> list[Managed]:
        return [item for mirror in list(self.kinds.values()) for item in mirror.items()]

    def follow(self) -> None:
        """Starts and ends mirrors as kinds and namespaces come and go."""
        api = self._api
        if time.monotonic() - self._discovered > _DISCOVERY_SECONDS:
            served = (api.find(f"/apis/{RESOURCE_GROUP}/{VERSION}") or {}).get("resources", ())
            kinds = {STACK, *(each["kind"] for each in served if each["name"] == plural_of(each["kind"]))}
            for kind in kinds - self.kinds.keys():
                self.kinds[kind] = Mirror(api, path_of(api_version_of(kind), plural_of(kind)), Managed, self.changed)
            for kind in self.kinds.keys() - kinds:
                self.kinds.pop(kind).close()
            self._discovered = time.monotonic()
        namespaces = {item.metadata.namespace for item in self.objects()}
        for namespace in namespaces - self.jobs.keys():
            path = path_of("batch/v1", "jobs", namespace)
            self.jobs[namespace] = Mirror(api, path, Job, self.changed, {"labelSelector": RUN_LABEL})
        for namespace in self.jobs.keys() - namespaces:
            self.jobs.pop(namespace).close()
