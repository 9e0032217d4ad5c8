"""Approves the plan that the reconciler is waiting with. It is applied in the next round, if it is still the same."""

from berm.cli.call import Call
from berm.diagnostics import error
from berm.reconcile.records import Approval, open_records

OPERANDS = "PLAN"
FLAGS = ()


def run(call: Call) -> int:
    with open_records(call.workspace().directory) as records:
        pending = records.require_reconciler().pending
        if pending is None or pending.id != call.operands[0]:
            found = "Another plan is waiting now" if pending else "No plan is waiting"
            raise error("No such plan", f'{found}. See "berm reconcile status".')
        records.put(Approval(plan=pending.id))
    call.view.say(f"Approved. {pending.summary}")
    return 0
