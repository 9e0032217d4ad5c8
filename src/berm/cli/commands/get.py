"""Installs the modules that the configuration calls. "berm init" does this too."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import TEST_DIRECTORY, VARIABLES

OPERANDS = ""
FLAGS = (
    Flag("-update", "Fetch installed modules again, in the newest version allowed."),
    Flag("-json", "Write a stream of JSON messages."),
    TEST_DIRECTORY,
    *VARIABLES,
)


def run(call: Call) -> int:
    call.stream_json()
    workspace = call.workspace()
    workspace.get_modules(upgrade=call.flags["update"])
    call.view.diagnostics(workspace.directory.take_warnings())
    return 0
