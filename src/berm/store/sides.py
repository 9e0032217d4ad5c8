"""Where a state's journals and history go: beside it if the backend allows that, and otherwise in `.berm/`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from berm.store.backends.protocol import Side, SideDenied, Slot
from berm.store.errands import Errands
from berm.store.files import Folder

_PROBE = "probe"


class Sides:
    def __init__(self, slot: Slot, directory: Path) -> None:
        self._slot = slot
        self._directory = directory
        self._listing: list[str] | None = None
        """What was last found beside the state."""
        self._early_probe: Callable[[], bool] | None = None

    def probe_early(self, errands: Errands) -> None:
        side = self._slot.side
        if side is not None and "writable" not in vars(self):
            self._early_probe = errands.start(lambda: _takes_objects(side))

    @cached_property
    def writable(self) -> Side:
        """Found out once, by trying. A journal that could not be read back or removed would be worse than none."""
        side = self._slot.side
        if isinstance(side, Folder):
            return side
        early, self._early_probe = self._early_probe, None
        if side is None or (self._listing is None and self._list(side) is None):
            return self._local
        return side if (early() if early else _takes_objects(side)) else self._local

    @property
    def are_beside_state(self) -> bool:
        return self.writable is self._slot.side

    def named(self, prefix: str | tuple[str, ...], may_lag: bool = False) -> Iterator[tuple[Side, list[str]]]:
        """Each place that has objects whose names start so, with those names in order.

        With `may_lag`, the last listing serves in place of a new request.
        """
        side = self._slot.side
        for place in [side] if isinstance(side, Folder) else [side, self._local]:
            if place is None:
                continue
            is_known = may_lag and self._listing is not None and not isinstance(place, Folder)
            found = self._listing if is_known else self._list(place)
            if names := sorted(name for name in found or () if name.startswith(prefix)):
                yield place, names

    def describe(self, side: Side) -> str:
        return f"in {side.path}" if isinstance(side, Folder) else f"beside {self._slot.location}"

    def _list(self, side: Side) -> list[str] | None:
        """None if that is denied."""
        try:
            names = side.names()
        except SideDenied:
            return None
        if side is self._slot.side:
            self._listing = names
        return names

    @cached_property
    def _local(self) -> Folder:
        from hashlib import sha256

        return Folder(self._directory / ".berm" / "states" / sha256(self._slot.location.encode()).hexdigest()[:16])


def _takes_objects(side: Side) -> bool:
    try:
        side.put(_PROBE, b"Berm checks with this object that it may keep a journal here.\n")
        try:
            side.get(_PROBE)
        finally:
            side.delete([_PROBE])
    except SideDenied:
        return False
    return True
