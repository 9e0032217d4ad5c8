"""Shows a saved plan or a state file, or else the current state. With -json, sensitive values are in the clear."""

from berm.cli.call import Call
from berm.cli.flags import Flag, refused
from berm.cli.shared_flags import SHOW_SENSITIVE, VARIABLES
from berm.diagnostics import error
from berm.model.plans import Plan
from berm.model.state import State
from berm.workspace.workspace import Workspace

OPERANDS = "[FILE]"
FLAGS = (
    Flag("-json", "Write JSON."),
    Flag("-plan=FILE", "Show this saved plan."),
    Flag("-state", "Show the current state."),
    Flag("-concise", "Show one line for each change of a plan."),
    refused("-config", 'The configuration is in the output of "berm show -json PLAN".'),
    refused("-module=DIR", 'The configuration is in the output of "berm show -json PLAN".'),
    SHOW_SENSITIVE,
    *VARIABLES,
)


def run(call: Call) -> int:
    flags, terminal = call.flags, call.terminal
    if sum(map(bool, (flags["plan"], flags["state"], call.operands))) > 1:
        raise error("Conflicting options", "Give only one of -state, -plan and a file.")
    workspace = call.workspace(state_path="")
    if flags["plan"]:
        return _show_plan(call, workspace, workspace.load_plan(flags["plan"]))
    shown = workspace.load_file(call.operands[0]) if call.operands else workspace.state()
    if not isinstance(shown, State):
        return _show_plan(call, workspace, shown)
    from berm.report.state_views import render_state, state_json

    schemas = workspace.schemas(shown) if shown.objects else {}
    if flags["json"]:
        terminal.write(state_json(shown, schemas))
    else:
        reveal = flags["show-sensitive"]
        terminal.write(render_state(shown, schemas, terminal.color, reveal) if shown.lineage else "No state.\n")
    return 0


def _show_plan(call: Call, workspace: Workspace, plan: Plan) -> int:
    if call.flags["json"]:
        from berm.report.plan_json import plan_json

        call.terminal.write(plan_json(plan, workspace.configuration, workspace.schemas(plan.base)))
    else:
        call.view.plan(plan, workspace)
    return 0
