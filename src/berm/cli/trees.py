"""Draws the tree of module calls, for `providers` and `modules`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

Branch: TypeAlias = tuple[str, Sequence["Branch"]]
"""A label, and what hangs below it."""


def draw(branches: Sequence[Branch], indent: str = "") -> str:
    text = ""
    for position, (label, below) in enumerate(branches, 1):
        is_last = position == len(branches)
        text += f"{indent}{'└' if is_last else '├'}── {label}\n{draw(below, indent + ('    ' if is_last else '│   '))}"
    return text
