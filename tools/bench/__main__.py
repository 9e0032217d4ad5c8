"""Time Berm, OpenTofu and Terraform in turn on the same configurations, and print a Markdown table."""

import argparse
import contextlib
import math
import sys
from pathlib import Path

from msgspec.structs import replace

from tests.lab.aws import run_moto
from tests.lab.commands import Command
from tools import corpus
from tools.bench import kubernetes, table
from tools.bench.lifecycle import FLOOR, STEPS, Conditions, Workload, run_lifecycle
from tools.bench.measure import Caps, Cost, Failure
from tools.bench.shapes import SHAPES, write_shape
from tools.configurations import network_regions
from tools.scratch_lab import open_lab

PEERS = ("tofu", "terraform")
TOOLS = ("berm", *PEERS)
BUCKET = "bench"
S3_BACKEND = f"""\
terraform {{
  backend "s3" {{
    bucket         = "{BUCKET}"
    key            = "state"
    use_lockfile   = true
    use_path_style = true
  }}
}}
"""
ENCRYPTION = """\
key_provider "pbkdf2" "bench" { passphrase = "a passphrase for the benchmark" }
method "aes_gcm" "bench" { keys = key_provider.pbkdf2.bench }
state { method = method.aes_gcm.bench }
"""
MAIN_STEPS = ("plan", "apply", "no-op", "destroy")


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, help="default: all, unless real configurations are named")
    add("--sizes", nargs="+", type=_positive, default=[10, 1000], help="instances in a shape (default: 10 1000)")
    add("--steps", nargs="+", choices=[*STEPS, "all"], default=MAIN_STEPS, help=f"default: {' '.join(MAIN_STEPS)}")
    add("--tools", nargs="+", choices=[*TOOLS, FLOOR], default=TOOLS, help="default: all but the floor")
    add("--state", choices=("local", "s3"), default="local", help="where generated shapes keep it (s3 is on moto)")
    add("--encrypted", action="store_true", help="with OpenTofu's encryption; Terraform has none, and is left out")
    add("--directories", nargs="+", type=Path, default=[], metavar="DIR", help="real configurations, run on moto")
    add("--kubernetes", type=_positive, metavar="OBJECTS", help="instead, time Berm against kubectl and helm")
    add("--latency", type=_positive, metavar="MS", help="with --kubernetes: add this to each round trip")
    corpus.add_options(parser)
    add("--repeat", type=_positive, default=3, help="runs of each cell (default: 3)")
    add("--parallelism", type=_positive, default=10, help="for every tool (default: 10)")
    add("--cold", action="store_true", help="empty Berm's cache before every command")
    add("--max-seconds", type=float, default=300, help="stop a command after this long (default: 300)")
    add("--max-megabytes", type=float, default=8000, help="or when it and its providers hold this much (default: 8000)")
    add("--max-ratio", type=float, help="or a peer at this many times Berm's time, or once it trails the other peer")
    options = parser.parse_args()
    options.tools = [name for name in options.tools if name != "terraform" or not options.encrypted]
    options.rows = corpus.selected_rows(parser, options)
    for directory in options.directories:
        if not directory.is_dir():
            parser.error(f"{directory} is not a directory")
    return options


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def select_workloads(options, scratch):
    steps = tuple(step for step in STEPS if {step, "all"} & set(options.steps))
    for shape in options.shapes or (() if options.directories or options.rows else SHAPES):
        for size in options.sizes:
            directory = scratch / f"{shape}-{size}"
            write_shape(shape, size, directory)
            backend = S3_BACKEND if options.state == "s3" else ""
            yield Workload(f"{shape} {size:,}", directory, steps, uses_aws=bool(backend), backend=backend)
    for directory in options.directories:
        yield _real_workload(str(directory), directory, steps, "converge", ())
    for row, directory in options.rows:
        if row.level != "error":
            yield _real_workload(row.name, directory, steps, row.level, row.arguments)


def _real_workload(name, directory, steps, level, arguments):
    # Only generated shapes have the variable that changes one resource.
    out_of_reach = {"change"}
    if level != "converge":
        out_of_reach |= {"no-op", "destroy"}
    if level == "plan":
        out_of_reach |= {"apply", *(name for name, step in STEPS.items() if "apply" in step.needs)}
    reachable = tuple(step for step in steps if step not in out_of_reach)
    return Workload(name, directory, reachable, arguments, uses_aws=True)


def run_workload(workload, tools, conditions, repeat, moto, scratch):
    """Return `{step: {tool: [result of each run]}}`. Tools take turns, so a slow spell of the machine hits them all."""

    def reset():
        if workload.uses_aws:
            # This also loads moto's EC2 backend, which would otherwise be on the first command's bill.
            moto.reset(network_regions(workload.directory))
            moto.client("s3").create_bucket(Bucket=BUCKET)

    if "berm" in tools and not conditions.cold:
        reset()
        run_lifecycle(tools["berm"], replace(workload, steps=("validate",)), conditions, scratch)
    runs = {step: {name: [] for name in tools} for step in workload.steps}
    for _ in range(repeat):
        turn = {}
        for name, tool in tools.items():
            reset()
            # A stopped command would leave a remote state locked.
            patience = _patience(turn, conditions.max_ratio) if name in PEERS and not workload.backend else None
            finisher = tools.get("berm") if name in PEERS and not workload.uses_aws else None
            turn[name] = run_lifecycle(tool, workload, conditions, scratch, name == FLOOR, patience, finisher)
            for step, result in turn[name].items():
                runs[step][name].append(result)
    return runs


def _patience(turn, max_ratio):
    """The seconds after which a peer's run of each step could no longer change the speed-up that is reported."""
    seconds = {}
    for name, results in turn.items() if max_ratio else ():
        for step, result in results.items():
            if name != FLOOR and isinstance(result, Cost) and (name == "berm" or not result.capped):
                seconds[step] = min(seconds.get(step, math.inf), result.wall * (max_ratio if name == "berm" else 1))
    return seconds


def main():
    options = parse_options()
    caps = Caps(options.max_seconds, options.max_megabytes)
    conditions = Conditions(options.parallelism, options.cold, caps, options.max_ratio)
    failures = {}
    with contextlib.ExitStack() as stack:
        lab, env = stack.enter_context(open_lab(options.checkouts))
        if options.kubernetes:
            return kubernetes.run(lab, env, options.kubernetes, options.repeat, conditions, options.latency)
        workloads = list(select_workloads(options, lab.scratch))
        moto = stack.enter_context(run_moto(lab)) if any(workload.uses_aws for workload in workloads) else None
        env |= moto.env if moto else {}
        env |= {"TF_ENCRYPTION": ENCRYPTION} if options.encrypted else {}
        programs = {name: sys.executable if name == FLOOR else lab.program(name) for name in options.tools}
        tools = {name: Command(program, lab.scratch, env) for name, program in programs.items()}
        print(table.header(tools), flush=True)
        for workload in workloads:
            runs = run_workload(workload, tools, conditions, options.repeat, moto, lab.scratch / "copy")
            for step, by_tool in runs.items():
                print(table.row(workload.name, step, by_tool), flush=True)
                for tool, results in by_tool.items():
                    for result in results:
                        if isinstance(result, Failure):
                            failures.setdefault((workload.name, tool, result), step)
    print(f"\n{table.LEGEND}")
    print(
        f"Runs: {options.repeat}. Parallelism: {options.parallelism}. Cache: {'cold' if options.cold else 'warm'}. "
        f"State: {options.state}, {'encrypted' if options.encrypted else 'plain'}. "
        f"Caps: {options.max_seconds:g} s, {options.max_megabytes:g} MB"
        + (f", {options.max_ratio:g} times Berm's time." if options.max_ratio else ".")
    )
    for (workload, tool, failure), step in failures.items():
        print(f"\n{workload}, {step}: {tool} {failure.reason}", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
