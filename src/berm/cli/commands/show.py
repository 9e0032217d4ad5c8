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
    Flag("-html", "Write a saved plan as one offline page."),
    Flag("-markdown", "Write a saved plan as a pull-request comment."),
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
    if flags["json"] + flags["html"] + flags["markdown"] > 1:
        raise error("Conflicting options", "Give only one of -json, -html and -markdown.")
    workspace = call.workspace(state_path="")
    if flags["plan"]:
        return _show_plan(call, workspace, workspace.load_plan(flags["plan"]))
    shown = workspace.load_file(call.operands[0]) if call.operands else workspace.state()
    if not isinstance(shown, State):
        return _show_plan(call, workspace, shown)
    if flags["html"] or flags["markdown"]:
        raise error("A saved plan is required", "-html and -markdown show plans. Save one with plan -out=FILE.")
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
    elif call.flags["html"]:
        from berm.report.page import render_page

        call.terminal.write(render_page(plan, workspace.schemas(plan.base), workspace.graph()))
    elif call.flags["markdown"]:
        from berm.report.markdown import render_markdown

        call.terminal.write(render_markdown(plan, workspace.schemas(plan.base)))
    else:
        call.view.plan(plan, workspace)
    return 0
