"""Putting on, taking off and locating the marks that make a value sensitive or ephemeral."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from berm.values.core import MARKS, SENSITIVE, WORTH_REMEMBERING, List, Marked, Path, Set, Tuple, Value, rebuilt, traits


def mark(value: Value, marks: int) -> Value:
    if not marks:
        return value
    if type(value) is Marked:
        return Marked(value.value, value.marks | marks)
    return Marked(value, marks)


def unmark(value: Value) -> tuple[Value, int]:
    """Take off the outer marks only."""
    return (value.value, value.marks) if type(value) is Marked else (value, 0)


def bare(value: Value, marks: int = MARKS) -> Value:
    """The value without the given marks at any depth. `traits(value) & MARKS` says which it had."""
    if not traits(value) & marks:
        return value
    if type(value) is Marked:
        return mark(bare(value.value, marks), value.marks & ~marks)
    if marks == MARKS and value.cached_bare is not None:
        return value.cached_bare
    if isinstance(value, dict):
        result = rebuilt(value, {key: bare(item, marks) for key, item in value.items()})
    else:
        result = rebuilt(value, [bare(item, marks) for item in value])
    if marks == MARKS and len(value) >= WORTH_REMEMBERING:
        value.cached_bare = result
    return result


def marked_paths(value: Value, marks: int = SENSITIVE, prefix: Path = ()) -> Iterator[Path]:
    if not traits(value) & marks:
        return
    value, own = unmark(value)
    if own & marks:
        yield prefix
    if isinstance(value, dict):
        for key in sorted(value):
            yield from marked_paths(value[key], marks, (*prefix, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from marked_paths(item, marks, (*prefix, index))


def mark_paths(value: Value, paths: Iterable[Path], marks: int = SENSITIVE) -> Value:
    """Mark what the paths lead to. A path that leads nowhere is ignored; one that enters a set marks the set."""
    below: dict[str | int, list[Path]] = {}
    value, own = unmark(value)
    for path in paths:
        if not path or (type(value) is Set and value):
            own |= marks
        else:
            below.setdefault(path[0], []).append(path[1:])
    if below and isinstance(value, dict):
        changed = {key: mark_paths(value[key], rest, marks) for key, rest in below.items() if key in value}
        value = rebuilt(value, {**value, **changed})
    elif below and type(value) in (List, Tuple):
        value = rebuilt(value, [mark_paths(v, below[i], marks) if i in below else v for i, v in enumerate(value)])
    return mark(value, own)
