"""Holds the command line and docs/compatibility.md to the peers' own help."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from berm.cli import table
from berm.cli.flags import Arguments
from berm.cli.shared_flags import EVERYWHERE
from berm.diagnostics import BermError

PAGE = (Path(__file__).parents[2] / "docs/compatibility.md").read_text()


def commands(peer, words=()):
    """Each command's name and flags."""
    result = peer(*words, "-help", status=None)
    text = result.stdout + result.stderr
    listing = "".join(re.findall(r"(?ms)^(?:Main commands|All other commands|Subcommands):\n(.*?)(?:^$|\Z)", text))
    if words:
        yield " ".join(words), set(re.findall(r"(?m)^\s{1,4}-([a-z][a-z-]*)", text))
    for name in re.findall(r"(?m)^ {2,4}([a-z][a-z-]*) ", listing):
        if (command := " ".join((*words, name))) in table.REFUSED:
            yield command, set()
        else:
            yield from commands(peer, (*words, name))


def answer(command, flag):
    """The summary of the error that the flag gives, if any."""
    known = (*import_module(table.module_name(command)).FLAGS, *EVERYWHERE)
    try:
        Arguments(known, [f"-{flag}=false" if flag == "lock-file" else f"-{flag}", "1"], command)
    except BermError as failure:
        return failure.diagnostics[0].summary
    return ""


@pytest.mark.parametrize("name", ["tofu", "terraform"])
def test_every_command_and_flag_is_accepted_or_refused_by_name(request, name):
    found = dict(commands(request.getfixturevalue(name)))
    assert {"auto-approve", "var-file"} <= found["apply"]
    assert "dry-run" in found["state mv"]
    rows = [[cell.strip() for cell in line.split("|")[1:4]] for line in PAGE.splitlines() if line.startswith("| ")]
    for command, flags in found.items():
        assert command in table.COMMANDS or command in table.REFUSED or table.subcommands(command)
        assert any(f"`{command}" in row[0] for row in rows), command
        for flag in flags if command in table.COMMANDS else ():
            summary = answer(command, flag)
            assert summary != "Unknown option", (command, flag)
            own = [row for row in rows if f"`-{flag}`" in row[1] and (f"`{command}`" in row[0] or row[0] == "Any")]
            assert [row[2] == "Refused" for row in own][:1] == [summary.endswith("is not supported")], (command, flag)


def test_refusals_name_what_is_refused(berm):
    for command in table.REFUSED:
        assert f'The command "{command}" is not supported' in berm(*command.split(), status=1).stderr
    assert "The option -cloud-run is not supported" in berm("test", "-cloud-run=x", status=1).stderr


def test_a_query_file_does_not_trouble_a_plan(berm):
    berm.write({"main.tf": 'output "a" { value = 1 }', "find.tfquery.hcl": 'list "aws_vpc" "all" { provider = aws }'})
    berm.plan("-detailed-exitcode", "-show-sensitive=false", status=2)
