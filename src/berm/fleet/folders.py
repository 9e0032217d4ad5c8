"""The only way that readers get at files, so that the digest of a directory covers all that was read from it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from hashlib import sha256

from msgspec import Struct

from berm.diagnostics import SourceFile, error
from berm.fleet.records import Gap

MAX_FILE_BYTES = 16 << 20
LOCK_FILE = ".terraform.lock.hcl"
_SUFFIXES = (
    *(".tf", ".tofu", ".tfvars", ".hcl", ".json", ".jsonc", ".yaml", ".yml", ".template", ".bicep", ".py", ".jsonnet"),
    "kustomization",
)
_INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__"})


class Folder(Struct, frozen=True, gc=False):
    path: str
    contents: dict[str, bytes | str]
    """By file name, sorted. Text is the reason why a file could not be read."""
    failure: str = ""

    @property
    def digest(self) -> bytes:
        total = sha256(self.failure.encode())
        for name, content in self.contents.items():
            total.update(f"{name!r} {content if type(content) is str else len(content)}\n".encode())
            if type(content) is bytes:
                total.update(content)
        return total.digest()

    def source(self, name: str) -> SourceFile:
        """Raises `BermError`."""
        content = self.contents[name]
        if isinstance(content, str):
            raise error(content)
        return SourceFile.decode(f"{self.path}/{name}", content)


class Listing(Struct, frozen=True, gc=False):
    path: str
    entries: list[os.DirEntry[str]]
    chart: str
    """The chart's directory, if this is in its `templates`."""


def walk(root: str, gaps: list[Gap]) -> Iterator[Listing]:
    """Every directory but hidden ones and those of installed packages, parents first."""
    pending = [(root, "")]
    while pending:
        path, chart = pending.pop()
        try:
            entries = _entries(path)
        except OSError as cause:
            gaps.append(Gap(path, 0, "unreadable", str(cause.strerror)))
            continue
        files, folders = [], []
        for entry in entries:
            if not _is_text(entry.name):
                gaps.append(Gap(f"{path}/{ascii(entry.name)[1:-1]}", 0, "unreadable", "The name is not UTF-8"))
            elif not _is_folder(entry):
                files.append(entry)
            elif entry.name.startswith(".") or entry.name in _INSTALLED:
                continue
            elif not entry.is_symlink():
                folders.append(entry)
            elif not is_within(os.path.realpath(entry.path), root):
                gaps.append(Gap(entry.path, 0, "unfollowed", "A link to a directory elsewhere"))
        yield Listing(path, files, chart)
        for entry in reversed(folders):
            starts_templates = entry.name == "templates" and any(file.name == "Chart.yaml" for file in files)
            pending.append((entry.path, path if starts_templates else chart))


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def load_folder(path: str, entries: list[os.DirEntry[str]] | None = None) -> Folder:
    try:
        entries = [each for each in _entries(path) if not _is_folder(each)] if entries is None else entries
    except OSError as cause:
        return Folder(path, {}, str(cause.strerror))
    return Folder(path, {entry.name: read_bytes(entry.path) for entry in entries if _is_wanted(entry.name)})


def read_bytes(path: str, limit: int = MAX_FILE_BYTES) -> bytes | str:
    """The content, or why there is none."""
    try:
        # Opening a pipe must not wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if status.st_mode & 0o170000 != 0o100000:
                return "Not a regular file"
            if status.st_size > limit:
                return f"Larger than {limit >> 20} MiB"
            content = os.read(descriptor, status.st_size)
            while len(content) < status.st_size and (more := os.read(descriptor, status.st_size - len(content))):
                content += more
            return content
        finally:
            os.close(descriptor)
    except OSError as cause:
        return str(cause.strerror)


def _entries(path: str) -> list[os.DirEntry[str]]:
    with os.scandir(path) as found:
        return sorted(found, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_wanted(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and (name[0] != "." or name == LOCK_FILE) and _is_text(name)


def _is_text(name: str) -> bool:
    return name.isascii() or not any("\ud800" <= character <= "\udfff" for character in name)
