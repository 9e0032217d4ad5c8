"""Time every command that needs no server, and the Python API, beside OpenTofu, and print a Markdown table."""

import argparse
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from tests.lab.commands import Command
from tools.bench import command_inputs as inputs
from tools.bench.measure import Caps, Cost, Failure, measure
from tools.scratch_lab import open_lab

LEGEND = (
    "Each cell: wall seconds (CPU seconds, with providers), from one run. The size counts resources; a day-2 plan and "
    "a package have a step for every ten. `>` marks a run stopped at the cap."
)
CAPS = Caps(seconds=120, megabytes=8000)
USER = 'module.t0.terraform_data.user["user0"]'


class Row(Struct, frozen=True):
    """The rows of one input run in order, in one directory for each tool, so each finds what those before it left."""

    line: str
    has_peer: bool = True
    label: str = ""
    stdin: str = ""
    stdout: str = ""


def own(line, label=""):
    return Row(line, False, label)


ROWS = {
    inputs.tenants: [
        Row("version"),
        Row("init"),
        Row("get"),
        Row("fmt -check -recursive"),
        Row("validate"),
        Row("providers"),
        Row("providers schema -json"),
        Row("metadata functions -json"),
        own("modules"),
        Row("graph"),
        Row("test"),
        Row("plan -json"),
        Row("plan -out=saved"),
        Row("show saved"),
        Row("show -json saved"),
        own("show -html saved"),
        own("show -markdown saved"),
        Row("apply saved"),
        Row("show"),
        Row("show -json"),
        Row("output -json"),
        Row("console", stdin="expression"),
        Row("state list"),
        Row(f"state show '{USER}'", label="state show"),
        Row("state pull", stdout="pulled"),
        Row("state push pulled", label="state push"),
        Row(f"taint '{USER}'", label="taint"),
        Row(f"untaint '{USER}'", label="untaint"),
        Row("state mv module.t0 module.moved", label="state mv"),
        Row("state mv module.moved module.t0", label="state mv, back"),
        Row("state rm random_integer.adopted", label="state rm"),
        Row("import random_integer.adopted 5,1,9", label="import"),
        Row("refresh"),
        own("drift"),
        own("state why module.t1 -var=release=2", "state why"),
        Row("apply -auto-approve -var=release=2", label="apply, a tenth changed"),
        own("history"),
        own("rollback -auto-approve", "rollback"),
        own("reconcile -once"),
        own("recover"),
        own("api.py", "Python API: plan, apply, outputs"),
        own("search -state terraform_data", "search -state"),
        Row("workspace new other", label="workspace new"),
        Row("workspace list"),
        Row("workspace select default", label="workspace select"),
        Row("workspace delete other", label="workspace delete"),
        own("state encrypt"),
        own("state decrypt"),
        Row("destroy -auto-approve", label="destroy"),
    ],
    inputs.stack: [own("synth", "synth, Python stack"), own("plan", "plan, Python stack")],
    inputs.repositories: [
        own("search bucket", "search"),
        own("search bucket -where='bucket != null'", "search -where, cached"),
        own("inventory"),
        own("edit bucket -set=tags.Owner='\"ops\"' -write", "edit -write"),
    ],
    inputs.procedure: [own("run deploy -preview", "run -preview"), own("run deploy -auto-approve", "run")],
    inputs.package: [
        own("package verify"),
        own("package build -out=site", "package build"),
        own("package index site", "package index"),
        own("package search -repository=site", "package search"),
        own("package install shop copy -repository=site -apply=false", "package install -apply=false"),
    ],
}


class Redirected(Command):
    """A command with the standard input and output that its row asks for."""

    def __init__(self, program, directory, env, row):
        super().__init__(program, directory, env)
        self._row = row

    def start(self, *arguments, **options):
        with ExitStack() as files:
            for stream, mode in (("stdin", "rb"), ("stdout", "wb")):
                if name := getattr(self._row, stream):
                    options[stream] = files.enter_context((self.directory / name).open(mode))
            return super().start(*arguments, **options)


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/bench-commands", description=__doc__)
    names = [each.__name__ for each in ROWS]
    add = parser.add_argument
    add("--sizes", nargs="+", type=int, default=[20, 1000], help="default: 20 1000")
    add("--inputs", nargs="+", choices=names, default=names, help="default: all")
    add("--tools", nargs="+", choices=("berm", "tofu"), default=["berm", "tofu"], help="default: both")
    add("--keep", type=Path, metavar="DIR", help="copy the directories here afterwards, to profile a command")
    return parser.parse_args()


def run_row(row, program, directory, env):
    program = sys.executable if row.line.endswith(".py") else program
    return measure(Redirected(program, directory, env, row), shlex.split(row.line), CAPS)


def cell(result):
    if isinstance(result, Cost):
        return f"{'> ' if result.capped else ''}{result.wall:.2f} ({result.engine_cpu + result.provider_cpu:.2f})"
    return "failed" if result else ""


def main():
    options = parse_options()
    columns = [(size, tool) for size in options.sizes for tool in options.tools]
    print(
        f"| Command | {' | '.join(f'{tool}, {size:,}' for size, tool in columns)} |\n|{' --- |' * (len(columns) + 1)}"
    )
    failures = []
    with open_lab(None) as (lab, env):
        for make, rows in ROWS.items():
            if make.__name__ not in options.inputs:
                continue
            places = {(size, tool): lab.scratch / f"{make.__name__}-{size}-{tool}" for size, tool in columns}
            for (size, tool), place in places.items():
                Command(tool, place, env).write(make(size))
            for row in rows:
                results = [
                    run_row(row, lab.program(tool), place, env) if row.has_peer or tool == "berm" else None
                    for (_, tool), place in places.items()
                ]
                print(f"| {row.label or row.line} | {' | '.join(map(cell, results))} |", flush=True)
                failures += [f"{row.line} {each.reason}" for each in results if isinstance(each, Failure)]
            for place in places.values() if options.keep else ():
                shutil.copytree(place, options.keep / place.name, dirs_exist_ok=True)
    print(f"\n{LEGEND}")
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main())
