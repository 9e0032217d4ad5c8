"""Documents that belong to another system, as values and back. Unlike `json_codec`, this leaves text as it is."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from berm.values.core import NULL, Marked, Object, Tuple, Value
from berm.values.numbers import from_decimal
from berm.values.types import Null


def as_value(plain: Any) -> Value:
    """Unknown and marked values inside `plain` stay."""
    kind = type(plain)
    if kind is dict:
        return Object({key: item if type(item) is str else as_value(item) for key, item in plain.items()})
    if kind is list:
        return Tuple([as_value(item) for item in plain])
    if kind is float:
        return from_decimal(Decimal(repr(plain)))
    return NULL if plain is None else plain


def as_plain(value: Value) -> Any:
    """A copy of its own, without marks. Unknown values stay."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else as_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_plain(item) for item in value]
    kind = type(value)
    if kind is Marked:
        return as_plain(value.value)
    return None if kind is Null else float(value) if kind is Decimal else value
