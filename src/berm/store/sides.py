"""Where a state's journals and history go: beside it if the backend allows that, and otherwise in `.berm/`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from berm.store.backends.protocol import Side, SideDenied, Slot
from berm.store.files import Folder

_PROBE = "probe"


class Sides:
    def __init__(self, slot: Slot, directory: Path) -> None:
        self._slot = slot
        self._directory = directory
        self._may_list = False

    @cached_property
    def writable(self) -> Side:
        """Found out once, by trying. A journal that could not be read back or removed would be worse than none."""
        side = self._slot.side
        if isinstance(side, Folder):
            return side
        if side is not None:
            try:
                if not self._may_list:
                    side.names()
                side.put(_PROBE, b"Berm checks with this object that it may keep a journal here.\n")
                try:
                    side.get(_PROBE)
                finally:
                    side.delete([_PROBE])
            except SideDenied:
                return self._local
            return side
        return self._local

    @property
    def are_beside_state(self) -> bool:
        return self.writable is self._slot.side

    def named(self, prefix: str | tuple[str, ...]) -> Iterator[tuple[Side, list[str]]]:
        """Each place that has objects whose names start so, with those names in order."""
        side = self._slot.side
        for place in [side] if isinstance(side, Folder) else [side, self._local]:
            try:
                names = [] if place is None else sorted(name for name in place.names() if name.startswith(prefix))
            except SideDenied:
                continue
            self._may_list |= place is side
            if place is not None and names:
                yield place, names

    def describe(self, side: Side) -> str:
        return f"in {side.path}" if isinstance(side, Folder) else f"beside {self._slot.location}"

    @cached_property
    def _local(self) -> Folder:
        from hashlib import sha256

        return Folder(self._directory / ".berm" / "states" / sha256(self._slot.location.encode()).hexdigest()[:16])
