"""Changes the resources that a search finds, in HCL, YAML and JSON, and shows the diff. Only -write touches a file.

QUERY is as for "berm search". In new text, @name@ is the resource's name, @address@ a reference to it, and @.a.b@ the
value of one of its attributes. What cannot be edited safely goes to the standard error.
"""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.fleets import INCOMPLETE, READING, SELECTING, query_of, read_fleet
from berm.fleet.editing import changes
from berm.fleet.editing.planning import plan_edits
from berm.fleet.reports import Reports

OPERANDS = "QUERY [DIR...]"
FLAGS = (
    Flag("-set=NAME=EXPR", "Set an attribute to an HCL expression. Text takes quotes.", repeats=True),
    Flag("-remove=NAME", "Remove an attribute or a nested block.", repeats=True),
    Flag("-add-block=BLOCK", "Add a nested block, given in HCL.", repeats=True),
    Flag("-companion=FILE", "Add this file's resource beside each one found. Give one for each format.", repeats=True),
    Flag("-replace-expressions", "Let -set overwrite a value that comes from a variable or another expression."),
    Flag("-write", "Make the changes."),
    *SELECTING,
    Flag("-strict", f"Write nothing, and exit with {INCOMPLETE}, if a resource cannot be edited or a file read."),
    *READING,
)


def run(call: Call) -> int:
    flags = call.flags
    wanted: list[changes.Change] = [
        *map(changes.parse_remove, flags["remove"]),
        *(changes.parse_set(each, flags["replace-expressions"]) for each in flags["set"]),
        *map(changes.parse_block, flags["add-block"]),
        *map(changes.read_companion, flags["companion"]),
    ]
    changes.check_together(wanted)
    query, fleet = query_of(call, call.operands[0]), read_fleet(call, call.operands[1:])
    edits, gaps = plan_edits(fleet, query.matches(fleet.resources), wanted), fleet.gaps
    stops = flags["strict"] and bool(edits.refused or any(gap.kind == "unreadable" for gap in gaps))
    writes = flags["write"] and not stops
    if writes:
        edits.write()
    reports = Reports(fleet)
    if flags["json"]:
        call.terminal.write(reports.edit_json(edits, gaps, writes))
    else:
        call.terminal.write(reports.diffs(edits))
        call.terminal.write_error(reports.edit_notes(edits, gaps, writes, flags["write"]))
    return INCOMPLETE if stops else 0
