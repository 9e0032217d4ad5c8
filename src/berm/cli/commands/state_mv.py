"""Gives a resource, one of its instances or a module another address in the state. No real object changes."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import BACKUP, LOCKING, READING_STATE
from berm.model.address_parsing import parse_target

OPERANDS = "SOURCE DESTINATION"
FLAGS = (
    Flag("-dry-run", "Only say what would move."),
    Flag("-state-out=FILE", "Move the objects into this state file."),
    Flag("-backup-out=FILE", "Keep that file's earlier content here."),
    BACKUP,
    *LOCKING,
    *READING_STATE,
)


def run(call: Call) -> int:
    flags = call.flags
    source, destination = map(parse_target, call.operands)
    moves = call.workspace(state_out_path="").editor.move(
        source, destination, dry_run=flags["dry-run"], into_file=flags["state-out"], backup=flags["backup-out"]
    )
    verb = "Would move" if flags["dry-run"] else "Move"
    call.terminal.write("".join(f'{verb} "{old}" to "{new}"\n' for old, new in moves.items()))
    if not flags["dry-run"]:
        call.terminal.line(f"Successfully moved {len(moves)} object(s).")
    return 0
