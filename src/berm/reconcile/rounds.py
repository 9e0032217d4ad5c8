"""One round of reconciling: fetch, plan, and apply what the gate admits.

Each round has a `Workspace` of its own, so no provider, lock or connection outlives it.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic
from berm.model.plans import Plan
from berm.model.providers import Watch
from berm.model.runs import Applied
from berm.model.state import State
from berm.reconcile.drift import find_drift, find_unchecked
from berm.reconcile.gate import EXPLANATIONS, Gate, Policy
from berm.reconcile.records import Pending, Records, Suspension, open_records
from berm.reconcile.sources import Checkout, Source
from berm.report.summary import Summary
from berm.workspace.approval import Declined
from berm.workspace.options import Interface, Options
from berm.workspace.places import data_directory
from berm.workspace.workspace import Workspace

Result: TypeAlias = Literal["in sync", "applied", "waiting", "suspended", "rolled back", "failed"]


class Outcome(Struct, kw_only=True):
    result: Result = "failed"
    message: str = ""
    revision: str = ""
    drifted: list[str] = []
    """As the round found them, before it applied anything."""
    unchecked: dict[str, str] = {}
    pending: Pending | None = None
    watches: list[Watch] = []
    diagnostics: list[Diagnostic] = []

    @property
    def failed(self) -> bool:
        return self.result in ("failed", "rolled back")


class Reconciler:
    def __init__(
        self,
        source: Source,
        home: Path,
        options: Options,
        environment: Mapping[str, str],
        policy: Policy,
        interface: Interface,
    ) -> None:
        """`home` keeps what must outlast a checkout: local state, keys, and what `init` installs."""
        self._source = source
        self._home = home
        # A commit could set it, and the steps of a day-2 plan do not pass the gate one by one.
        self._options = replace(options, settings={**options.settings, "allow_data_loss": False})
        self._environment = environment
        self._policy = policy
        self._interface = interface
        self._initialized: Checkout | None = None
        self._workspace: Workspace | None = None

    def interrupt(self) -> bool:
        """As `Workspace.interrupt`."""
        return self._workspace is not None and self._workspace.interrupt()

    def open(self, checkout: Checkout) -> Workspace:
        """A checkout that was fetched is initialized the first time."""
        options, environment = self._options, self._environment
        if checkout.digest:
            options = replace(options, home=str(self._home))
            environment = {**environment, "TF_DATA_DIR": str(self._home / data_directory(environment))}
        workspace = Workspace(checkout.directory, options, self._interface, environment=environment)
        if checkout.digest and checkout is not self._initialized:
            with workspace:
                workspace.directory.require_configuration()
                workspace.init()
            self._initialized = checkout
        self._workspace = workspace
        return workspace

    def reopen(self) -> Workspace:
        """The checkout that was last initialized."""
        assert self._initialized
        return self.open(self._initialized)

    def round(self) -> Outcome:
        """Never raises `BermError`."""
        outcome = Outcome()
        try:
            checkout = self._source.fetch()
            outcome.revision = checkout.revision
            with self.open(checkout) as workspace:
                workspace.directory.require_configuration()
                with open_records(workspace.directory) as records:
                    self._converge(workspace, records, checkout, outcome)
        except BermError as failure:
            outcome.result, outcome.diagnostics = "failed", list(failure.diagnostics)
        finally:
            self._workspace = None
        if outcome.failed:
            outcome.message = next(each.summary for each in outcome.diagnostics if each.severity == "error")
        return outcome

    def _converge(self, workspace: Workspace, records: Records, checkout: Checkout, outcome: Outcome) -> None:
        seen: list[State] = []

        def stop_if_suspended() -> None:
            if suspension := records.get(Suspension):
                outcome.result, outcome.message = "suspended", f"Since {suspension.since}. {suspension.reason}".strip()
                raise Declined

        def decide(plan: Plan) -> None:
            if plan.errored:
                return
            outcome.drifted += [each.name for each in find_drift(plan, workspace.configuration)]
            outcome.unchecked, seen[:] = find_unchecked(plan), [plan.prior]
            outcome.diagnostics = plan.diagnostics
            if not (plan.has_changes or gate.is_new or plan.base.doubts or outcome.result == "applied"):
                gate.succeeded()
                outcome.result = "in sync"
                raise Declined
            stop_if_suspended()
            if not gate.admits(plan):
                pending = outcome.pending = gate.memory.pending
                assert pending
                outcome.result, outcome.message = "waiting", f"{pending.summary} {EXPLANATIONS[pending.reason]}"
                raise Declined
            if plan.has_changes:
                outcome.result = "applied"

        try:
            stop_if_suspended()
            with workspace.storage.locked("OperationTypeApply"):
                gate = Gate(workspace, records, checkout, self._policy)
                outcome.revision = gate.revision
                applied = workspace.plan_and_apply(show=decide, approve=lambda plan: True)
                _conclude(outcome, applied)
                if not applied.failed:
                    gate.succeeded()
                seen[:] = [applied.state]
        except Declined:
            pass
        if seen and not outcome.failed:
            outcome.watches = workspace.watches(seen[0])


def _conclude(outcome: Outcome, applied: Applied) -> None:
    outcome.diagnostics = list(dict.fromkeys([*outcome.diagnostics, *applied.diagnostics]))
    if applied.failed:
        outcome.result = "failed" if applied.rollback is None else "rolled back"
        outcome.diagnostics += [
            Diagnostic(f"Not fully rolled back: {each.result}", each.reason, None, "warning", str(each.address))
            for each in applied.rollback or ()
            if each.result not in ("restored", "removed")
        ]
    elif outcome.result == "applied":
        counts = applied.counts
        outcome.message = Summary(add=counts.added, change=counts.changed, remove=counts.destroyed).line("apply")
    else:
        outcome.result = "in sync"
