"""Changes a workspace's objects and state: under the lock, once approved, and within the rule on secrets."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, error
from berm.model.plans import Plan, PlanOptions
from berm.model.settings import Settings
from berm.model.state import State
from berm.workspace import approval, secrecy
from berm.workspace.planning import conductor_of
from berm.workspace.policies import objections

if TYPE_CHECKING:
    from berm.model.runs import Applied
    from berm.workspace.workspace import Workspace


def apply_earlier(workspace: Workspace, plan: Plan) -> Applied:
    """A plan that was made before the lock was taken, and that nobody is asked about."""
    directory = workspace.directory
    approval.check_complete(plan)
    if objected := objections(directory, plan):
        raise BermError(*objected)
    approval.check_unattended(plan, directory.settings)
    directory.ask_for_variables(plan.apply_time_variables)
    with workspace.storage.applying() as reported:
        approval.check_current(plan, workspace.engine_state())
        return reported(apply_admitted(workspace, plan))


def converge(
    workspace: Workspace, options: PlanOptions, show: Callable[[Plan], None], approve: Callable[[Plan], bool] | None
) -> Applied:
    """As `Workspace.plan_and_apply`."""
    run_id, diagnostics = "", list[Diagnostic]()
    last_deferred: set[str] = set()
    with workspace.storage.applying() as reported:
        while True:
            try:
                plan = workspace.plan(options)
                show(plan)
                deferred = {deferral.address for deferral in plan.deferred}
                is_stuck = bool(deferred) and deferred == last_deferred
                _admit(plan, workspace.directory.settings, approve, is_stuck)
                applied = apply_admitted(workspace, plan, run_id)
            except BermError as failure:
                if not run_id or isinstance(failure, approval.Declined):
                    raise
                applied = _abandon(workspace, run_id, failure)
            run_id, diagnostics = applied.run_id, diagnostics + applied.diagnostics
            if applied.failed or not deferred:
                return reported(replace(applied, diagnostics=diagnostics))
            planned = {change.address for change in plan.changes}
            remaining = tuple(address for address in options.replace if address not in planned)
            options, last_deferred = replace(options, replace=remaining), deferred


def apply_admitted(workspace: Workspace, plan: Plan, continues: str = "") -> Applied:
    """For a caller that holds the lock, and has checked and approved the plan."""
    if workspace.is_interrupted:
        raise error("Interrupted", "This plan was not applied.")
    if conductor := conductor_of(workspace):
        return conductor.apply(plan, continues)
    directory, storage, runner = workspace.directory, workspace.storage, workspace.runner
    ephemeral = {
        name: value for name, value in directory.variables.items() if directory.module.variables[name].ephemeral
    }
    workspace.schemas(plan.prior)
    secrecy.settle(storage, storage.encryption.state, lambda: runner.engine.new_secrets(plan.base).in_apply(plan), plan)
    guarded = secrecy.is_undecided(storage, storage.encryption.state)
    applied = runner.run(
        runner.engine.apply(plan, storage.store, ephemeral, refuse_secrets=guarded, continues=continues)
    )
    storage.finish_writing()
    return applied


def rewrite_state(workspace: Workspace, operation: str, change: Callable[[State], State]) -> State:
    """Replace the state with one that has objects from a provider."""
    storage = workspace.storage
    with storage.locked(operation):
        base = workspace.engine_state()
        state = change(base)
        new_secrets = workspace.runner.engine.new_secrets(base)
        secrecy.settle(storage, storage.encryption.state, lambda: list(new_secrets.in_state(state)))
        storage.store.write(state)
        storage.finish_writing()
    return state


def _admit(plan: Plan, settings: Settings, approve: Callable[[Plan], bool] | None, is_stuck: bool) -> None:
    if plan.errored:
        raise BermError(*plan.diagnostics)
    if is_stuck:
        raise _never_known(plan)
    if approve is None:
        approval.check_unattended(plan, settings)
    elif plan.has_changes and not approve(plan):
        raise approval.Declined(Diagnostic("Not approved", "This plan was not applied."))


def _never_known(plan: Plan) -> BermError:
    summary = "Deferred change cannot be planned"
    advice = "Applying the rest did not make it known. Base it on a value that is stored, or known beforehand."
    return BermError(
        *[
            Diagnostic(summary, f"{each.reason.rstrip('.')}. {advice}", each.span, address=each.address)
            for each in plan.deferred
        ]
    )


def _abandon(workspace: Workspace, run_id: str, failure: BermError) -> Applied:
    """After a later round of an apply could not begin."""
    runner, store, variables = workspace.runner, workspace.storage.store, workspace.directory.variables
    try:
        return runner.run(
            runner.engine.abandon(workspace.engine_state(), store, variables, run_id, failure.diagnostics)
        )
    except BermError as further:
        raise BermError(*dict.fromkeys((*failure.diagnostics, *further.diagnostics))) from None
