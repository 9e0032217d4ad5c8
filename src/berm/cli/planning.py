"""What `plan`, `apply`, `destroy` and `refresh` share: the flags that shape a plan, and the way to an apply."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from berm.cli.call import Call
from berm.cli.flags import Flag, boolean
from berm.cli.shared_flags import INPUT, PARALLELISM, SHOW_SENSITIVE, WRITING_STATE
from berm.cli.views import Operation, show_applied
from berm.diagnostics import SourceFile, error
from berm.model.address_parsing import parse_address, parse_target
from berm.model.addresses import Target
from berm.model.plans import Plan, PlanOptions, Refresh
from berm.workspace.approval import Declined
from berm.workspace.named_files import read_named
from berm.workspace.workspace import Workspace

Mode = Literal["normal", "destroy", "refresh-only"]


def _refresh(text: str) -> Refresh:
    try:
        return "changed" if text == "changed" else "all" if boolean(text) else "none"
    except ValueError:
        raise ValueError("true, false or changed") from None


TARGETING = (
    Flag("-target=ADDRESS", "Plan only this resource or module, and what it depends on.", repeats=True),
    Flag("-target-file=FILE", "The same, for each address in a file.", repeats=True),
    Flag("-exclude=ADDRESS", "Leave out this resource or module, and what depends on it.", repeats=True),
    Flag("-exclude-file=FILE", "The same, for each address in a file.", repeats=True),
)
REFRESH = Flag(
    "-refresh=false",
    "Do not read the real objects first. With -refresh=changed, read only those that would change.",
    _refresh,
    default="all",
)
RESTART = Flag("-restart", "Begin a day-2 plan again, instead of going on from where it stopped.")
MODES = (
    RESTART,
    Flag("-destroy", "Plan to delete everything."),
    Flag("-refresh-only", "Plan only to update the state to match the real objects."),
    Flag("-replace=ADDRESS", "Replace this object even if nothing requires it.", repeats=True),
    Flag("-invoke=ADDRESS", "Invoke this action and change nothing else.", repeats=True),
)
ALLOW_DATA_LOSS = Flag("-allow-data-loss", "Let an apply that nobody approves delete objects that hold data.")
AUTO_APPROVE = Flag("-auto-approve", "Do not ask for approval.")
RUNNING = (
    Flag("-concise", "Show one line for each change."),
    Flag("-json", "Write a stream of JSON messages, and ask nothing."),
    # It only narrows the warnings about deprecated variables and outputs. Berm shows them all.
    Flag("-deprecation=SCOPE", ""),
    SHOW_SENSITIVE,
    INPUT,
    PARALLELISM,
    *WRITING_STATE,
)


def plan_options(call: Call, mode: Mode | None = None) -> PlanOptions:
    flags = call.flags
    replace = tuple(map(parse_address, flags.get("replace", ())))
    invoke = tuple(map(parse_target, flags.get("invoke", ())))
    targets, excludes = _addresses(call, "target"), _addresses(call, "exclude")
    chosen = {
        "-destroy": mode == "destroy" or flags.get("destroy"),
        "-refresh-only": mode == "refresh-only" or flags.get("refresh-only"),
        "-refresh=false": flags.get("refresh", "all") != "all",
        "-replace": replace,
        "-invoke": invoke,
        "-target": targets,
        "-exclude": excludes,
        "-generate-config-out": flags.get("generate-config-out"),
    }
    for first, others in {
        "-destroy": ("-refresh-only", "-replace", "-invoke", "-generate-config-out"),
        "-refresh-only": ("-refresh=false", "-replace"),
        "-target": ("-exclude", "-invoke"),
    }.items():
        for second in others:
            if chosen[first] and chosen[second]:
                raise error("Incompatible plan options", f"{first} and {second} cannot be used together.")
    for address in replace:
        if address.mode != "managed":
            raise error("Invalid force-replace address", f"Only managed resources can be replaced, not {address}.")
    return PlanOptions(
        mode="destroy" if chosen["-destroy"] else "refresh-only" if chosen["-refresh-only"] else "normal",
        refresh=flags.get("refresh", "all"),
        targets=targets,
        excludes=excludes,
        replace=replace,
        invoke=invoke,
        generate_config=bool(chosen["-generate-config-out"]),
        allow_data_loss=flags.get("allow-data-loss", False),
        restart=flags.get("restart", False),
    )


def _addresses(call: Call, flag: str) -> tuple[Target, ...]:
    texts = list(call.flags[flag])
    for name in call.flags[f"{flag}-file"]:
        source = SourceFile.decode(name, read_named(Path(), name))
        listed = [line for line in map(str.strip, source.text.split("\n")) if line and not line.startswith("#")]
        if not listed and flag == "target":
            raise error("No targets", f"{name} has no address, which would plan everything. Leave the option out.")
        texts += listed
    return tuple(map(parse_target, texts))


def require_something(workspace: Workspace, plan: Plan) -> None:
    """A destroy or a refresh needs no configuration, but with no state either, this is the wrong directory."""
    if plan.options.mode != "normal" and not plan.base.lineage and not plan.errored:
        workspace.directory.require_configuration()


def plan_and_apply(call: Call, options: PlanOptions) -> int:
    unattended = call.flags["auto-approve"]
    if call.flags["json"] and not unattended:
        raise error("Plan file or auto-approve required", "With -json nothing can be asked. Pass -auto-approve.")
    workspace = call.workspace()
    operation: Operation = "destroy" if options.mode == "destroy" else "apply"
    invoked = 0

    def show(plan: Plan) -> None:
        nonlocal invoked
        require_something(workspace, plan)
        invoked += len(plan.invocations)
        call.view.plan(plan, workspace)
        if not plan.errored:
            call.view.diagnostics(plan.diagnostics)

    def approve(plan: Plan) -> bool:
        name = workspace.directory.workspace_name
        question, explanation = _QUESTIONS[options.mode]
        call.terminal.line()
        where = "" if name == "default" else f' in workspace "{name}"'
        return call.confirm(f"{question}{where}?", explanation, "-auto-approve")

    try:
        applied = workspace.plan_and_apply(options, show=show, approve=None if unattended else approve)
    except Declined:
        call.view.say(f"{'Run' if options.run else operation.title()} cancelled.")
        return 1
    if options.run and not applied.failed:
        call.view.diagnostics(applied.diagnostics)
        call.view.success(f'\nThe plan "{options.run}" is complete.')
        return 0
    return show_applied(call.view, applied, operation, invoked)


_QUESTIONS = {
    "normal": ("Do you want to perform these actions", "Berm will perform the actions described above."),
    "destroy": (
        "Do you really want to destroy all resources",
        "Berm will delete what is shown above. There is no undo.",
    ),
    "refresh-only": ("Would you like to update the state to reflect these changes", "No real object will be changed."),
}
