"""Reads and writes `.terraform.lock.hcl`, in the exact form that the peers insist on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct

from berm.diagnostics import Diagnostics, error
from berm.hcl import ast, bodies, static
from berm.hcl.parser import parse_file
from berm.hcl.quoting import quote
from berm.install.files import explaining, read_source, with_line_feeds, write_atomically
from berm.install.layout import LOCK_FILE
from berm.model.address_parsing import parse_provider_source
from berm.model.addresses import OPENTOFU_REGISTRY, ProviderSource
from berm.model.versions import Version, parse_version

LockChange: TypeAlias = Literal["created", "updated", "unchanged"]

_HEADER = ['# This file is maintained automatically by "berm init".', "# Manual edits may be lost in future updates."]


class Lock(Struct, frozen=True):
    version: Version
    constraints: str = ""
    """Only a note for readers: selection always uses the configuration's."""
    hashes: frozenset[str] = frozenset()

    def accepts(self, hashes: Iterable[str]) -> bool:
        """An entry with no checksums accepts any package, as it does for the peers."""
        return not self.hashes or not self.hashes.isdisjoint(hashes)


def read_locks(root: Path) -> dict[ProviderSource, Lock]:
    source = read_source(root / LOCK_FILE, LOCK_FILE)
    if source is None:
        return {}
    problems = Diagnostics()
    locks = {}
    for block in bodies.read(parse_file(with_line_feeds(source)), blocks={"provider": 1}, problems=problems).blocks:
        with problems.collecting():
            provider = parse_provider_source(block.labels[0], OPENTOFU_REGISTRY)
            if str(provider) != block.labels[0]:
                raise error("Non-normalized provider source address", f'Write it as "{provider}".', block.span)
            if provider in locks:
                raise error("Duplicate provider lock", f"{provider} is already locked above. Keep one.", block.span)
            if lock := _read_lock(block, problems):
                locks[provider] = lock
    problems.raise_errors()
    return locks


def same_selections(first: Mapping[ProviderSource, Lock], second: Mapping[ProviderSource, Lock]) -> bool:
    return first.keys() == second.keys() and all(
        (lock.version, lock.hashes) == (second[source].version, second[source].hashes) for source, lock in first.items()
    )


def save_locks(root: Path, before: Mapping[ProviderSource, Lock], after: Mapping[ProviderSource, Lock]) -> LockChange:
    """Leaves the file untouched unless a selection changed, and keeps its opening comment."""
    if same_selections(before, after):
        return "unchanged"
    existing = read_source(root / LOCK_FILE)
    header = list(takewhile(lambda line: line.startswith("#"), existing.text.splitlines())) if existing else []
    lines = header or list(_HEADER)
    for source, lock in sorted(after.items()):
        lines += ["", f'provider "{source}" {{']
        if lock.constraints:
            lines += [f'  version     = "{lock.version}"', f'  constraints = "{lock.constraints}"']
        else:
            lines.append(f'  version = "{lock.version}"')
        if lock.hashes:
            lines += ["  hashes = [", *[f"    {quote(value)}," for value in sorted(lock.hashes)], "  ]"]
        lines.append("}")
    with explaining("Failed to update dependency lock file"):
        write_atomically(root / LOCK_FILE, "\n".join([*lines, ""]).encode())
    return "updated" if existing else "created"


def _read_lock(block: ast.Block, problems: Diagnostics) -> Lock | None:
    found = bodies.read(
        block.body, required=["version"], attributes=["constraints", "hashes"], problems=problems
    ).attributes
    if "version" not in found:
        return None
    version = parse_version(_text(found["version"].expression))
    hashes = static.items(found["hashes"].expression) if "hashes" in found else []
    if hashes is None or ("hashes" in found and not hashes):
        raise error("Invalid provider hash set", "Give a list of at least one checksum.", found["hashes"].span)
    constraints = _text(found["constraints"].expression) if "constraints" in found else ""
    return Lock(version, constraints, frozenset(map(_text, hashes)))


def _text(expression: ast.Expression) -> str:
    if isinstance(expression, ast.Literal) and isinstance(expression.value, str):
        return expression.value
    raise error("Invalid dependency lock file", "A plain quoted string is required here.", expression.span)
