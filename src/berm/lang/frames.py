"""What compiled code runs against, and how it fails."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from berm.hcl.ast import Node
from berm.lang.functions.signature import Host
from berm.values.convert import convert
from berm.values.core import ANY_UNKNOWN, BadValue, Value
from berm.values.limits import LIMIT_EXCEEDED, LimitExceeded, checked_size
from berm.values.types import Null, Type

MAX_ROUNDS = 10_000_000
_ROUNDS_PER_FAILURE = 10
"""A round that fails takes about as long as this many others."""


class Frame:
    """One evaluation's surroundings. The frames of one module instance share `values` and `memo`."""

    __slots__ = ("bound", "host", "memo", "rounds", "values")

    def __init__(
        self, values: Mapping[str, Value], host: Host, memo: dict[Any, Value], bound: dict[Any, Value]
    ) -> None:
        self.values = values
        """By `Reference.key`."""
        self.host = host
        self.memo = memo
        """Results of the subexpressions that are the same for every instance."""
        self.bound = bound
        """`count.index`, `each.key`, `each.value`, `self`, and loop variables."""
        self.rounds = 0
        """Of all the loops in the current evaluation."""


Run: TypeAlias = Callable[[Frame], Value]
Problem: TypeAlias = tuple[Node, str, str | Callable[[], str]]
"""Where, the summary, and the detail, which is a function if it is costly: `try` discards most problems."""


class Failure(Exception):
    """An evaluation error on its way up to `try`, to a branch not taken, or to the user.

    `fallback` is the value as far as it is known. Its type still counts when a conditional unifies its branches.
    """

    def __init__(self, problems: list[Problem], fallback: Value = ANY_UNKNOWN) -> None:
        self.problems = problems
        self.fallback = fallback


def failure(node: Node, summary: str, detail: str | Callable[[], str], fallback: Value = ANY_UNKNOWN) -> Failure:
    return Failure([(node, summary, detail)], fallback)


def past_limit(node: Node, cause: LimitExceeded | str) -> Failure:
    return failure(node, LIMIT_EXCEEDED, f"This cannot be computed: {cause}. Split the work, or make it smaller.")


def bounded(run: Run, node: Node) -> Run:
    """Refuses a result that is too large. A value can double only by way of a name, so its parts need no check."""

    def checked(frame: Frame) -> Value:
        value = run(frame)
        try:
            checked_size(value)
        except LimitExceeded as cause:
            raise past_limit(node, cause) from None
        return value

    return checked


def count_rounds(count: int, frame: Frame, node: Node) -> None:
    """Call before a loop. Loops inside loops multiply, even when they build nothing."""
    frame.rounds += count
    if frame.rounds > MAX_ROUNDS:
        raise past_limit(node, f"the loops of one expression would make more than {MAX_ROUNDS:,} rounds")


def item_of(run: Run, frame: Frame, problems: list[Problem]) -> Value:
    """One round of a loop, which goes on after an error to find its result's type. Only the first error is kept."""
    try:
        return run(frame)
    except Failure as failed:
        frame.rounds += _ROUNDS_PER_FAILURE
        problems[:] = problems or failed.problems
        return failed.fallback


def run_all(runs: Sequence[Run], frame: Frame, problems: list[Problem]) -> list[Value]:
    """Run every one, so that all their errors are reported together."""
    results = []
    for run in runs:
        try:
            results.append(run(frame))
        except Failure as failed:
            problems += failed.problems
            results.append(failed.fallback)
    return results


def required(value: Value, wanted: Type, node: Node, summary: str, role: str, fallback: Value = ANY_UNKNOWN) -> Value:
    """An unmarked value converted to a primitive type, which may be unknown but not null."""
    try:
        value = convert(value, wanted)
    except BadValue as cause:
        raise failure(node, summary, f"Unsuitable value for {role}: {cause}.", fallback) from None
    if type(value) is Null:
        raise failure(node, summary, f"The value for {role} is null, but a {wanted} is required.", fallback)
    return value
