"""Hands every object of one provider to another, as after a fork or a change of namespace."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import BACKUP, LOCKING, READING_STATE
from berm.model.address_parsing import parse_provider_source
from berm.model.addresses import Address

OPERANDS = "OLD NEW"
FLAGS = (Flag("-auto-approve", "Do not ask for approval."), BACKUP, *LOCKING, *READING_STATE)


def run(call: Call) -> int:
    workspace = call.workspace()
    old, new = (parse_provider_source(text, workspace.directory.default_registry) for text in call.operands)

    def approve(addresses: list[Address]) -> bool:
        listed = "".join(f"  {address}\n" for address in addresses)
        call.terminal.line(f"These objects will pass from {old} to {new}:\n\n{listed}")
        question = "Do you want to make these changes?"
        return call.flags["auto-approve"] or call.confirm(question, "Only the state changes.", "-auto-approve")

    changed = workspace.editor.replace_provider(old, new, approve)
    count = len({address.resource for address in changed})
    call.terminal.line(
        f"Successfully replaced provider for {count} resources." if count else "No matching resources found."
    )
    return 0
