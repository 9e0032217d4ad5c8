"""Prints the schema of every provider that the configuration or the state uses."""

import msgspec

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import VARIABLES
from berm.diagnostics import error

OPERANDS = ""
FLAGS = (Flag("-json", "Write JSON. Required."), *VARIABLES)


def run(call: Call) -> int:
    if not call.flags["json"]:
        raise error("Missing option", "Schemas are written only as JSON. Pass -json.")
    schemas = {str(source): document for source, document in sorted(call.workspace().schema_documents().items())}
    document = {"format_version": "1.0"} | ({"provider_schemas": schemas} if schemas else {})
    call.terminal.write(msgspec.json.encode(document) + b"\n")
    return 0
