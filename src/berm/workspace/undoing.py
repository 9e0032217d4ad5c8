"""After an apply: its history, rolling it back, and settling what a crash left in doubt."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from berm.diagnostics import Diagnostic
from berm.model.addresses import Address
from berm.model.runs import Applied, RollbackPlan, Run
from berm.model.state import State
from berm.workspace import approval
from berm.workspace.applying import rewrite_state

if TYPE_CHECKING:
    from berm.workspace.workspace import Workspace


def history(workspace: Workspace) -> list[Run]:
    from berm.engine.history import newest_first

    return list(newest_first(workspace.storage.store))


def roll_back(
    workspace: Workspace,
    run_id: str | None,
    delete_kept: bool,
    show: Callable[[RollbackPlan], None],
    approve: Callable[[RollbackPlan], bool] | None,
) -> Applied:
    storage, runner = workspace.storage, workspace.runner
    variables = workspace.directory.ask_for_variables()
    with storage.applying() as reported:
        state = workspace.engine_state()
        plan = runner.run(runner.engine.plan_rollback(state, storage.store, variables, run_id, delete_kept))
        show(plan)
        if approve is None:
            lost = [step.effect.address for step in plan.steps if step.pet and step.how in ("remove", "replace")]
            approval.check_data_loss(lost, workspace.directory.settings)
        elif not approve(plan):
            raise approval.Declined(Diagnostic("Not approved", "Nothing was rolled back."))
        applied = runner.run(runner.engine.roll_back(plan, storage.store, variables))
        storage.finish_writing()
        return reported(applied)


def doubts(workspace: Workspace) -> list[Diagnostic]:
    from berm.engine.recovery import doubt_diagnostics

    return doubt_diagnostics(workspace.state(), "warning")


def recover(workspace: Workspace, address: Address, import_id: str | None) -> State:
    runner = workspace.runner
    variables = {} if import_id is None else workspace.directory.ask_for_variables()
    return rewrite_state(
        workspace, "recover", lambda state: runner.run(runner.engine.recover(state, variables, address, import_id))
    )
