"""Bounds what following names can make of a small file, in which each of forty values may repeat the last one twice."""

from __future__ import annotations

from berm.diagnostics import error
from berm.fleet.records import Plain

MAX_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 50


class Allowance:
    def __init__(self) -> None:
        self._left = MAX_VALUES

    def spend(self, value: Plain) -> Plain:
        """Gives `value` back, or raises `BermError`."""
        pending = [value]
        while pending and self._left >= 0:
            each = pending.pop()
            self._left -= 1 + (len(each) // _CHARACTERS_PER_VALUE if type(each) is str else 0)
            pending += each.values() if type(each) is dict else each if type(each) is list else ()
        if self._left < 0:
            raise error(f"It expands to more than {MAX_VALUES:,} values")
        return value
