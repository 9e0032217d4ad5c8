"""Lines up two sequences so that a diff shows what was removed and added, in close to linear time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeAlias

_Chain: TypeAlias = "tuple[int, int, _Chain] | None"
_MAX_CANDIDATES = 200_000


def align(before: Sequence[Hashable], after: Sequence[Hashable]) -> Iterator[tuple[range, range, bool]]:
    """Runs of (indexes removed, indexes added, whether a common element follows them)."""
    old = new = 0
    for old_match, new_match in _common(before, after):
        yield range(old, old_match), range(new, new_match), True
        old, new = old_match + 1, new_match + 1
    yield range(old, len(before)), range(new, len(after)), False


def _common(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[tuple[int, int]]:
    shorter = min(len(before), len(after))
    head = next((i for i in range(shorter) if before[i] != after[i]), shorter)
    tail = next((i for i in range(shorter - head) if before[-1 - i] != after[-1 - i]), shorter - head)
    old_end, new_end = len(before) - tail, len(after) - tail
    middle = _longest_common(before[head:old_end], after[head:new_end])
    return [
        *((i, i) for i in range(head)),
        *((head + old, head + new) for old, new in middle),
        *((old_end + i, new_end + i) for i in range(tail)),
    ]


def _longest_common(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Hunt and Szymanski's method. Past a budget, an element's n-th occurrence may match only its n-th."""
    places: dict[Hashable, list[int]] = {}
    for index in reversed(range(len(after))):
        places.setdefault(after[index], []).append(index)
    exact = sum(len(places.get(item, ())) for item in before) <= _MAX_CANDIDATES
    ends: list[int] = []
    chains: list[_Chain] = [None]
    for old, item in enumerate(before):
        candidates = places.get(item, [])
        for new in candidates if exact or not candidates else [candidates.pop()]:
            length = bisect_left(ends, new)
            if length == len(ends) or new < ends[length]:
                ends[length : length + 1] = [new]
                chains[length + 1 : length + 2] = [(old, new, chains[length])]
    pairs = []
    chain = chains[-1]
    while chain:
        old, new, chain = chain
        pairs.append((old, new))
    return pairs[::-1]
