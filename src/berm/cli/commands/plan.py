"""Shows what an apply would change, and changes nothing. With -out, "berm apply FILE" does exactly that later."""

import os
import shlex

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.planning import ALLOW_DATA_LOSS, MODES, REFRESH, RUNNING, TARGETING, plan_options
from berm.diagnostics import error
from berm.model.plans import Plan
from berm.workspace.named_files import create_named
from berm.workspace.workspace import Workspace

OPERANDS = ""
FLAGS = (
    Flag("-out=FILE", "Save the plan."),
    Flag("-detailed-exitcode", "Exit with 2 if there are changes."),
    Flag("-generate-config-out=FILE", "Write a resource block, in this new file, for each import that has none."),
    *MODES,
    REFRESH,
    *TARGETING,
    ALLOW_DATA_LOSS,
    *RUNNING,
)


def run(call: Call) -> int:
    call.stream_json()
    out, generated = call.flags["out"], call.flags["generate-config-out"]
    options = plan_options(call)
    if generated and os.path.lexists(generated):
        raise error("Target generated file already exists", f"{generated} would be overwritten. Choose a new name.")
    workspace = call.workspace()
    plan = workspace.plan(options)
    if out:
        workspace.save_plan(plan, out)
    has_generated = generated and _generate(plan, workspace, generated)
    call.view.plan(plan, workspace)
    call.view.diagnostics([*plan.diagnostics, *workspace.secrets_warnings(plan)])
    if has_generated:
        call.view.say(f"\nThe generated configuration is in {generated}. Review it before you apply.")
    if plan.errored:
        return 1
    if out and plan.has_changes and not call.flags["json"] and not call.environment.get("TF_IN_AUTOMATION"):
        call.view.say(
            f"\nSaved the plan to: {out}\n\nTo perform exactly these actions, run: berm apply {shlex.quote(out)}"
        )
    return 2 if call.flags["detailed-exitcode"] and plan.has_changes else 0


def _generate(plan: Plan, workspace: Workspace, name: str) -> bool:
    """False if every import has its block already."""
    from berm.report.generated_config import generate_config

    if text := generate_config(plan.changes, workspace.schemas(plan.prior)):
        create_named(workspace.directory.root, name, text)
    return bool(text)
