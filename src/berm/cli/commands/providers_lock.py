"""Adds the checksums of each platform's packages to the lock file, for all providers or the given ones."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import TEST_DIRECTORY, VARIABLES
from berm.install.provider_commands import lock_providers
from berm.model.address_parsing import parse_provider_source

OPERANDS = "[PROVIDER...]"
FLAGS = (
    Flag("-platform=OS_ARCH", "Include this platform. The default is this machine's.", repeats=True),
    Flag("-fs-mirror=DIR", "Take the packages from this directory, not from their registries."),
    Flag("-net-mirror=URL", "Take them from this network mirror."),
    Flag("-enable-plugin-cache", ""),  # It only saves downloads.
    TEST_DIRECTORY,
    *VARIABLES,
)


def run(call: Call) -> int:
    workspace = call.workspace()
    directory = workspace.directory
    result = lock_providers(
        workspace.provider_requirements(),
        directory.root,
        directory.cli_config,
        directory.cache,
        platforms=call.flags["platform"],
        fs_mirror=call.flags["fs-mirror"],
        net_mirror=call.flags["net-mirror"],
        only=[parse_provider_source(text, directory.default_registry) for text in call.operands],
        progress=call.view.say,
    )
    call.view.diagnostics([*directory.take_warnings(), *result.warnings])
    outcome = "needed no change" if result.lock_file == "unchanged" else f"was {result.lock_file}"
    call.terminal.success(f"\nSuccess! The lock file {outcome}.")
    return 0
