"""Stops tracking the given resources and modules. The real objects stay as they are."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import BACKUP, LOCKING, READING_STATE
from berm.model.address_parsing import parse_target

OPERANDS = "ADDRESS..."
FLAGS = (Flag("-dry-run", "Only say what would be removed."), BACKUP, *LOCKING, *READING_STATE)


def run(call: Call) -> int:
    dry_run = call.flags["dry-run"]
    removed = call.workspace().editor.remove([parse_target(text) for text in call.operands], dry_run=dry_run)
    call.terminal.write("".join(f"{'Would remove' if dry_run else 'Removed'} {address}\n" for address in removed))
    if not dry_run:
        call.terminal.line(f"Successfully removed {len(removed)} resource instance(s).")
    return 0
