"""Follows a page as a reader would: saves its blocks as files, and types its commands into a shell."""

import os
import re
import shutil

from tests.docs.excuses import COMMANDS, is_excused
from tests.docs.manual import ROOT
from tests.lab.commands import Command


class Reader:
    """A block is named by any part of its text that no other has. `berm` holds the shell's directory and variables."""

    def __init__(self, blocks, berm, scratch):
        self.berm = berm
        self.unused = [block for block in blocks if not is_excused(block)]
        self._blocks = blocks
        self._exported = scratch / "exported"
        self.add_to_path(berm.program.parent)

    def add_to_path(self, *folders):
        self.berm.env["PATH"] = os.pathsep.join([*map(str, folders), self.berm.env["PATH"]])

    def copy(self, path, target="."):
        """A folder of the project, without what running it may have left there."""
        leftovers = shutil.ignore_patterns("terraform.tfstate*", ".terraform*", "__pycache__")
        shutil.copytree(ROOT / path, self.berm.directory / target, ignore=leftovers, dirs_exist_ok=True)

    def text(self, part, fill=None):
        """The block, which now counts as used. `fill` replaces its placeholders."""
        return self._take(part, fill).text

    def save(self, part, name, fill=None):
        self.berm.write({name: self.text(part, fill)})

    def run(self, part, fill=None, exits=None, before=None, varies=None):
        """Run a shell block, check the output that it shows, and return each command's.

        `exits` and `before` are keyed by a part of a command: its exit code if that is not 0 (a list, if several
        commands fit), and a function to call first, which may return more placeholders. Text that fits the pattern
        `varies` is not compared.
        """
        outputs, found = [], {}
        for command, shown in self._take(part, fill).steps:
            if command.startswith(tuple(COMMANDS)):
                continue
            for prepare in _matching(before, command):
                found |= more if isinstance(more := prepare(), dict) else {}
            codes = [each.pop(0) if isinstance(each, list) else each for each in _matching(exits, command)]
            outputs.append(self.shell(_filled(command, found), *codes))
            assert_shown(shown, outputs[-1], varies)
        assert outputs, f"The block with {part!r} has no command"
        return outputs

    def shell(self, command, status=0):
        """Every question is answered with yes. `cd` and `export` last."""
        bash = Command(shutil.which("bash"), self.berm.directory, self.berm.env)
        script = f"exec 2>&1; trap 'env -0 >\"$0\"' EXIT\n{command}"
        said = bash("-eo", "pipefail", "-c", script, self._exported, status=status, input="yes\n" * 9).stdout
        self.berm.env = dict(each.split("=", 1) for each in self._exported.read_text().split("\0")[:-1])
        self.berm.directory = self.berm.directory / self.berm.env.pop("PWD")
        return said

    def _take(self, part, fill):
        found = [block for block in self._blocks if part in block.text]
        assert len(found) == 1, f"{part!r} must name one block, and names {found}"
        self.unused = [block for block in self.unused if block != found[0]]
        return found[0]._replace(text=_filled(found[0].text, fill or {}))


def assert_shown(shown, printed, varies=None):
    """What the page shows was printed, in one piece but for each `...`. Spacing and error frames do not count."""

    def plain(text):
        return " ".join(re.sub("[│╷╵]", " ", re.sub(varies, "", text) if varies else text).split())

    pattern = ".*".join(re.escape(piece.strip()) for piece in plain(shown).split("..."))
    assert re.search(pattern, plain(printed)), f"The page shows:\n{shown}\nBerm printed:\n{printed}"


def _matching(table, command):
    return [value for part, value in (table or {}).items() if part in command]


def _filled(text, placeholders):
    for placeholder, value in placeholders.items():
        text = text.replace(placeholder, str(value))
    return text
