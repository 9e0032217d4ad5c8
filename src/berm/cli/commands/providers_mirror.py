"""Copies the required providers from their registries into a directory that can serve as a mirror."""

from berm.cli.call import Call
from berm.cli.flags import Flag, refused
from berm.cli.shared_flags import VARIABLES
from berm.install.provider_commands import mirror_providers

OPERANDS = "DIRECTORY"
FLAGS = (
    Flag("-platform=OS_ARCH", "Copy for this platform. The default is this machine's.", repeats=True),
    refused("-lock-file=false", "The mirror gets the versions in the lock file, if there is one."),
    *VARIABLES,
)


def run(call: Call) -> int:
    directory = call.workspace().directory
    warnings = mirror_providers(
        directory.requirements,
        directory.root,
        directory.cli_config,
        directory.root / call.operands[0],
        platforms=call.flags["platform"],
        progress=call.view.say,
    )
    call.view.diagnostics([*directory.take_warnings(), *warnings])
    return 0
