"""Starts tracking an object that already exists, under the address of a resource that the configuration declares.

An import block does the same as part of a plan that can be reviewed.
"""

from berm.cli.call import Call
from berm.cli.flags import refused
from berm.cli.shared_flags import INPUT, PARALLELISM, WRITING_STATE
from berm.model.address_parsing import parse_address

OPERANDS = "ADDRESS ID"
FLAGS = (refused("-config=DIR", 'Use "berm -chdir=DIR import".'), INPUT, PARALLELISM, *WRITING_STATE)


def run(call: Call) -> int:
    address = parse_address(call.operands[0])
    workspace = call.workspace()
    workspace.import_object(address, call.operands[1])
    call.view.diagnostics(workspace.directory.take_warnings())
    call.terminal.success(f"\nImport successful! {address} is now in the state.")
    return 0
