"""Writes index.yaml for a folder of archives. Any static web server then makes the folder a repository."""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.packages import repository
from berm.report.styling import counted
from berm.runbook.packaging import write_index
from berm.runbook.repository import INDEX_FILE

OPERANDS = "[DIR]"
FLAGS = (Flag("-url=URL", "Where the archives will be served. Without it, the index has relative addresses."),)


def run(call: Call) -> int:
    folder = Path(*call.operands)
    with repository(call) as reader:
        count = write_index(folder, call.flags["url"], reader)
    call.view.success(f"{folder / INDEX_FILE} lists {counted(count, 'package')}.")
    return 0
