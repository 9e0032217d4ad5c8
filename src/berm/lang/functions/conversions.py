"""Functions that change a value's type or its marks."""

from __future__ import annotations

from berm.lang.functions.signature import ArgumentError, Catalogue, takes
from berm.values.convert import convert
from berm.values.core import EPHEMERAL, SENSITIVE, BadValue, Value, rebuilt, traits, type_of
from berm.values.limits import check_fit_for_set
from berm.values.marks import mark, unmark
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, Type, Unknown, list_of, map_of, set_of

FUNCTIONS = Catalogue()
_ANYTHING = takes(null=True, unknown=True, untyped=True, marked=True)


def _define_conversion(target: Type) -> None:
    def to_type(value: Value) -> Value:
        if target.kind == "set":
            check_fit_for_set(value)
        try:
            return convert(value, target)
        except BadValue as failure:
            what = f'"{value}"' if type(value) is str else type_of(value).friendly_name
            raise ArgumentError(0, f"cannot convert {what} to {target.friendly_name}: {failure}") from None

    def checked_type(value: Unknown) -> Type:
        to_type(value)
        return target

    parameter = takes(null=True, untyped=True, marked=True)
    FUNCTIONS.define(checked_type, name=f"to{target.kind}", nullable=True, v=parameter)(to_type)


for _target in (STRING, NUMBER, BOOL, list_of(DYNAMIC), set_of(DYNAMIC), map_of(DYNAMIC)):
    _define_conversion(_target)


@FUNCTIONS.define(DYNAMIC, nullable=True, value=_ANYTHING)
def sensitive(value: Value) -> Value:
    return mark(value, SENSITIVE)


@FUNCTIONS.define(DYNAMIC, nullable=True, value=_ANYTHING)
def nonsensitive(value: Value) -> Value:
    value, marks = unmark(value)
    return mark(value, marks & ~SENSITIVE)


@FUNCTIONS.define(BOOL, value=takes(null=True, untyped=True, marked=True))
def issensitive(value: Value) -> bool:
    return bool(unmark(value)[1] & SENSITIVE)


@FUNCTIONS.define(DYNAMIC, nullable=True, value=_ANYTHING)
def ephemeralasnull(value: Value) -> Value:
    if not traits(value) & EPHEMERAL:
        return value
    value, marks = unmark(value)
    if marks & EPHEMERAL:
        return mark(type_of(value).null, marks & ~EPHEMERAL)
    if isinstance(value, dict):
        return mark(rebuilt(value, {key: ephemeralasnull(item) for key, item in value.items()}), marks)
    return mark(rebuilt(value, map(ephemeralasnull, value)), marks)
