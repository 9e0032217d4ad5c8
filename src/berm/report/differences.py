"""Where two values differ, attribute by attribute, and each side as plain data that holds no secret."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from berm.report.value_text import embedded_json
from berm.values.core import NULL, SENSITIVE, List, Marked, Path, Set, Tuple, Value, is_null, is_unknown
from berm.values.equality import same
from berm.values.json_codec import to_plain
from berm.values.marks import bare, mark

MASK = "(sensitive value)"


class Difference(Struct, frozen=True):
    path: Path
    before: Value
    after: Value


def differences(before: Value, after: Value, path: Path = ()) -> Iterator[Difference]:
    """Null and empty count as the same, since providers turn one into the other. JSON in a string is looked into."""
    if (_is_empty(before) and _is_empty(after)) or same(bare(before), bare(after)):
        return
    if type(before) is Marked or type(after) is Marked:
        yield Difference(path, mark(before, SENSITIVE), mark(after, SENSITIVE))
    elif (
        type(before) is str and type(after) is str and (old := embedded_json(before)) and (new := embedded_json(after))
    ):
        yield from differences(old, new, path)
    elif all(isinstance(side, dict) or is_null(side) for side in (before, after)):
        old, new = ({} if is_null(side) else side for side in (before, after))
        for key in sorted({*old, *new}):
            yield from differences(old.get(key, NULL), new.get(key, NULL), (*path, key))
    elif type(before) in (List, Tuple) and type(after) in (List, Tuple) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*path, index))
    elif type(before) is Set and type(after) is Set and len(before) == len(after) == 1:
        if any(differences(before[0], after[0])):
            yield Difference(path, before, after)
    else:
        yield Difference(path, before, after)


def masked_plain(value: Value) -> Any:
    if type(value) is Marked:
        return None if is_null(value) else MASK
    if isinstance(value, dict):
        return {key: masked_plain(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [masked_plain(item) for item in value]
    return "(known after apply)" if is_unknown(value) else to_plain(value)


def _is_empty(value: Value) -> bool:
    return is_null(value) or (isinstance(value, str | list | dict) and not value)
