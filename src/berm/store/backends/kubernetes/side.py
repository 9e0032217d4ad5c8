"""Side objects as Secrets. They have no labels, so no peer lists them, and a type that names their state.

An object too large for one Secret is written as pieces first, and then as the Secret that names them.
"""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Sequence
from hashlib import sha256

from berm.store.backends.faults import failed
from berm.store.backends.kubernetes.api import Collection, Item, Metadata, split
from berm.store.backends.objects import for_each

_NAME = "berm/name"
_PIECES = "berm/pieces"


class SideSecrets:
    def __init__(self, secrets: Collection, state_name: str) -> None:
        self._secrets = secrets
        self._state_name = state_name
        self._type = f"berm/v1.{state_name}"

    def names(self) -> list[str]:
        return [found.annotations[_NAME] for found in self._all() if _NAME in found.annotations]

    def get(self, name: str) -> bytes | None:
        head = self._secrets.get(self._head(name))
        if head is None:
            return None
        secrets = [head, *map(self._secrets.get, head.metadata.annotations.get(_PIECES, "").split())]
        try:
            return gzip.decompress(b"".join(secret.data.get("data", b"") for secret in secrets if secret))
        except (OSError, EOFError, zlib.error):
            raise failed("read", f"the Secret {head.metadata.name}", "it is damaged, or a piece is missing") from None

    def put(self, name: str, data: bytes) -> None:
        head = self._head(name)
        first, *rest = split(gzip.compress(data, 1, mtime=0))
        pieces = {f"{head}-{_digest(piece)}": piece for piece in rest}
        for piece_name, piece in pieces.items():
            self._secrets.overwrite(Item(Metadata(piece_name), self._type, {"data": piece}))
        order = " ".join(f"{head}-{_digest(piece)}" for piece in rest)
        metadata = Metadata(head, annotations={_NAME: name, _PIECES: order})
        self._secrets.overwrite(Item(metadata, self._type, {"data": first}))
        if rest:
            stale = (found.name for found in self._all() if found.name.startswith(f"{head}-"))
            for_each(self._secrets.delete, [stale_name for stale_name in stale if stale_name not in pieces])

    def delete(self, names: Sequence[str]) -> None:
        heads = {self._head(name) for name in names}
        for_each(self._secrets.delete, list(heads))
        for_each(self._secrets.delete, [found.name for found in self._all() if found.name.rpartition("-")[0] in heads])

    def _all(self) -> list[Metadata]:
        return self._secrets.select(fieldSelector=f"type={self._type}")

    def _head(self, name: str) -> str:
        return f"berm-{_digest(f'{self._state_name}/{name}'.encode())}"


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:24]
