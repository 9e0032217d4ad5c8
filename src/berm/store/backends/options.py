"""Reads a remote backend's settings, with the environment variables and files that stand in for them."""

from __future__ import annotations

import binascii
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from berm.store.backends.faults import misconfigured
from berm.store.settings import Settings, read_settings

# msgspec reads "true", "false", "1" and "0" as bools in any case. Go also takes the initials.
_INITIALS = {"t": "true", "f": "false"}


def read_options(
    shape: type[Settings], given: Mapping[str, Any], owner: str, environment: Mapping[str, str], /, **variables: str
) -> Settings:
    """`variables` gives, for a setting, the names of the variables that supply it, the strongest first."""
    merged = {name: value for name, value in given.items() if value != ""}
    for name, value in merged.items():
        # As with the peers, a tag may be written as a number, and an account id too.
        if shape.__annotations__.get(name) == "dict[str, str]" and isinstance(value, dict):
            merged[name] = {key: _as_text(item) for key, item in value.items()}
        elif shape.__annotations__.get(name) == "list[str]" and isinstance(value, list | tuple):
            merged[name] = [_as_text(item) for item in value]
    for name, names in variables.items():
        if merged.get(name) is None and (value := first_set(environment, names)):
            is_switch = shape.__annotations__.get(name) in ("bool", "bool | None")
            merged[name] = _INITIALS.get(value.lower(), value) if is_switch else value
    return read_settings(shape, merged, owner)


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | Decimal) else value


def first_set(environment: Mapping[str, str], names: str) -> str:
    return next((environment[name] for name in names.split() if environment.get(name)), "")


def nested(value: dict[str, Any] | list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    """The objects of a setting that may be written as one object or as blocks."""
    return [value] if isinstance(value, dict) else value or []


def refuse_both(settings: object, first: str, second: str) -> None:
    if getattr(settings, first) and getattr(settings, second):
        raise misconfigured(f'Only one of "{first}" and "{second}" can be set, directly or through the environment.')


def resolve(directory: Path, path: str, environment: Mapping[str, str]) -> Path:
    if path.startswith("~/") and (home := environment.get("HOME")):
        return Path(home, path[2:])
    return directory / path


def read_named_file(setting: str, path: Path) -> bytes:
    """The message leaves the path out, since it may be a secret that was given in the wrong setting."""
    try:
        return path.read_bytes()
    except (OSError, ValueError) as cause:
        reason = getattr(cause, "strerror", None) or "not a valid path"
        raise misconfigured(f'Cannot read the file that "{setting}" names: {reason}.') from None


def decode_aes_key(setting: str, text: str | bytes) -> bytes:
    try:
        key = binascii.a2b_base64(text.strip(), strict_mode=True)
    except ValueError:
        key = b""
    if len(key) != 32:
        raise misconfigured(f'"{setting}" must be 32 bytes in base64, as `openssl rand -base64 32` prints them.')
    return key
