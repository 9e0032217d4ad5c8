"""Lists the last applies and rollbacks, newest first."""

import msgspec

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import READING_STATE
from berm.report.undo_text import history_json, render_history

OPERANDS = ""
FLAGS = (Flag("-json", "Write JSON, with the address and action of each change."), *READING_STATE)


def run(call: Call) -> int:
    runs = call.workspace().history()
    call.terminal.write(msgspec.json.encode(history_json(runs)) + b"\n" if call.flags["json"] else render_history(runs))
    return 0
