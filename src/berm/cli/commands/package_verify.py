"""Reads a package, from a folder or an archive, and renders every task of every plan. It needs no cluster."""

from pathlib import Path

from berm.cli.call import Call
from berm.cli.packages import is_archive, repository
from berm.report.styling import counted
from berm.runbook.packaging import verify
from berm.runbook.repository import read_folder

OPERANDS = "[PACKAGE]"
FLAGS = ()


def run(call: Call) -> int:
    named = call.operands[0] if call.operands else "."
    with repository(call) as source:
        runbook = read_folder(source.unpacked(named) if is_archive(named) else Path(named))
    objects, problems = verify(runbook)
    problems.raise_errors()
    call.view.diagnostics(problems)
    package = runbook.package
    assert package
    counts = (len(runbook.plans), len(runbook.parameters), len(package.templates), objects)
    listed = ", ".join(map(counted, counts, ("plan", "parameter", "template", "object")))
    call.view.success(f"{package.name} {package.version} is valid: {listed}.")
    return 0
