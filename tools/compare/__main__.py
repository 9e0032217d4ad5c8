"""Run Berm and OpenTofu on copies of configurations, against moto, and print where they differ."""

import argparse
import shutil
import sys
import textwrap
from pathlib import Path

from tests.lab.aws import run_moto
from tests.lab.commands import Command
from tools import corpus
from tools.compare.session import LEVELS, compare
from tools.scratch_lab import open_lab


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/compare", description=__doc__)
    add = parser.add_argument
    add("directories", nargs="*", type=Path, metavar="DIR")
    add("--level", choices=LEVELS, help="how far to go (default: converge); lowers a corpus row's own level")
    add("--argument", action="append", default=[], help="for plan and destroy, as in --argument=-var=size=2")
    corpus.add_options(parser)
    add("--candidate", default="berm", metavar="PROGRAM", help="berm (default), tofu, terraform or a path")
    add("--reference", default="tofu", metavar="PROGRAM", help="the same (default: tofu)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each command (default: 600)")
    add("--retries", type=int, default=0, metavar="N", help="start again after a failed command, and say so")
    add("--most", type=int, default=20, metavar="N", help="differences to print for each configuration (default: 20)")
    options = parser.parse_args()
    options.cases = list(select_cases(parser, options))
    if not options.cases:
        parser.error("nothing to compare: name a directory, or rows of a corpus")
    return options


def select_cases(parser, options):
    """Yield the name, directory, level and arguments of each configuration."""
    level = options.level or LEVELS[-1]
    for directory in options.directories:
        if not directory.is_dir():
            parser.error(f"{directory} is not a directory")
        yield str(directory), directory, level, options.argument
    for row, directory in corpus.selected_rows(parser, options):
        yield row.name, directory, min(row.level, level, key=LEVELS.index), [*row.arguments, *options.argument]


def find_program(lab, name):
    if name in ("berm", "tofu", "terraform"):
        return lab.program(name)
    return Path(shutil.which(name) or sys.exit(f"{name} is not a program")).absolute()


def main():
    options = parse_options()
    differing = 0
    with open_lab(options.checkouts) as (lab, env), run_moto(lab) as moto:
        candidate, reference = (
            Command(find_program(lab, name), lab.scratch, env, options.timeout)
            for name in (options.candidate, options.reference)
        )
        for name, directory, level, arguments in options.cases:
            for retries_left in reversed(range(max(0, options.retries) + 1)):
                differences = compare(directory, candidate, reference, level=level, arguments=arguments, moto=moto)
                if not (retries_left and differences and differences[-1].stage == "command"):
                    break
                print(f"{name} ({level}): starting again\n{textwrap.indent(str(differences[-1]), '  ')}", flush=True)
            differing += bool(differences)
            print(f"{name} ({level}): {f'differences: {len(differences)}' if differences else 'same'}")
            for difference in differences[: options.most]:
                print(textwrap.indent(str(difference), "  "))
            sys.stdout.flush()
    print(f"{differing} of {len(options.cases)} differ (expected: {reference.name}, actual: {candidate.name})")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
