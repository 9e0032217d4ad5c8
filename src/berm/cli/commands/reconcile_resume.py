"""Lets a suspended reconciler carry on, from its next round."""

from berm.cli.call import Call
from berm.reconcile.records import Suspension, open_records

OPERANDS = ""
FLAGS = ()


def run(call: Call) -> int:
    with open_records(call.workspace().directory) as records:
        records.require_reconciler()
        records.drop(Suspension)
    call.view.say("Resumed.")
    return 0
