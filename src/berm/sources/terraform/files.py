"""Which files make up a module, and getting at them, on disk or in a saved plan."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from berm.diagnostics import SourceFile, error
from berm.hcl.ast import Body
from berm.hcl.parser import parse_file
from berm.lang.regular_files import open_regular
from berm.model.declarations import Module
from berm.model.host import Host

if TYPE_CHECKING:
    from berm.sources.table import Generated

MAX_FILE_BYTES = 64 << 20

_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")


class Files:
    """The files under `root`, or only the `saved` ones if those are given. Names are relative to `root`."""

    def __init__(
        self, root: Path, saved: Mapping[str, SourceFile] | None = None, host: Callable[[], Host] | None = None
    ) -> None:
        """Other formats are recognised only with a `host`."""
        self._host = host
        self._root = root
        self._saved = saved
        self.is_saved = saved is not None
        self._saved_by_directory: dict[str, list[str]] = {}
        for name in saved or ():
            self._saved_by_directory.setdefault(posixpath.dirname(name) or ".", []).append(name)

    def names(self, directory: str) -> list[str]:
        """For a file, its own name; for an address that a format fetches by itself, none."""
        if "::" in directory:
            return []
        if self._saved is not None:
            return [directory] if directory in self._saved else sorted(self._saved_by_directory.get(directory, ()))
        prefix = "" if directory == "." else f"{directory}/"
        try:
            with os.scandir(self._root / directory) as entries:
                return sorted(prefix + entry.name for entry in entries if not entry.is_dir())
        except NotADirectoryError:
            return [directory]
        except OSError as cause:
            detail = f"The directory {directory} cannot be read: {cause.strerror}."
            raise error("Unreadable module directory", detail) from cause

    def other_format(self, path: str, names: list[str]) -> Module | Generated | None:
        from berm.sources.table import load_other

        return load_other(path, names, is_root=path == ".", host=self._host(), files=self) if self._host else None

    def read(self, name: str, *, may_be_pipe: bool = False) -> SourceFile:
        """Only a file that the command line names may be a pipe, as in `-var-file=<(decrypt secrets)`."""
        if self._saved is not None:
            if name not in self._saved:
                raise error("Failed to read file", f"{name} is not in the saved plan. Plan again.")
            return self._saved[name]
        try:
            with open(self._root / name, "rb") if may_be_pipe else open_regular(self._root / name) as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as cause:
            raise error("Failed to read file", f"{name} cannot be read: {cause.strerror}.") from cause
        if len(content) > MAX_FILE_BYTES:
            raise error("File too large", f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
        return SourceFile.decode(name, content)


def configuration_files(names: list[str]) -> list[str]:
    """Those that declare the module, hidden files aside. A `.tofu` file shadows the `.tf` file of the same name."""
    shadowed = {".tf".join(name.rsplit(".tofu", 1)) for name in names if name.endswith((".tofu", ".tofu.json"))}
    return [
        name
        for name in names
        if name.endswith(_SUFFIXES) and name not in shadowed and not posixpath.basename(name).startswith(".")
    ]


def is_override(name: str) -> bool:
    stem = posixpath.basename(name).removesuffix(".json").rpartition(".")[0]
    return stem == "override" or stem.endswith("_override")


def parse(source: SourceFile) -> Body:
    if not source.name.endswith(".json"):
        return parse_file(source)
    from berm.hcl.json_syntax import parse_json_file

    return parse_json_file(source)
