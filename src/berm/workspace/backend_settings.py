"""Which backend a directory uses: what its block says, and what `init` recorded in the file it shares with the peers.

The record has the block's settings merged with those of `-backend-config`, and a hash of the block alone. Commands use
the record, and only while the block still agrees with it.

A peer's hash covers every setting that its own version of the backend has, and it may put that hash into a record that
Berm wrote, where it cannot be checked. So Berm also leaves a receipt that it made this record from this block.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from berm.diagnostics import Diagnostics, SourceFile, error
from berm.hcl.ast import Body, Expression
from berm.hcl.parser import parse_expression
from berm.install.files import with_line_feeds
from berm.lang.compiler import constant
from berm.sources.terraform.files import Files, parse
from berm.store.files import read_file, reporting, write_file
from berm.values.core import MARKS, UNKNOWN, Value, traits
from berm.values.json_codec import parse_json, to_json
from berm.values.sets import go_quote
from berm.workspace.directory import Directory

_RECORD_VERSION = 3
_RECEIPT = "berm-backend"


class BackendSettings(Struct, frozen=True):
    type: str = "local"
    config: dict[str, Any] = {}
    hash: int = 0

    def same_place(self, other: BackendSettings) -> bool:
        return self.type == other.type and _significant(self.config) == _significant(other.config)


class _Record(Struct):
    version: int = _RECORD_VERSION
    backend: BackendSettings | None = None


def configured(directory: Directory) -> BackendSettings | None:
    """What the `backend` block or `berm.toml` says, if there is one."""
    block = directory.state_module.backend
    if config := dict(directory.settings.backend):
        name = config.pop("type", None)
        if block and "backend" in directory.options.settings:
            detail = "Whatever runs this configuration keeps its state, as the operator does. Remove the block."
            raise error("Backend block not allowed", detail, block.span)
        if block or not isinstance(name, str):
            detail = (
                "A backend block names one too. Keep one of the two." if block else 'It needs a type, such as "s3".'
            )
            raise error("Invalid [backend] in berm.toml", detail, block.span if block else None)
        return BackendSettings(name, config)
    if block is None:
        return None
    problems = Diagnostics()
    config = _plain_body(block.body, directory.evaluate_early, problems)
    problems.raise_errors()
    return BackendSettings(block.type, config)


def with_overrides(block: BackendSettings, overrides: Sequence[str], directory: Directory) -> BackendSettings:
    """The block with each `-backend-config` applied, ready to be recorded."""
    config = dict(block.config)
    problems = Diagnostics()
    for override in filter(None, overrides):
        name, equals, text = override.partition("=")
        if not equals:
            source = with_line_feeds(Files(directory.root).read(override))
            config |= _plain_body(parse(source), directory.evaluate_early, problems)
        elif text.lstrip().startswith(("{", "[")) and name.strip() not in ("credentials", "password"):
            expression = parse_expression(SourceFile(f"<-backend-config {name}>", text))
            config[name.strip()] = _plain(constant(expression))
        else:
            config[name.strip()] = text
    problems.raise_errors()
    if block.type == "local":
        config = {"path": None, "workspace_dir": None} | config
    return BackendSettings(block.type, config, _block_hash(block, config))


def agrees(directory: Directory, block: BackendSettings, record: BackendSettings) -> bool:
    return block.type == record.type and (
        _block_hash(block, record.config) == record.hash
        or block.same_place(record)
        or read_file(directory.data / _RECEIPT) == _receipt(block, record)
    )


def in_use(directory: Directory) -> BackendSettings:
    """Raises unless `init` has been run since the block last changed."""
    block, record = configured(directory), recorded(directory)
    if block is None and record is None:
        return BackendSettings()
    if block and record and agrees(directory, block, record):
        return record
    if block and record is None and directory.module.show and not any(directory.root.glob("terraform.tfstate*")):
        return _first_use(directory, block)
    choice = 'Run "berm init -migrate-state" to move the state, or "berm init -reconfigure" to leave it where it is.'
    if record is None:
        detail = 'This backend has not been set up here yet. Run "berm init".'
    elif block is None:
        detail = f'The state is in a "{record.type}" backend, which the configuration no longer has. {choice}'
    else:
        detail = f'The backend\'s settings are not those that "init" was run with. {choice}'
    declared = directory.module.backend
    raise error("Backend initialization required", detail, declared.span if declared else None)


def _first_use(directory: Directory, block: BackendSettings) -> BackendSettings:
    """Other formats need no `init`, unless there is a local state to move. The record shows any later change."""
    settings = with_overrides(block, (), directory)
    record(directory, block, settings)
    return settings


def recorded(directory: Directory) -> BackendSettings | None:
    path = _record_path(directory)
    data = read_file(path)
    if not data:
        return None
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        record = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=_Record)
        if record.version == _RECORD_VERSION:
            return record.backend
    detail = f'{directory.shown(path)} is damaged or of an unknown version. Run "berm init -reconfigure".'
    raise error("Failed to read the backend settings", detail)


def record(directory: Directory, block: BackendSettings | None, settings: BackendSettings | None) -> None:
    """Private, since settings may be credentials."""
    path = _record_path(directory)
    if block is None or settings is None:
        with reporting("remove", path):
            path.unlink(missing_ok=True)
    else:
        encoded = msgspec.json.Encoder(decimal_format="number").encode(_Record(backend=settings))
        write_file(path, msgspec.json.format(encoded, indent=2) + b"\n")
        write_file(directory.data / _RECEIPT, _receipt(block, settings))


def _receipt(block: BackendSettings, record: BackendSettings) -> bytes:
    from hashlib import sha256

    described = msgspec.json.encode([_significant(block.config), _significant(record.config)], order="sorted")
    return f"1 {block.type} {sha256(described).hexdigest()}\n".encode()


def _record_path(directory: Directory) -> Path:
    return directory.data / "terraform.tfstate"


def _plain(value: Value) -> Any:
    return parse_json(to_json(value))


def _plain_body(body: Body, evaluate: Callable[[Expression], Value], problems: Diagnostics) -> dict[str, Any]:
    content = body.content({})
    plain: dict[str, Any] = {}
    for name, attribute in content.attributes.items():
        with problems.collecting():
            value = evaluate(attribute.expression)
            if traits(value) & (MARKS | UNKNOWN):
                detail = (
                    f'"{name}" is saved in the data directory by "init", so it cannot be sensitive, ephemeral or '
                    "unknown. Give credentials in the backend's environment variables."
                )
                raise error("Invalid backend setting", detail, attribute.span)
            plain[name] = _plain(value)
    nested: dict[str, list[Any]] = {}
    for block in content.blocks:
        nested.setdefault(block.type, []).append(_plain_body(block.body, evaluate, problems))
    return plain | nested


def _significant(plain: Any) -> Any:
    """Without what the peers fill in for absent settings, and with scalars as the text that a flag would give."""
    if isinstance(plain, dict):
        items = {name: _significant(item) for name, item in plain.items()}
        return {name: item for name, item in items.items() if item not in (None, [], {})}
    if isinstance(plain, list):
        return [_significant(item) for item in plain]
    return plain if plain is None or isinstance(plain, str) else str(plain).lower()


def _block_hash(block: BackendSettings, merged: dict[str, Any]) -> int:
    """As the peers compute it: over every setting that the record names, with null for those the block lacks."""
    return zlib.crc32(f"<{go_quote(block.type)};{_hashed(block.config, merged)};>".encode())


def _hashed(plain: Any, shape: Any) -> str:
    if plain is None:
        return "[]" if shape == [] else "~"
    if isinstance(plain, dict):
        shape = shape if isinstance(shape, dict) else {}
        return f"<{''.join(_hashed(plain.get(name), shape.get(name)) + ';' for name in sorted({*plain, *shape}))}>"
    if isinstance(plain, list):
        shapes = shape if isinstance(shape, list) and len(shape) == len(plain) else [None] * len(plain)
        return f"[{''.join(_hashed(*pair) + ';' for pair in zip(plain, shapes, strict=True))}]"
    if isinstance(plain, bool):
        return "T" if plain else "F"
    return go_quote(plain) if isinstance(plain, str) else str(plain)
