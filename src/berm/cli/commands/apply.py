"""Makes a plan, asks for approval and carries it out. Given a saved plan, carries that out without asking."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.planning import (
    ALLOW_DATA_LOSS,
    AUTO_APPROVE,
    MODES,
    REFRESH,
    RUNNING,
    TARGETING,
    plan_and_apply,
    plan_options,
)
from berm.cli.views import show_applied
from berm.diagnostics import error

OPERANDS = "[PLAN]"
FLAGS = (
    AUTO_APPROVE,
    Flag("-rollback=false", "If the apply fails, leave what it has changed as it is."),
    ALLOW_DATA_LOSS,
    *MODES,
    REFRESH,
    *TARGETING,
    *RUNNING,
)


def run(call: Call) -> int:
    call.stream_json()
    options = plan_options(call)
    if not call.operands:
        return plan_and_apply(call, options)
    workspace = call.workspace()
    plan = workspace.load_plan(call.operands[0])
    # Scripts often repeat the plan's options, which is harmless. Others would be ignored, which is not.
    if (options.mode not in ("normal", plan.options.mode)) or any(
        getattr(options, name) and set(getattr(options, name)) != set(getattr(plan.options, name))
        for name in ("targets", "excludes", "replace", "invoke")
    ):
        detail = "A saved plan is applied as it is, and this one was made with other options. Give them to plan."
        raise error("Can't change a saved plan", detail)
    status = show_applied(call.view, workspace.apply(plan), "apply", len(plan.invocations))
    if plan.deferred and not status:
        call.view.say("\nThe plan's deferred changes can be planned now. Plan and apply again.")
    return status
