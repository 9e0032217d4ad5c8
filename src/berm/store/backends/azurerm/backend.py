"""Where the peers keep each workspace in a container, and their lock: a lease, described in the blob's metadata.

Only a blob can be leased, so locking a new workspace leaves an empty one, which every tool reads as no state.
"""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from berm.diagnostics import BermError
from berm.store.backends.azurerm.container import Container
from berm.store.backends.azurerm.settings import AzureSettings, read_azure_settings
from berm.store.backends.faults import Conflict
from berm.store.backends.objects import ABSENT, GuardedState, ObjectSide, workspace_list
from berm.store.backends.protocol import DEFAULT_WORKSPACE, Backend, LockHeld, LockInfo

_LOCK_INFO = "terraformlockid"


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    chosen = read_azure_settings(settings, environment)
    return AzureBackend(Container(chosen, directory, environment), chosen)


class AzureBackend:
    def __init__(self, container: Container, settings: AzureSettings) -> None:
        self._container = container
        self._settings = settings
        self._prefix = f"{settings.key}env:"

    def slot(self, workspace: str) -> AzureSlot:
        key = self._settings.key
        if workspace == DEFAULT_WORKSPACE:
            return AzureSlot(self._container, key, f"{key}.berm/", self._settings.snapshot)
        # Not under the workspace's own name, where the peers would list a folder as a workspace.
        return AzureSlot(
            self._container, self._prefix + workspace, f"{key}.berm:{workspace}:/", self._settings.snapshot
        )

    def workspaces(self) -> list[str]:
        keys = self._container.keys(self._prefix, with_empty=False)
        return workspace_list(key.removeprefix(self._prefix) for key in keys)

    def delete_workspace(self, workspace: str) -> None:
        self._container.remove(self._prefix + workspace)

    def close(self) -> None:
        self._container.close()


class AzureSlot:
    def __init__(self, container: Container, key: str, side_prefix: str, takes_snapshots: bool) -> None:
        self.location = container.place(key)
        self.side = ObjectSide(container, side_prefix)
        self._container = container
        self._key = key
        self._takes_snapshots = takes_snapshots
        self._lease_id: str | None = None
        self._state = GuardedState(self.location, lambda known: container.get(key), self._store)

    def read(self) -> bytes | None:
        return self._state.read()

    def write(self, data: bytes) -> None:
        self._state.write(data)

    def lock(self, info: LockInfo) -> str:
        container = self._container
        if container.describe(self._key) is None:
            with suppress(Conflict):
                container.put(self._key, b"", ABSENT)
        if not container.lease(self._key, info.id):
            raise LockHeld(self.holder() or LockInfo())
        try:
            metadata = self._metadata() | {_LOCK_INFO: b64encode(info.encode()).decode()}
            if not container.set_metadata(self._key, metadata, info.id):
                raise LockHeld(LockInfo())
        except BermError:
            with suppress(BermError):
                container.release(self._key, info.id)
            raise
        self._lease_id = info.id
        return info.id

    def holds(self, lock_id: str) -> bool:
        return (holder := self.holder()) is not None and holder.id == lock_id

    def unlock(self, lock_id: str) -> None:
        if lock_id == self._lease_id:
            self._lease_id = None
        found = self._container.describe(self._key)
        holder = _holder(found)
        if holder is None:
            return
        others = {name: value for name, value in found.metadata.items() if name.lower() != _LOCK_INFO}
        # A holder that died before it described itself has a lease with no id in the metadata.
        may_match = holder.id == lock_id or (not holder.id and len(lock_id) == 36)
        if not (lock_id and may_match and self._container.set_metadata(self._key, others, lock_id)):
            raise LockHeld(holder)
        self._container.release(self._key, lock_id)

    def holder(self) -> LockInfo | None:
        return _holder(self._container.describe(self._key))

    def _metadata(self) -> dict[str, str]:
        found = self._container.describe(self._key)
        return {name.lower(): value for name, value in found.metadata.items()} if found else {}

    def _store(self, data: bytes, version: str) -> str:
        if self._takes_snapshots:
            self._container.snapshot(self._key)
        # A write replaces the metadata too, and with it the lock's description.
        return self._container.put(self._key, data, version, metadata=self._metadata(), lease=self._lease_id)


def _holder(properties: Any) -> LockInfo | None:
    if properties is None or properties.lease.status != "locked":
        return None
    described = next((value for name, value in properties.metadata.items() if name.lower() == _LOCK_INFO), "")
    try:
        return LockInfo.decode(b64decode(described))
    except ValueError:
        return LockInfo()
