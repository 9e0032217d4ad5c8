"""Dependencies are transitive, so a long chain's objects repeat one another's. A history entry holds them once."""

from __future__ import annotations

from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from berm.model.runs import Effect

_FIELDS = ("before", "after", "planned")
_SHORTEST = 8
_BASES_TRIED = 8


class DependencyTable(Struct, frozen=True):
    rows: list[tuple[int | None, list[str]]] = []
    """Each is an earlier row, if any, and the names to add to it."""
    uses: list[tuple[int, str, int]] = []
    """An effect's index, the field that has an object, and the row of that object's dependencies."""


def extract(effects: list[Effect]) -> tuple[list[Effect], DependencyTable]:
    """The effects without their long lists of dependencies, and those lists."""
    users: dict[tuple[str, ...], list[tuple[int, str]]] = {}
    stripped = list(effects)
    for index, effect in enumerate(effects):
        for field in _FIELDS:
            if (stored := getattr(effect, field)) and len(stored.dependencies) >= _SHORTEST:
                users.setdefault(stored.dependencies, []).append((index, field))
                stripped[index] = replace(stripped[index], **{field: replace(stored, dependencies=())})
    table = DependencyTable()
    recent: deque[tuple[int | None, set[str]]] = deque(maxlen=_BASES_TRIED)
    for row, names in enumerate(sorted(users, key=len)):
        own = set(names)
        base, inherited = next((each for each in recent if each[1] <= own), (None, set[str]()))
        table.rows.append((base, sorted(own - inherited)))
        table.uses.extend((index, field, row) for index, field in users[names])
        recent.appendleft((row, own))
    return stripped, table


def restore(effects: list[Effect], table: DependencyTable) -> None:
    lists: list[tuple[str, ...]] = []
    for base, added in table.rows:
        lists.append(tuple(sorted((*(() if base is None else lists[base]), *added))))
    for index, field, row in table.uses:
        setattr(effects[index], field, replace(getattr(effects[index], field), dependencies=lists[row]))
