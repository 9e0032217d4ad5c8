"""Shows what changed outside Berm. It takes no lock and writes nothing.

The exit code is 2 if anything drifted, and otherwise 3 if something could not be checked.
"""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.planning import TARGETING, plan_options
from berm.cli.shared_flags import INPUT, PARALLELISM, READING_STATE
from berm.diagnostics import BermError, error
from berm.reconcile.drift import find_drift, find_unchecked, plan_by_reading
from berm.reconcile.drift_report import drift_json, render_drift

OPERANDS = ""
FLAGS = (
    Flag("-all", "Also report changes to attributes that the configuration does not set, or ignores."),
    Flag("-json", "Write one JSON document, and ask nothing."),
    *TARGETING,
    INPUT,
    PARALLELISM,
    *READING_STATE,
)


def run(call: Call) -> int:
    try:
        return _report(call)
    except BermError as failure:
        if not call.flags["json"]:
            raise
        call.terminal.write(drift_json([], {}, failure.diagnostics))
        return 1


def _report(call: Call) -> int:
    workspace = call.workspace(quiet=True, lock=False)
    plan = plan_by_reading(workspace, plan_options(call))
    if plan.errored:
        raise BermError(*plan.diagnostics)
    if not plan.base.lineage:
        raise error("No state", "Nothing has been applied here, so nothing can be compared. Check the backend.")
    drifted = find_drift(plan, workspace.configuration, everything=call.flags["all"])
    unchecked = find_unchecked(plan)
    if call.flags["json"]:
        call.terminal.write(drift_json(drifted, unchecked, plan.diagnostics))
    else:
        call.view.diagnostics(plan.diagnostics)
        call.terminal.write(render_drift(drifted, unchecked, color=call.terminal.color))
    return 2 if drifted else 3 if unchecked else 0
