"""Check that a failed change to each converging configuration ends as it began, or lists exactly what did not."""

import argparse
import itertools
import sys
import textwrap
from pathlib import Path

from tests.lab.aws import run_moto
from tests.lab.commands import Command, CommandFailed
from tools import corpus
from tools.configurations import copy_configuration, network_regions
from tools.rollback_corpus.trial import EDITS, run_trial
from tools.scratch_lab import open_lab


def parse_options():
    parser = argparse.ArgumentParser(prog="scripts/rollback-corpus", description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIR")
    corpus.add_options(parser)
    parser.add_argument("--verbose", action="store_true", help="print Berm's output for each edit that is wrong")
    options = parser.parse_args()
    rows = [(row, directory) for row, directory in corpus.selected_rows(parser, options) if row.level == "converge"]
    options.cases = [(str(directory), directory, ()) for directory in options.directories]
    options.cases += [(row.name, directory, row.arguments) for row, directory in rows]
    return options if options.cases else parser.error("name a directory, or converging rows of a corpus")


def report(title, verdict):
    counts = ", ".join(f"{count} {result}" for result, count in sorted(verdict.results.items())) or "no object changed"
    print(f"{title}: {'right' if verdict.is_right else 'WRONG'} ({counts})")
    if verdict.early_error:
        print(f"  it failed before the last step: {verdict.early_error}")
    for address in sorted(verdict.differing | verdict.listed.keys()):
        state = "differs" if address in verdict.differing else "does not differ"
        print(f"  {address} {state}; {verdict.listed.get(address, 'not listed')}")


def main():
    options = parse_options()
    wrong = set()
    with open_lab(options.checkouts) as (lab, env), run_moto(lab) as moto:
        for (name, directory, arguments), edit in itertools.product(options.cases, EDITS):
            place = copy_configuration(directory, lab.scratch / "copy")
            moto.reset(network_regions(place))
            berm, tofu = (Command(lab.program(each), place, env | moto.env, 600) for each in ("berm", "tofu"))
            try:
                verdict = run_trial(berm, tofu, arguments, edit)
            except CommandFailed as failure:
                wrong.add(name)
                print(f"{name} ({edit}): WRONG\n{textwrap.indent(str(failure), '  ')}", flush=True)
                continue
            report(f"{name} ({edit})", verdict)
            if not verdict.is_right:
                wrong.add(name)
                print(textwrap.indent(verdict.output, "    ") * options.verbose, end="")
            sys.stdout.flush()
    print(f"{len(wrong)} of {len(options.cases)} are wrong")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
