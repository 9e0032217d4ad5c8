"""What happens during a plan or an apply. Every interface consumes this one stream, and no event holds a secret."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct

from berm.model.addresses import Address
from berm.model.plans import Outline

Operation: TypeAlias = Literal[
    "refresh", "read", "import", "create", "update", "delete", "forget", "open", "renew", "close", "invoke"
]


class Event(Struct, frozen=True, gc=False):
    pass


class ApplyStarted(Event, frozen=True):
    steps: int
    """How many `StepStarted` events follow if nothing fails, not counting ephemeral resources."""


class StepStarted(Event, frozen=True):
    address: Address
    operation: Operation
    id: str = ""
    """The object's `id` or `name`, as in `id=vpc-1`, if it has one that is not sensitive."""


class StepWaiting(Event, frozen=True):
    """Sent every ten seconds while a step runs."""

    address: Address
    operation: Operation
    seconds: float
    reason: str = ""


class StepOutput(Event, frozen=True):
    """A line from a provisioner or an action; `source` is, say, `local-exec`."""

    address: Address
    source: str
    line: str


class StepFinished(Event, frozen=True):
    address: Address
    operation: Operation
    seconds: float
    id: str = ""
    failed: bool = False


class RollbackStarted(Event, frozen=True):
    """The step events that follow are undoing the apply."""

    steps: int


class Notice(Event, frozen=True):
    """Something the user should know now, such as that a stop was asked for or a lock is being waited on."""

    message: str


PartStatus: TypeAlias = Literal["pending", "running", "done", "failed", "stopped"]


class OutlineStarted(Event, frozen=True):
    """A day-2 plan begins. The events of its applies come between those of its parts."""

    outline: Outline


class PartChanged(Event, frozen=True):
    path: str
    kind: str
    status: PartStatus
    seconds: float


class PartOutput(Event, frozen=True):
    """A line from a task's command."""

    path: str
    line: str


Listener: TypeAlias = Callable[[Event], None]
