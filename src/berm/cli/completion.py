"""Tab completion. The shell runs `berm` with the line so far in `COMP_LINE`, and offers each line that it prints."""

from __future__ import annotations

import os
import shlex
import sys
from importlib import import_module
from pathlib import Path

from berm.cli import table
from berm.cli.call import Call
from berm.cli.flags import usage_error
from berm.cli.shared_flags import EVERYWHERE

_COMMENT = "# berm completion"
_PREPARATIONS = {".bashrc": "", ".zshrc": "autoload -U +X bashcompinit && bashcompinit && "}


def complete(call: Call) -> int:
    line, point = call.environment["COMP_LINE"], call.environment.get("COMP_POINT", "")
    line = line[: int(point)] if point.isdecimal() else line
    *words, partial = [*line.split(), *([""] if line[-1:].isspace() or not line else [])]
    names = [word for word in words[1:] if not word.startswith("-")]
    command = next((name for size in (2, 1) if (name := " ".join(names[:size])) in table.COMMANDS), "")
    if partial.startswith("-"):
        flags = (*import_module(table.module_name(command)).FLAGS, *EVERYWHERE) if command else ()
        choices = [f"-{flag.name}" for flag in flags if flag.help] if command else ["-chdir", "-version"]
        choices.append("-help")
    else:
        choices = list(table.subcommands("".join(names))) if len(names) < 2 else []
    call.terminal.write("".join(f"{choice}\n" for choice in choices if choice.startswith(partial)))
    return 0


def install(call: Call, wanted: bool) -> int:
    """Add the line to each shell's start-up file that exists, or take it out."""
    from berm.install.files import explaining, write_atomically

    home = Path(call.environment.get("HOME") or Path.home())
    paths = [home / name for name in _PREPARATIONS if (home / name).is_file()]
    if not paths:
        raise usage_error(
            "No shell to set up", f"{home} has neither .bashrc nor .zshrc. Create the one for your shell."
        )
    program = shlex.quote(os.path.abspath(sys.argv[0]) if os.access(sys.argv[0], os.X_OK) else "berm")
    for path in paths:
        with explaining(f"Failed to change {path}"):
            lines = [line for line in path.read_bytes().splitlines(True) if _COMMENT.encode() not in line]
            if wanted:
                start = "\n" if lines and not lines[-1].endswith(b"\n") else ""
                line = f"{start}{_PREPARATIONS[path.name]}complete -o default -C {program} berm  {_COMMENT}\n"
                lines.append(os.fsencode(line))
            write_atomically(path, b"".join(lines), path.stat().st_mode & 0o777)
        call.terminal.line(f"Completion is {'set up in' if wanted else 'removed from'} {path}, for new shells.")
    return 0
