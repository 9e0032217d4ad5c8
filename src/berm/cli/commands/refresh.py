"""Updates the state to match the real objects, without asking. "berm apply -refresh-only" shows the changes first."""

from berm.cli.call import Call
from berm.cli.planning import RUNNING, TARGETING, plan_options, require_something
from berm.model.plans import Plan

OPERANDS = ""
FLAGS = (*TARGETING, *RUNNING)


def run(call: Call) -> int:
    def show_warnings(plan: Plan) -> None:
        require_something(workspace, plan)
        call.view.diagnostics(() if plan.errored else plan.diagnostics)

    call.stream_json()
    workspace = call.workspace()
    applied = workspace.plan_and_apply(plan_options(call, "refresh-only"), show=show_warnings)
    call.view.diagnostics(applied.diagnostics)
    if not applied.failed:
        call.view.outputs(applied.state.outputs)
    return int(applied.failed)
