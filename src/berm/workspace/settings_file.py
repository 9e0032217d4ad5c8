"""Reads `berm.toml`, pointing each mistake at its line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from berm.diagnostics import BermError, SourceFile, Span, did_you_mean, error
from berm.install.files import read_source
from berm.model.settings import Settings, TypeSettings

SETTINGS_FILE = "berm.toml"
_MAX_CHARACTERS = 256 * 1024
_MAX_DOTS = 500
_MAX_PROBLEMS = 20


def load_settings(root: Path, environment: Mapping[str, str], overrides: Mapping[str, Any]) -> Settings:
    source = read_source(root / SETTINGS_FILE, SETTINGS_FILE)
    written = _parse(source) if source else {}
    if secrets := environment.get("BERM_SECRETS"):
        if secrets not in ("protected", "plaintext"):
            raise error("Invalid BERM_SECRETS", 'Set it to "plaintext" or "protected", or unset it.')
        overrides = {"secrets": secrets, **overrides}
    try:
        return msgspec.convert(written | dict(overrides), Settings) if written or overrides else Settings()
    except msgspec.ValidationError as cause:
        raise error("Invalid setting", f"{cause}.") from None


def _parse(source: SourceFile) -> dict[str, Any]:
    import tomllib

    # The parser takes quadratic time over a dotted key.
    if len(source.text) > _MAX_CHARACTERS or any(line.count(".") > _MAX_DOTS for line in source.text.split("\n")):
        detail = f"It can have at most {_MAX_CHARACTERS:,} characters, and {_MAX_DOTS} dots on one line."
        raise error(f"{SETTINGS_FILE} is too large", detail)
    try:
        written = tomllib.loads(source.text)
    except (ValueError, RecursionError) as cause:
        message, _, place = str(cause).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        number = int(line[1]) if line else source.position(len(source.text.rstrip()))[0]
        raise error(f"Invalid {SETTINGS_FILE}", f"This is not TOML: {message}.", _line(source, number)) from None
    problems = islice(filter(None, _mistakes(source, written)), _MAX_PROBLEMS)
    if found := [item for problem in problems for item in problem.diagnostics]:
        raise BermError(*found)
    return written


def _mistakes(source: SourceFile, written: dict[str, Any]) -> Iterator[BermError | None]:
    types = written.get("types")
    by_type = types.items() if isinstance(types, dict) else ()
    for name, value in written.items():
        yield _check(source, (), Settings, name, {} if by_type and name == "types" else value)
    for type_name, table in by_type:
        if isinstance(table, dict):
            yield from (_check(source, ("types", type_name), TypeSettings, *entry) for entry in table.items())
        else:
            detail = f"Write the settings of {type_name} in a table, [types.{type_name}]."
            yield error("Invalid setting", detail, _find(source, ("types", type_name)))


def _check(source: SourceFile, table: tuple[str, ...], shape: Any, name: str, value: Any) -> BermError | None:
    if name not in shape.__struct_fields__:
        hint = did_you_mean(name, shape.__struct_fields__) or f" It has {', '.join(shape.__struct_fields__)}."
        detail = f'{f"[{table[0]}.{table[1]}]" if table else SETTINGS_FILE} has no setting "{name}".{hint}'
        return error("Unknown setting", detail, _find(source, (*table, name)))
    try:
        msgspec.convert({name: value}, shape)
    except msgspec.ValidationError as cause:
        detail = f'"{name}" is not valid: {str(cause).partition(" - at ")[0]}.'
        return error("Invalid setting", detail, _find(source, (*table, name)))
    return None


def _find(source: SourceFile, path: tuple[str, ...]) -> Span:
    """The TOML parser keeps no positions, so this looks for each name in turn, outside comments."""
    offset = 0
    for name in path:
        pattern = re.compile(rf"(?:^|[\[.{{,])[ \t]*[\"']?({re.escape(name)})[\"']?[ \t]*[=.\]]|#.*", re.MULTILINE)
        offset = next((found.start(1) for found in pattern.finditer(source.text, offset) if found[1]), offset)
    return _line(source, source.position(offset)[0])


def _line(source: SourceFile, number: int) -> Span:
    start = source.line_start(number)
    return Span(source, start, start + len(source.line(number)))
