"""What running a plan needs of a workspace. Only `read_note` and `write_note` may be called from other threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from berm.engine.context import Context
from berm.install.session import Session
from berm.model.declarations import Module
from berm.model.host import Host
from berm.model.plans import Plan, PlanOptions
from berm.model.runs import Applied
from berm.model.state import State
from berm.values.core import Value


class Request(Struct, frozen=True):
    """One use of the engine."""

    options: PlanOptions
    module: Module | None = None
    """Stands in for the root module."""
    variables: Mapping[str, Value] = {}
    """These win over the given ones."""
    is_task: bool = False
    """Its targets are not the user's, and need no warning."""


class Stage(Protocol):
    @property
    def host(self) -> Host: ...
    @property
    def context(self) -> Context: ...
    @property
    def module(self) -> Module: ...
    @property
    def variables(self) -> Mapping[str, Value]: ...
    @property
    def may_store_secrets(self) -> bool: ...

    def session(self) -> Session: ...

    def busy(self) -> AbstractContextManager[object]:
        """Progress is drawn, and an interrupt is a request to wind down."""

    def read_state(self) -> State: ...
    def write_state(self, state: State) -> None: ...
    def read_note(self, name: str) -> bytes | None: ...
    def write_note(self, name: str, document: bytes | None) -> None: ...

    def settle_secrets(self, plan: Plan, more: Sequence[str]) -> None:
        """Returns once the plan's new secrets, and those in the places named, may be stored."""

    def plan(self, request: Request) -> Plan: ...
    def apply(self, request: Request, plan: Plan, continues: str) -> Applied: ...

    def converge(self, request: Request, admit: Callable[[Plan], bool]) -> Applied:
        """Plan and apply."""
