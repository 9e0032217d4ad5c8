"""Shows what the reconciler of this state last applied, whether it is suspended, and the plan that it waits with."""

import msgspec

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.reconcile.gate import EXPLANATIONS
from berm.reconcile.log import render_pending
from berm.reconcile.records import Suspension, open_records
from berm.report.styling import printable

OPERANDS = ""
FLAGS = (Flag("-json", "Write JSON."),)


def run(call: Call) -> int:
    with open_records(call.workspace().directory) as records:
        memory, suspension = records.require_reconciler(), records.get(Suspension)
    terminal, pending = call.terminal, memory.pending
    if call.flags["json"]:
        status = {"applied_revision": memory.applied_revision, "suspension": suspension, "pending": pending}
        terminal.write(msgspec.json.encode({"format_version": "1.0", **status}) + b"\n")
        return 0
    terminal.line(f"Applied revision: {memory.applied_revision or 'none'}")
    if suspension:
        terminal.line(printable(f"Suspended since {suspension.since}. {suspension.reason}".strip()))
    if pending:
        terminal.line(f"Waiting at {pending.revision}. {pending.summary} {EXPLANATIONS[pending.reason]}")
        terminal.write(render_pending(pending))
    return 0
