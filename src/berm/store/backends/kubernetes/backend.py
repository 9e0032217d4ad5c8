"""The peers' Secret and Lease for each workspace, and Terraform's pieces for a state that outgrows one Secret.

Pieces cannot be replaced together. So a spare copy goes among the side objects first, and stands in for them if the
write is cut short.
"""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from berm.kubernetes.blocking import BlockingClient
from berm.store.backends import lock_records
from berm.store.backends.faults import Conflict, failed
from berm.store.backends.kubernetes.access import access_for
from berm.store.backends.kubernetes.api import Collection, Item, Metadata, split
from berm.store.backends.kubernetes.settings import KubernetesSettings, read_kubernetes_settings
from berm.store.backends.kubernetes.side import SideSecrets
from berm.store.backends.objects import GuardedState, Stored, workspace_list
from berm.store.backends.protocol import Backend, LockInfo

_LOCK_INFO = "app.terraform.io/lock-info"
_SPARE = "spare/"


def connect(settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    chosen = read_kubernetes_settings(settings, environment)
    return KubernetesBackend(BlockingClient(access_for(chosen, directory, environment)), chosen)


class KubernetesBackend:
    def __init__(self, client: BlockingClient, settings: KubernetesSettings) -> None:
        self._client = client
        self._settings = settings
        self._secrets = Collection(client, "v1", settings.namespace, "secrets")
        self._leases = Collection(client, "coordination.k8s.io/v1", settings.namespace, "leases")

    def slot(self, workspace: str) -> KubernetesSlot:
        settings = self._settings
        name = self._name(workspace)
        labels = settings.labels | {
            "tfstate": "true",
            "tfstateSecretSuffix": settings.secret_suffix,
            "tfstateWorkspace": workspace,
            "app.kubernetes.io/managed-by": "terraform",
        }
        location = f"kubernetes://{self._client.access.server.partition('//')[2]}/{settings.namespace}/{name}"
        return KubernetesSlot(self._secrets, _Lease(self._leases, f"lock-{name}", labels), name, labels, location)

    def workspaces(self) -> list[str]:
        return workspace_list(found.labels.get("tfstateWorkspace", "") for found in self._select(""))

    def delete_workspace(self, workspace: str) -> None:
        for found in self._select(f",tfstateWorkspace={workspace}"):
            self._secrets.delete(found.name)
        self._leases.delete(f"lock-{self._name(workspace)}")

    def close(self) -> None:
        self._client.close()

    def _name(self, workspace: str) -> str:
        return f"tfstate-{workspace}-{self._settings.secret_suffix}"

    def _select(self, more: str) -> list[Metadata]:
        selector = f"tfstate=true,tfstateSecretSuffix={self._settings.secret_suffix}{more}"
        return self._secrets.select(labelSelector=selector)


class KubernetesSlot:
    def __init__(self, secrets: Collection, lease: _Lease, name: str, labels: dict[str, str], location: str) -> None:
        self.location = location
        self.side = SideSecrets(secrets, name)
        self._secrets = secrets
        self._lease = lease
        self._name = name
        self._labels = labels
        self._head = Metadata(name)
        self._has_pieces = False
        self._state = GuardedState(location, self._fetch, self._store)

    def read(self) -> bytes | None:
        return self._state.read()

    def write(self, data: bytes) -> None:
        self._state.write(data)

    def lock(self, info: LockInfo) -> str:
        lock_records.take(self._lease, info)
        return info.id

    def holds(self, lock_id: str) -> bool:
        return (holder := self.holder()) is not None and holder.id == lock_id

    def unlock(self, lock_id: str) -> None:
        lock_records.release(self._lease, lock_id)

    def holder(self) -> LockInfo | None:
        found = self._lease.find()
        return found[0] if found else None

    def _fetch(self, known: Stored) -> Stored:
        # A reader with no lock may meet a write, and find neither the pieces nor the spare.
        for _ in range(3):
            head = self._secrets.get(self._name)
            if head is None:
                self._head = Metadata(self._name)
                return Stored()
            self._head = head.metadata
            if head.metadata.resource_version == known.version:
                return known
            first = head.data.get("tfstate", b"")
            data = self._assemble(first) if first else b""
            if data is None:
                data = self.side.get(_spare_name(first))
            if data is not None:
                return Stored(data, head.metadata.resource_version)
        raise failed("read", self.location, "its Secret is damaged, or a piece of it is missing")

    def _assemble(self, first: bytes) -> bytes | None:
        stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        try:
            parts = [stream.decompress(first)]
            while not stream.eof:
                self._has_pieces = True
                piece = self._secrets.get(self._piece_name(len(parts)))
                if piece is None:
                    return None
                parts.append(stream.decompress(piece.data.get("tfstate", b"")))
        except zlib.error:
            return None
        return b"".join(parts)

    def _store(self, data: bytes, version: str) -> str:
        first, *rest = split(gzip.compress(data, 6, mtime=0))
        if rest:
            self._has_pieces = True
            self.side.put(_spare_name(first), data)
        version = self._secrets.save(self._secret(replace(self._head, resource_version=version), first))
        for number, piece in enumerate(rest, 1):
            self._secrets.overwrite(self._secret(Metadata(self._piece_name(number)), piece))
        if self._has_pieces:
            number = len(rest) + 1
            while self._secrets.delete(self._piece_name(number)):
                number += 1
            self.side.delete([name for name in self.side.names() if name.startswith(_SPARE)])
            self._has_pieces = bool(rest)
        return version

    def _secret(self, metadata: Metadata, piece: bytes) -> Item:
        labels, annotations = metadata.labels | self._labels, metadata.annotations | {"encoding": "gzip"}
        return Item(replace(metadata, labels=labels, annotations=annotations), data={"tfstate": piece})

    def _piece_name(self, number: int) -> str:
        return f"{self._name}-part-{number}"


class _Lease:
    """Stays when the lock is released, with no holder."""

    def __init__(self, leases: Collection, name: str, labels: dict[str, str]) -> None:
        self._leases = leases
        self._name = name
        self._labels = labels

    def create(self, info: LockInfo) -> str:
        lease = self._leases.get(self._name) or Item(Metadata(self._name, labels=self._labels))
        if lease.spec.get("holderIdentity"):
            raise Conflict
        lease.spec["holderIdentity"] = info.id
        lease.metadata.annotations[_LOCK_INFO] = info.encode().decode()
        return self._leases.save(lease)

    def find(self) -> tuple[LockInfo, str] | None:
        lease = self._leases.get(self._name)
        if lease is None or not lease.spec.get("holderIdentity"):
            return None
        info = LockInfo.decode(lease.metadata.annotations.get(_LOCK_INFO, ""))
        return replace(info, id=lease.spec["holderIdentity"]), lease.metadata.resource_version

    def remove(self, version: str) -> None:
        if lease := self._leases.get(self._name):
            lease.spec.pop("holderIdentity", None)
            lease.metadata.annotations.pop(_LOCK_INFO, None)
            lease.metadata.resource_version = version
            self._leases.save(lease)


def _spare_name(first_piece: bytes) -> str:
    return _SPARE + sha256(first_piece).hexdigest()
