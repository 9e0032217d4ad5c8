"""A corpus: public configurations listed by repository, commit and directory, and their checkouts on disk."""

import csv
import subprocess
from pathlib import Path

from msgspec import Struct


class Row(Struct, frozen=True):
    repo: str
    commit: str
    dir: str
    level: str
    needs_registry: bool
    arguments: tuple[str, ...]

    @property
    def name(self):
        return f"{self.repo}/{self.dir}".removesuffix("/.")

    def locate(self, checkouts):
        checkout = find_checkout(checkouts, self.repo)
        if checkout is None:
            raise FileNotFoundError(f"Clone github.com/{self.repo} into {checkouts} and check out {self.commit}.")
        if git(checkout, "rev-parse", "HEAD").decode().strip() != self.commit:
            raise FileNotFoundError(f"Check out {self.commit} in {checkout}.")
        return checkout / self.dir


def add_options(parser):
    add = parser.add_argument
    add("--corpus", type=Path, metavar="FILE", help="a table of public configurations (see docs/testing.md)")
    add("--checkouts", type=Path, metavar="DIR", help="where the corpus's repositories and registry modules are")
    add("--only", action="append", metavar="TEXT", help="only the rows whose repository and directory hold TEXT")
    add("--no-registry", action="store_true", help="leave out the rows that call registry modules")


def selected_rows(parser, options):
    """The rows that the options of `add_options` choose, each with its directory."""
    if not options.corpus:
        return []
    if not options.checkouts:
        parser.error("--corpus needs --checkouts")
    try:
        rows = [
            (row, row.locate(options.checkouts))
            for row in read_corpus(options.corpus)
            if any(text in row.name for text in options.only or [""])
            and not (row.needs_registry and options.no_registry)
        ]
    except OSError as error:
        parser.error(str(error))
    except KeyError as column:
        parser.error(f"{options.corpus} has no column {column}")
    return rows or parser.error(f"no row of {options.corpus} is selected")


def read_corpus(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [
            Row(
                repo=row["repo"],
                commit=row["commit"],
                dir=row["dir"],
                level=row["level"],
                needs_registry=row["needs"] == "registry",
                arguments=tuple(row["arguments"].split()),
            )
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
        ]


def find_checkout(checkouts, repo):
    """`OWNER/NAME` is in the folder `NAME`, or in `OWNER+NAME` where two owners use that name."""
    folders = (checkouts / repo.replace("/", "+"), checkouts / repo.partition("/")[2])
    return next((folder for folder in folders if (folder / ".git").exists()), None)


def git(checkout, *arguments):
    return subprocess.run(["git", "-C", checkout, *arguments], check=True, capture_output=True).stdout
