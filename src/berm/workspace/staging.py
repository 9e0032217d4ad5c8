"""Lends a workspace to the runner of day-2 plans, so that every task changes resources as any apply does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from berm.engine.context import Context
from berm.engine.engine import Engine
from berm.install.session import Session, silent
from berm.model.declarations import Module
from berm.model.host import Host
from berm.model.plans import Plan
from berm.model.runs import Applied
from berm.model.state import State
from berm.runbook.stage import Request
from berm.values.core import Value
from berm.workspace import secrecy
from berm.workspace.applying import apply_admitted

if TYPE_CHECKING:
    from berm.workspace.workspace import Workspace

_TARGETING = "Resource targeting is in effect"


class WorkspaceStage:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._storage = workspace.storage
        self._directory = workspace.directory

    @property
    def host(self) -> Host:
        return self._directory.host

    @property
    def context(self) -> Context:
        return self._workspace.runner.context

    @property
    def module(self) -> Module:
        return self._directory.module

    @property
    def variables(self) -> Mapping[str, Value]:
        return self._directory.variables

    @property
    def may_store_secrets(self) -> bool:
        return not secrecy.is_undecided(self._storage, self._storage.encryption.state)

    def session(self) -> Session:
        return Session(self._directory.cli_config, silent)

    def busy(self) -> AbstractContextManager[object]:
        return self._workspace.runner.busy()

    def read_state(self) -> State:
        return self._workspace.engine_state()

    def write_state(self, state: State) -> None:
        self._storage.store.write(state)
        self._storage.finish_writing()

    def read_note(self, name: str) -> bytes | None:
        return self._storage.store.read_note(name)

    def write_note(self, name: str, document: bytes | None) -> None:
        self._storage.store.write_note(name, document)

    def settle_secrets(self, plan: Plan, more: Sequence[str]) -> None:
        def find() -> list[str]:
            self._workspace.schemas(plan.prior)
            return [*self._workspace.runner.engine.new_secrets(plan.base).in_apply(plan), *more]

        secrecy.settle(self._storage, self._storage.encryption.state, find)

    def plan(self, request: Request) -> Plan:
        with self._staged(request):
            plan = self._workspace.plan(request.options)
        self._workspace.schemas(plan.prior)  # The workspace's own engine needs them to save the plan.
        if request.is_task or request.module:
            plan.diagnostics = [each for each in plan.diagnostics if each.summary != _TARGETING]
        return plan

    def apply(self, request: Request, plan: Plan, continues: str) -> Applied:
        with self._staged(request):
            return apply_admitted(self._workspace, plan, continues)

    def converge(self, request: Request, admit: Callable[[Plan], bool]) -> Applied:
        with self._staged(request):
            return self._workspace.plan_and_apply(request.options, approve=admit)

    @contextmanager
    def _staged(self, request: Request) -> Iterator[None]:
        workspace, directory, runner = self._workspace, self._directory, self._workspace.runner
        engine, variables = runner.engine, directory.variables
        if request.module:
            runner.engine = Engine(directory.configuration_with(request.module), runner.context)
        if request.variables:
            directory.variables = variables | dict(request.variables)
        workspace.is_staged = True
        try:
            yield
        finally:
            workspace.is_staged, directory.variables = False, variables
            staged, runner.engine = runner.engine, engine
            if staged is not engine:
                runner.run(staged.close())
