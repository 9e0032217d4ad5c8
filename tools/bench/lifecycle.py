"""Takes one tool through the life of one configuration, measuring the steps that were asked for."""

import math
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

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
    # A peer is stopped once it has taken this many times as long as Berm.
    max_ratio: float | None = None


def run_lifecycle(tool, workload, conditions, scratch, floor=False, patience=None, finisher=None):
    """Run the workload's steps and those that they need. Each gives a `Cost`, a `Failure`, or None after a cap.

    `patience` maps steps to their own caps on seconds. After an apply that was stopped, the tool `finisher` makes
    the state, unmeasured, so that the later steps can still be timed.
    """
    cache = tool.env["BERM_CACHE_DIR"]
    copy = copy_configuration(workload.directory, scratch)
    if workload.backend:
        (copy / "backend.tf").write_text(workload.backend)
    command = tool.at(copy)
    required = {name for step in workload.steps for name in (step, *STEPS[step].needs)}
    results, finished = {}, set()
    for name, step in STEPS.items():
        if name not in required:
            continue
        if unmet := [need for need in step.needs if need not in finished]:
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
        seconds = min(conditions.caps.seconds, (patience or {}).get(name, math.inf))
        result = results[name] = measure(command, arguments, replace(conditions.caps, seconds=seconds))
        if isinstance(result, Cost) and not result.capped:
            finished.add(name)
        elif isinstance(result, Cost) and name == "apply" and finisher and _is_needed(name, required):
            for leftover in copy.glob("*terraform.tfstate*"):
                leftover.unlink()
            finisher.at(copy)(*arguments)
            finished.add(name)
    return {name: results[name] for name in workload.steps}


def _is_needed(step, by):
    return any(step in STEPS[name].needs for name in by)
