"""Previews a day-2 plan, asks for approval and runs it. One that did not finish goes on from where it stopped.

Without a PLAN, lists the plans and their parameters.
"""

from berm.cli.call import Call
from berm.cli.flags import Flag, duration
from berm.cli.planning import ALLOW_DATA_LOSS, AUTO_APPROVE, RESTART, RUNNING, plan_and_apply
from berm.diagnostics import error
from berm.model.plans import PlanOptions
from berm.report.outline_text import runbook_text

OPERANDS = "[PLAN]"
FLAGS = (
    Flag("-preview", "Show what the plan would do, and stop."),
    AUTO_APPROVE,
    RESTART,
    Flag("-deadline=DURATION", "End the plan if it takes longer than this, such as 30m.", duration, default=0),
    Flag("-rollback=false", "If a task's apply fails, leave what it has changed as it is."),
    ALLOW_DATA_LOSS,
    *RUNNING,
)


def run(call: Call) -> int:
    call.stream_json()
    flags = call.flags
    if not any(call.operands):
        if (runbook := call.workspace().directory.module.runbook) is None:
            raise error("No day-2 plans", "This directory has neither berm.plans.yaml nor operator.yaml.")
        call.view.say(runbook_text(runbook))
        return 0
    options = PlanOptions(
        run=call.operands[0],
        restart=flags["restart"],
        deadline=flags["deadline"],
        allow_data_loss=flags["allow-data-loss"],
    )
    if not flags["preview"]:
        return plan_and_apply(call, options)
    workspace = call.workspace()
    plan = workspace.plan(options)
    call.view.plan(plan, workspace)
    call.view.diagnostics(plan.diagnostics)
    return int(plan.errored)
