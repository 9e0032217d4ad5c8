"""Lines up two sequences so that a diff shows what was removed and added, in close to linear time."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeAlias

_Chain: TypeAlias = "tuple[int, int, _Chain] | None"
_MAX_CANDIDATES = 200_000


def align(before: Sequence[Hashable], after: Sequence[Hashable]) -> Iterator[tuple[range, range, bool]]:
    """Runs of (indexes removed, indexes added, whether a common element follows them)."""
    old = new = 0
    for old_match, new_match in common_places(before, after):
        yield range(old, old_match), range(new, new_match), True
        old, new = old_match + 1, new_match + 1
    yield range(old, len(before)), range(new, len(after)), False


def common_places(before: Sequence[Hashable], after: Sequence[Hashable], anchors: bool = True) -> list[tuple[int, int]]:
    """The indexes of each element that stays. With `anchors`, long sequences are first cut at their unique elements."""
    shorter = min(len(before), len(after))
    head = next((i for i in range(shorter) if before[i] != after[i]), shorter)
    tail = next((i for i in range(shorter - head) if before[-1 - i] != after[-1 - i]), shorter - head)
    old_end, new_end = len(before) - tail, len(after) - tail
    match = _between_anchors if anchors and (old_end - head) * (new_end - head) > _MAX_CANDIDATES else _longest_common
    middle = match(before[head:old_end], after[head:new_end])
    return [
        *((i, i) for i in range(head)),
        *((head + old, head + new) for old, new in middle),
        *((old_end + i, new_end + i) for i in range(tail)),
    ]


def _between_anchors(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Patience diff, in which a line such as a closing brace cannot draw the rest out of step."""
    old_counts, new_counts = Counter(before), Counter(after)
    if sum(count * new_counts[item] for item, count in old_counts.items()) <= _MAX_CANDIDATES:
        return _longest_common(before, after)
    unique = [item if old_counts[item] == new_counts[item] == 1 else object() for item in before]
    pairs, old, new = [], 0, 0
    for old_end, new_end in (*_longest_common(unique, after), (len(before), len(after))):
        inside = common_places(before[old:old_end], after[new:new_end], anchors=False)
        pairs += [*((old + at, new + to) for at, to in inside), (old_end, new_end)]
        old, new = old_end + 1, new_end + 1
    return pairs[:-1]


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
