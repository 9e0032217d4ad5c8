"""Makes a workspace's plan, by the engine or by its day-2 plans, and has the policies judge it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from berm.diagnostics import error
from berm.model.plans import Plan, PlanOptions
from berm.workspace.directory import Directory
from berm.workspace.policies import objections
from berm.workspace.storage import rename_providers

if TYPE_CHECKING:
    from berm.runbook.conductor import Conductor
    from berm.workspace.workspace import Workspace

_OPERATION = "OperationTypePlan"


def plan(workspace: Workspace, options: PlanOptions) -> Plan:
    directory, storage = workspace.directory, workspace.storage
    if options.mode == "normal" and not (options.run or workspace.is_staged):
        directory.require_configuration()
    if conductor := conductor_of(workspace):
        directory.ask_for_variables()
        with storage.locked(_OPERATION):
            return _judged(directory, conductor.plan(options))
    if options.run:
        detail = "This directory has neither berm.plans.yaml nor operator.yaml. Change to the right one."
        raise error("No day-2 plans", detail)
    store, runner = storage.store, workspace.runner
    variables = directory.ask_for_variables()
    with storage.locked(_OPERATION):
        state = rename_providers(store.read(), directory.requirements)
        return _judged(directory, runner.run(runner.engine.plan(state, variables, options)))


def conductor_of(workspace: Workspace) -> Conductor | None:
    """What plans and applies in the engine's place, if the directory has day-2 plans."""
    if workspace.is_staged or workspace.directory.module.runbook is None:
        return None
    from berm.runbook.conductor import Conductor
    from berm.workspace.staging import WorkspaceStage

    return Conductor(WorkspaceStage(workspace))


def _judged(directory: Directory, plan: Plan) -> Plan:
    objected = [] if plan.errored else objections(directory, plan)
    plan.diagnostics = directory.with_warnings([*plan.diagnostics, *objected])
    return plan
