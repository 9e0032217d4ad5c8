"""How large a computed value may be.

Values share their parts, so forty locals that each hold the last one twice are built at once, and would then take
years to compare or write. Each container therefore knows how large it would be if it were written out.
"""

from __future__ import annotations

from berm.values.core import CONTAINERS, BadValue, Marked, Set, Value
from berm.values.types import DYNAMIC

MAX_STRING_LENGTH = 100_000_000
MAX_ELEMENTS = 1_000_000
"""Directly in one collection, and at all depths in a resource's arguments."""
MAX_IN_SET_ELEMENT = 250_000
"""At all depths. A set goes through the whole of each element, to put them in order."""
MAX_SIZE = 25_000_000
"""Elements at all depths. Text counts as one more for each 16 characters."""
MAX_DEPTH = 256
LIMIT_EXCEEDED = "Limit exceeded"
"""The summary of a diagnostic that comes of `LimitExceeded`."""


class LimitExceeded(BadValue):
    """The peers might have gone on and got a result, so `try` and `can` must not take this for an ordinary error."""


def check_length(length: int) -> None:
    if length > MAX_STRING_LENGTH:
        raise LimitExceeded(f"the string would be longer than {MAX_STRING_LENGTH:,} characters")


def check_count(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise LimitExceeded(f"the collection would have more than {MAX_ELEMENTS:,} elements")


def too_large() -> LimitExceeded:
    return LimitExceeded(f"the value would have more than {MAX_SIZE:,} parts, counting those at every depth")


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"the value would be nested more than {MAX_DEPTH} levels deep")


def checked_size(value: Value) -> int:
    """Raises `LimitExceeded`. For a container, it takes constant time after the first."""
    kind = type(value)
    if kind is str:
        if len(value) > MAX_STRING_LENGTH:
            check_length(len(value))
        return len(value) >> 4
    if kind in CONTAINERS:
        return (value.cached_extent or _extent(value))[0]
    return checked_size(value.value) if kind is Marked else 0


def check_arguments(block: Value) -> None:
    """Each element is encoded, sent, decoded and compared, however many of them are one and the same."""
    if type(block) in CONTAINERS and (block.cached_extent or _extent(block))[2] > MAX_ELEMENTS:
        raise _too_many("its arguments", MAX_ELEMENTS)


def check_fit_for_set(items: Value) -> None:
    """Call before making the set, which is what takes the time."""
    if isinstance(items, list) and checked_size(items) > MAX_IN_SET_ELEMENT:
        checked_size(Set(items, DYNAMIC))


def _too_many(what: str, limit: int) -> LimitExceeded:
    return LimitExceeded(f"{what} would have more than {limit:,} elements, counting those at every depth")


def _extent(container: Value, level: int = 0) -> tuple[int, int, int]:
    """The size, the depth, and the number of elements at all depths."""
    size = count = len(container)
    depth, items = 0, container
    if size > MAX_ELEMENTS:
        check_count(size)
    if level > MAX_DEPTH:
        raise too_deep()
    if isinstance(container, dict):
        size, items = size + (sum(map(len, container)) >> 4), container.values()
    for item in items:
        if type(item) is Marked:
            item = item.value
        if type(item) is str:
            size += len(item) >> 4
        elif type(item) in CONTAINERS:
            inner_size, inner_depth, inner_count = item.cached_extent or _extent(item, level + 1)
            size += inner_size
            count += inner_count
            if inner_count > MAX_IN_SET_ELEMENT and type(container) is Set:
                raise _too_many("one element of a set", MAX_IN_SET_ELEMENT)
            if inner_depth > depth:
                depth = inner_depth
    if size > MAX_SIZE:
        raise too_large()
    if depth >= MAX_DEPTH:
        raise too_deep()
    container.cached_extent = size, depth + 1, count
    return container.cached_extent
