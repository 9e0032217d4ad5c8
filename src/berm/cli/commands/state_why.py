"""Traces the planned change of a resource, or of all in a module, back to a variable, an edit or drift.

It makes a plan, unless -plan names a saved one, and changes nothing.
"""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.planning import MODES, REFRESH, TARGETING, plan_options
from berm.cli.shared_flags import INPUT, LOCKING, PARALLELISM, READING_STATE
from berm.diagnostics import BermError, error
from berm.model.address_parsing import parse_target
from berm.model.plans import PlanOptions
from berm.report.cause_text import causes_json, render_causes

OPERANDS = "ADDRESS"
FLAGS = (
    Flag("-plan=FILE", "Explain this saved plan."),
    Flag("-json", "Write JSON."),
    *MODES,
    REFRESH,
    *TARGETING,
    INPUT,
    PARALLELISM,
    *LOCKING,
    *READING_STATE,
)


def run(call: Call) -> int:
    target, options, saved = parse_target(call.operands[0]), plan_options(call), call.flags["plan"]
    if saved and (options != PlanOptions() or call.flags["var"] or call.flags["var-file"]):
        raise error("Conflicting options", "A saved plan already has its variables and options. Leave these out.")
    workspace = call.workspace(quiet=True)
    plan = workspace.load_plan(saved) if saved else workspace.plan(options)
    if plan.errored:
        raise BermError(*plan.diagnostics)
    causes = workspace.explain(plan, target)
    call.terminal.write(causes_json(causes) if call.flags["json"] else render_causes(causes))
    return 0
