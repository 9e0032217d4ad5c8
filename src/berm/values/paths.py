"""Following a path into a value, and showing one."""

from __future__ import annotations

from berm.values.core import List, Path, Tuple, Value
from berm.values.marks import unmark
from berm.values.types import Unknown


def at(value: Value, path: Path) -> Value | None:
    """What the path leads to (an unknown on the way stands for all below it), or None if it leads nowhere."""
    for step in path:
        value = unmark(value)[0]
        if type(value) is Unknown:
            break
        if isinstance(value, dict):
            present = step in value
        else:
            present = type(value) in (List, Tuple) and isinstance(step, int) and 0 <= step < len(value)
        if not present:
            return None
        value = value[step]
    return value


def show_path(path: Path) -> str:
    """As in `tags.Name` or `rule[0]["a b"]`."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}" if step.isidentifier() else f'["{step}"]' for step in path
    )
    return "".join(steps).removeprefix(".")
