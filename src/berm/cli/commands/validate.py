"""Checks the configuration against the providers' schemas. It needs no state, credentials or variable values."""

from berm.cli.call import Call
from berm.cli.flags import Flag, refused
from berm.cli.shared_flags import TEST_DIRECTORY, VARIABLES

OPERANDS = ""
FLAGS = (
    Flag("-json", "Write JSON."),
    Flag("-no-tests", "Leave test files out."),
    TEST_DIRECTORY,
    refused("-query", "Berm does not run queries."),
    *VARIABLES,
)


def run(call: Call) -> int:
    diagnostics = call.workspace().validate(tests=not call.flags["no-tests"])
    failed = any(item.severity == "error" for item in diagnostics)
    if call.flags["json"]:
        from berm.report.diagnostics import validate_json

        call.terminal.write(validate_json(diagnostics))
    else:
        call.view.diagnostics(diagnostics)
        if not failed:
            call.view.success(f"Success! The configuration is valid{', but has warnings' if diagnostics else ''}.")
    return int(failed)
