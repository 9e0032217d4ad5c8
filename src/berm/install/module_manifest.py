"""`modules.json`: the record, shared with the peers, of which module was installed where."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import msgspec

from berm.diagnostics import error
from berm.install.files import explaining, read_source, write_atomically


class Record(msgspec.Struct, frozen=True, kw_only=True, rename="pascal", omit_defaults=True):
    key: str
    """The names of the calls that lead to the module, joined with dots."""
    source: str
    version: str = ""
    dir: str


class _Manifest(msgspec.Struct, rename="pascal"):
    modules: list[Record] | None = None


def read_manifest(data_directory: Path) -> dict[str, Record]:
    path = _path(data_directory)
    source = read_source(path)
    if source is None or not source.text:
        return {}
    try:
        return {record.key: record for record in msgspec.json.decode(source.text, type=_Manifest).modules or ()}
    except (msgspec.DecodeError, RecursionError) as cause:
        detail = f'{path} is damaged ({cause}). Run "berm init" to install the modules again.'
        raise error("Failed to read module manifest", detail) from cause


def write_manifest(data_directory: Path, records: Mapping[str, Record]) -> None:
    records = {**records, "": Record(key="", source="", dir=".")}
    with explaining("Failed to update module manifest"):
        write_atomically(
            _path(data_directory), msgspec.json.encode(_Manifest([records[key] for key in sorted(records)]))
        )


def _path(data_directory: Path) -> Path:
    return data_directory / "modules" / "modules.json"
