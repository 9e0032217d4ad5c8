"""Checks the plain settings of a backend or a key provider against the record that declares them."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from berm.diagnostics import Diagnostics, Span, did_you_mean

Settings = TypeVar("Settings", bound=Struct)


def read_settings(shape: type[Settings], given: Mapping[str, Any], owner: str, span: Span | None = None) -> Settings:
    """`owner` is how messages name the block, such as `the "s3" backend`. A null setting is an absent one.

    Strings convert to numbers and bools, since `-backend-config` can give nothing else, and numbers to strings.
    """
    fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
    problems = Diagnostics()
    values = {}
    for name, value in given.items():
        if value is None:
            continue
        if name not in fields:
            detail = f'"{name}" is not a setting of {owner}.{did_you_mean(name, fields)}'
            problems.error("Unsupported argument", detail, span)
            continue
        kind = fields[name].type
        if kind in (str, str | None) and isinstance(value, int | Decimal):
            value = str(value).lower()
        try:
            values[fields[name].name] = msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as cause:
            problems.error("Invalid argument", f'"{name}" of {owner} is not valid. {cause}.', span)
    for name, field in fields.items():
        if field.required and given.get(name) is None:
            problems.error("Missing required argument", f'Set "{name}" for {owner}.', span)
    problems.raise_errors()
    return shape(**values)
