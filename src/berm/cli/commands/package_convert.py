"""Converts a Helm chart into a package in DIR, which then needs no Helm. It needs the program helm once.

A value that the chart only writes out becomes a parameter. The others stay as they are, so set those with -values.
"""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.packages import here
from berm.diagnostics import Diagnostics, SourceFile
from berm.report.styling import counted, printable
from berm.runbook.charts import convert_chart, mapping_in
from berm.runbook.packaging import verify
from berm.runbook.repository import read_folder
from berm.workspace.named_files import read_named

OPERANDS = "CHART DIR"
FLAGS = (Flag("-values=FILE", "Values that replace the chart's own."),)


def run(call: Call) -> int:
    name, folder, problems = call.flags["values"], Path(call.operands[1]), Diagnostics()
    values = mapping_in(SourceFile.decode(name, read_named(Path(), name))) if name else {}
    converted = convert_chart(here(call).host, call.operands[0], values, folder, problems)
    problems += verify(read_folder(folder))[1]
    problems.raise_errors()
    call.view.diagnostics(problems)
    if converted.fixed:
        call.view.say(printable(f"These keep their values, and are no parameters: {', '.join(converted.fixed)}."))
    call.view.success(f"The package is in {folder}, with {counted(len(converted.parameters), 'parameter')}.")
    return 0
