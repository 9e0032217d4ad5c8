"""Takes one tool through the life of one configuration, measuring the steps that were asked for."""

import shutil
from pathlib import Path

from msgspec import Struct

from tools.bench.measure import Caps, Cost, Failure, measure
from tools.configurations import copy_configuration

FLOOR = "floor"
FLOOR_SCRIPT = str(Path(__file__).with_name("floor.py"))
QUIET = ("-input=false", "-no-color")


class Step(Struct, frozen=True):
    arguments: tuple[str, ...]
    needs: tuple[str, ...] = ()
    # Whether it takes -parallelism and variables.
    plans: bool = False


APPLIED = ("init", "apply")
STEPS = {
    "fmt": Step(("fmt", "-write=false", "-recursive")),
    "init": Step(("init", *QUIET)),
    "validate": Step(("validate", "-no-color"), ("init",)),
    "plan": Step(("plan", *QUIET), ("init",), plans=True),
    "apply": Step(("apply", *QUIET, "-auto-approve"), ("init",), plans=True),
    "no-op": Step(("plan", *QUIET), APPLIED, plans=True),
    "show": Step(("show", "-json"), APPLIED),
    "state-list": Step(("state", "list"), APPLIED),
    "output": Step(("output", "-no-color"), APPLIED),
    "change": Step(("apply", *QUIET, "-auto-approve", "-var=revision=2"), APPLIED, plans=True),
    "destroy": Step(("destroy", *QUIET, "-auto-approve"), APPLIED, plans=True),
}


class Workload(Struct, frozen=True):
    """A configuration on disk."""

    name: str
    directory: Path
    steps: tuple[str, ...]
    arguments: tuple[str, ...] = ()
    uses_aws: bool = False
    # Added to the copy, which otherwise always gets local state.
    backend: str = ""


class Conditions(Struct, frozen=True):
    parallelism: int
    cold: bool
    caps: Caps


def run_lifecycle(tool, workload, conditions, scratch, floor=False):
    """Run the workload's steps and those that they need. Each gives a `Cost`, a `Failure`, or None after a cap."""
    cache = tool.env["BERM_CACHE_DIR"]
    copy = copy_configuration(workload.directory, scratch)
    if workload.backend:
        (copy / "backend.tf").write_text(workload.backend)
    command = tool.at(copy)
    required = {name for step in workload.steps for name in (step, *STEPS[step].needs)}
    results = {}
    for name, step in STEPS.items():
        if name not in required:
            continue
        if unmet := [need for need in step.needs if not _finished(results[need])]:
            cause = results[unmet[0]]
            results[name] = cause if isinstance(cause, Failure) else None
            continue
        if conditions.cold:
            shutil.rmtree(cache, ignore_errors=True)
        extra = (f"-parallelism={conditions.parallelism}", *workload.arguments) if step.plans else ()
        arguments = (*step.arguments, *extra)
        if floor:
            calls = str(scratch / "calls")
            command("-P", FLOOR_SCRIPT, "record", calls, *arguments)
            # A cloud's creates and deletes cannot be sent a second time.
            if workload.uses_aws and name in ("apply", "change", "destroy"):
                results[name] = None
                continue
            arguments = ("-P", FLOOR_SCRIPT, "replay", calls, str(conditions.parallelism))
        results[name] = measure(command, arguments, conditions.caps)
    return {name: results[name] for name in workload.steps}


def _finished(result):
    return isinstance(result, Cost) and not result.capped
