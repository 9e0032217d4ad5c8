"""Prints what each declaration depends on, in Graphviz's DOT language."""

from berm.cli.call import Call
from berm.cli.flags import Flag, one_of, refused
from berm.cli.shared_flags import VARIABLES
from berm.report.dot import render_graph

OPERANDS = ""
FLAGS = (
    Flag("-type=TYPE", 'Only "plan", the default.', one_of("plan")),
    Flag("-plan=FILE", "Use the configuration in this saved plan."),
    refused("-draw-cycles", "A cycle is an error, which names each reference in it."),
    Flag("-module-depth=N", ""),  # It has no effect in the peers either.
    *VARIABLES,
)


def run(call: Call) -> int:
    workspace = call.workspace()
    if call.flags["plan"]:
        workspace.load_plan(call.flags["plan"])
    call.terminal.write(render_graph(workspace.graph()))
    return 0
