"""Stops this state's reconciler from changing anything, until "berm reconcile resume". A running apply finishes."""

from berm.cli.call import Call
from berm.engine.execution import now
from berm.reconcile.records import Suspension, open_records

OPERANDS = "[REASON...]"
FLAGS = ()


def run(call: Call) -> int:
    with open_records(call.workspace().directory) as records:
        records.require_reconciler()
        records.put(Suspension(since=now(), reason=" ".join(call.operands)))
        call.view.say(f"Suspended. This is recorded {records.place}.")
    return 0
