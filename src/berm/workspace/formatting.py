"""Finds the files that `fmt` looks after, and rewrites them in the canonical style."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from berm.diagnostics import SourceFile, error
from berm.hcl.format import format_source
from berm.install.files import explaining, read_source, write_atomically

SUFFIXES = (".tf", ".tofu", ".tfvars", ".tftest.hcl", ".tofutest.hcl", ".tfmock.hcl", ".tfquery.hcl")


class Formatted(Struct, frozen=True):
    source: SourceFile
    text: str

    @classmethod
    def of(cls, source: SourceFile) -> Formatted:
        return cls(source, format_source(source))

    @classmethod
    def read(cls, name: str) -> Formatted:
        source = read_source(Path(name), name)
        if source is None:
            raise error("Failed to read file", f"{name} does not exist.")
        return cls.of(source)

    @property
    def differs(self) -> bool:
        return self.text != self.source.text

    def write(self) -> None:
        path = Path(self.source.name)
        with explaining(f"Failed to write {path}"):
            mode = path.stat().st_mode & 0o777
            write_atomically(path, self.text.encode(), mode)
            path.chmod(mode)

    def diff(self) -> str:
        from difflib import unified_diff

        name = self.source.name
        lines = unified_diff(
            self.source.text.splitlines(True), self.text.splitlines(True), f"old/{name}", f"new/{name}"
        )
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def files_to_format(target: str, recursive: bool) -> Iterator[str]:
    """`target` is a file or a directory. Hidden files and folders are passed over, and links to folders too."""
    if not os.path.exists(target):
        raise error("No such file or directory", f"There is nothing at {target}.")
    if not os.path.isdir(target):
        if not target.endswith(SUFFIXES):
            raise error("Unsupported file type", f"fmt handles files that end in {', '.join(SUFFIXES)}, not {target}.")
        yield os.path.normpath(target)
        return
    with explaining(f"Failed to read {target}"), os.scandir(target) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            if entry.name.endswith(SUFFIXES):
                yield os.path.normpath(entry.path)
        elif recursive and not entry.is_symlink():
            yield from files_to_format(entry.path, recursive)
