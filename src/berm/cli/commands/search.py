"""Finds resources in the given directories, or this one, in every format. It needs no init and runs nothing.

QUERY is a type (aws_s3_bucket), a kind (bucket), an address (aws_kms_key.main), a pattern with *, or several of these
with commas between. With -uses it may be left out. What could not be read or decided goes to the standard error.
"""

import os

from berm.cli.call import Call
from berm.cli.flags import Flag, usage_error
from berm.cli.fleets import INCOMPLETE, READING, SELECTING, query_of, read_fleet
from berm.fleet.reports import Reports

OPERANDS = "[QUERY] [DIR...]"
FLAGS = (
    *SELECTING,
    Flag("-state", "Search what is deployed, in state files, instead of the code."),
    Flag("-run", "Render charts and run programs; with -state, open backends and keys. Only for code that you trust."),
    Flag("-strict", f"Exit with {INCOMPLETE} if anything is undecided or was not fully read."),
    *READING,
)


def run(call: Call) -> int:
    flags, operands = call.flags, call.operands
    if flags["uses"] and (not operands or os.path.isdir(operands[0])):
        operands = ["*", *operands]
    if not operands:
        raise usage_error("Missing argument", "QUERY is required. Usage: berm search [options] QUERY [DIR...]")
    if operands[0].startswith((".", "/", "~")):
        raise usage_error(
            "Missing argument", f"A query goes before the directories, as in: berm search '*' {operands[0]}"
        )
    if flags["state"] and flags["format"]:
        raise usage_error("Conflicting options", "A state has no source format. Leave out -format.")
    query, fleet = query_of(call, operands[0]), read_fleet(call, operands[1:])
    if flags["state"]:
        from berm.fleet.states import deployed

        resources, gaps = deployed(fleet, call.environment if flags["run"] else None)
    elif flags["run"]:
        from berm.fleet.rendering import rendered

        resources, gaps = rendered(fleet, call.environment)
    else:
        resources, gaps = fleet.resources, fleet.gaps
    matches, reports = query.matches(resources), Reports(fleet)
    if flags["json"]:
        call.terminal.write(reports.search_json(matches, gaps))
    else:
        call.terminal.write(reports.matches(matches))
        call.terminal.write_error(reports.search_notes(matches, gaps))
    return INCOMPLETE if flags["strict"] and (gaps or not all(match.is_certain for match in matches)) else 0
