"""What is certain about a value that may be unknown: that it is not null, and bounds on its size."""

from __future__ import annotations

from typing import Any
from unicodedata import normalize

from berm.values.core import List, Map, Set, Value
from berm.values.sets import has_known_length
from berm.values.types import COLLECTION_KINDS, DYNAMIC, NUMBER, STRING, Null, Type, Unknown

_MAX_SPELLED_OUT = 1024
_MAX_PREFIX_LENGTH = 128


def refined(of: Type, not_null: bool, lower: Any = None, upper: Any = None) -> Value:
    """An unknown with these bounds, or the known value where they leave only one."""
    if of is DYNAMIC:
        return of.unknown
    if of.kind in COLLECTION_KINDS:
        if not_null and upper == 0:
            return {"list": List, "set": Set, "map": Map}[of.kind]((), of.element)
        if not_null and upper is not None and lower == upper <= _MAX_SPELLED_OUT:
            if of.kind == "list":
                return List([of.element.unknown] * upper, of.element)
            if of.kind == "set" and upper == 1:
                return Set([of.element.unknown], of.element)
        return Unknown(of, not_null, "", lower or None, upper)
    if of is NUMBER:
        return lower if not_null and lower is not None and lower == upper else Unknown(of, not_null, "", lower, upper)
    return Unknown(of, not_null)


def unknown_string(start: str) -> Unknown:
    """A string that is certain to be made by adding to `start`."""
    prefix = normalize("NFC", start[:_MAX_PREFIX_LENGTH])
    # What follows could combine with a last letter, but not with a delimiter.
    return Unknown(STRING, True, prefix if prefix[-1:] in "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'" else prefix[:-1])


def is_never_null(value: Value) -> bool:
    return value.not_null if type(value) is Unknown else type(value) is not Null


def bounds(value: Value) -> tuple[Any, Any]:
    """Inclusive bounds on an unmarked number, or on a collection's length. None is no bound."""
    if type(value) is Unknown:
        return value.lower, value.upper
    if type(value) is Null:
        return None, None
    if isinstance(value, list | dict):
        return (1 if type(value) is Set and not has_known_length(value) else len(value)), len(value)
    return value, value
