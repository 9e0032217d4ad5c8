"""Puts back what an apply changed, after showing how. Without an ID, it is the last apply that is still in effect."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.planning import ALLOW_DATA_LOSS, AUTO_APPROVE
from berm.cli.shared_flags import INPUT, PARALLELISM, WRITING_STATE
from berm.model.runs import RollbackPlan
from berm.report.undo_text import render_rollback_plan
from berm.workspace.approval import Declined

OPERANDS = "[ID]"
FLAGS = (
    AUTO_APPROVE,
    Flag("-delete-kept", "Also delete the new objects that a rollback keeps, such as buckets and databases."),
    ALLOW_DATA_LOSS,
    INPUT,
    PARALLELISM,
    *WRITING_STATE,
)


def run(call: Call) -> int:
    def show(plan: RollbackPlan) -> None:
        call.terminal.write(render_rollback_plan(plan, color=call.terminal.color))

    def approve(plan: RollbackPlan) -> bool:
        call.terminal.line()
        return call.confirm("Do you want to roll back?", "Berm will do what is described above.", "-auto-approve")

    try:
        applied = call.workspace().rollback(
            call.operands[0] if call.operands else None,
            delete_kept=call.flags["delete-kept"],
            show=show,
            approve=None if call.flags["auto-approve"] else approve,
        )
    except Declined:
        call.view.say("Rollback cancelled.")
        return 1
    call.view.undone(applied.rollback or ())
    call.view.diagnostics(applied.diagnostics)
    return int(applied.failed)
