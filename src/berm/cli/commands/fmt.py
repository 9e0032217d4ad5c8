"""Rewrites the files of the given directories, or of this one, in the canonical style. "-" is the standard input."""

import sys

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.diagnostics import Diagnostics, SourceFile
from berm.workspace.formatting import Formatted, files_to_format

OPERANDS = "[TARGET...]"
FLAGS = (
    Flag("-check", "Change nothing, and exit with 3 if a file would change."),
    Flag("-diff", "Show the changes."),
    Flag("-list=false", "Do not name the files that change."),
    Flag("-write=false", "Do not change the files."),
    Flag("-recursive", "Include subdirectories."),
)
_FAILED, _NOT_FORMATTED = 2, 3


def run(call: Call) -> int:
    problems = Diagnostics()
    changed = False
    for target in call.operands or ["."]:
        with problems.collecting():
            if target == "-":
                source = SourceFile.decode("<stdin>", sys.stdin.buffer.read())
                changed |= _handle(call, Formatted.of(source), is_file=False)
                continue
            for name in files_to_format(target, call.flags["recursive"]):
                with problems.collecting():
                    changed |= _handle(call, Formatted.read(name), is_file=True)
    call.view.diagnostics(problems)
    return _FAILED if problems else _NOT_FORMATTED if changed and call.flags["check"] else 0


def _handle(call: Call, formatted: Formatted, is_file: bool) -> bool:
    flags = call.flags
    lists, writes = is_file and flags["list"], is_file and flags["write"] and not flags["check"]
    if formatted.differs:
        if lists:
            call.terminal.line(formatted.source.name)
        if writes:
            formatted.write()
        if flags["diff"]:
            call.terminal.write(formatted.diff())
    if not (lists or writes or flags["diff"] or flags["check"]):
        call.terminal.write(formatted.text)
    return formatted.differs
