"""`count`, `for_each` and `enabled`: which instances there are, and how they look to a reference."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from berm.diagnostics import BermError, Diagnostic, error
from berm.engine.nodes import CallNode, Node, Repeat
from berm.lang.frames import Frame
from berm.model.addresses import InstanceKey
from berm.values.convert import convert
from berm.values.core import (
    ANY_UNKNOWN,
    EPHEMERAL,
    NULL,
    SENSITIVE,
    BadValue,
    Object,
    Set,
    Tuple,
    Value,
    is_wholly_known,
    type_of,
)
from berm.values.marks import unmark
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, Null, Unknown

Instances: TypeAlias = dict[InstanceKey, dict[Any, Value]]
"""Each instance's key, with the names that it binds."""

MAX_INSTANCES = 1_000_000
MAX_MODULE_INSTANCES = 100_000


class Census:
    """Counts a walk's instances, so that nested blocks are refused before their product is built."""

    def __init__(self) -> None:
        self.is_over = False
        self._all = self._modules = 0

    def add(self, node: Node, instances: Instances) -> None:
        self._all += len(instances)
        self._modules += len(instances) if type(node) is CallNode else 0
        if self._all > MAX_INSTANCES or self._modules > MAX_MODULE_INSTANCES:
            self.is_over = True
            detail = (
                f"A configuration can have at most {MAX_INSTANCES:,} instances, {MAX_MODULE_INSTANCES:,} of them "
                f"of modules, and {node.name} takes it past that. Split it into several."
            )
            raise error("Too many instances", detail, node.span)


def expand(repeat: Repeat | None, frame: Frame) -> Instances | None:
    """None if the instances are not known yet."""
    if repeat is None:
        return {None: {}}
    value, marks = unmark(repeat.code.evaluate(frame))
    try:
        if marks & EPHEMERAL:
            raise BadValue("it is ephemeral, but instance keys must last from plan to apply")
        if type(value) is Null:
            raise BadValue("it is null")
        if repeat.kind == "for_each":
            if marks & SENSITIVE:
                raise BadValue("it is sensitive, and would show in instance keys; use nonsensitive() if that is safe")
            return _for_each(value)
        value = convert(value, NUMBER if repeat.kind == "count" else BOOL)
        if type(value) is Unknown:
            return None
        return _count(value) if repeat.kind == "count" else {None: {}} if value else {}
    except BadValue as cause:
        raise invalid(repeat, frame, f"The value of {repeat.kind} is unsuitable: {cause}.") from None


def invalid(repeat: Repeat, frame: Frame, detail: str) -> BermError:
    values = repeat.code.involved(repeat.expression, frame)
    return BermError(Diagnostic(f"Invalid {repeat.kind} argument", detail, repeat.expression.span, values=values))


def _count(count: Value) -> Instances:
    if type(count) is not int or count < 0:
        raise BadValue("it must be a whole number, zero or more")
    if count > MAX_INSTANCES:
        raise BadValue(f"one block can have at most {MAX_INSTANCES:,} instances")
    return {index: {"count.index": index} for index in range(count)}


def _for_each(value: Value) -> Instances | None:
    if isinstance(value, dict):
        return {key: {"each.key": key, "each.value": value[key]} for key in sorted(value)}
    of = type_of(value)
    if of.kind not in ("map", "object", "set", "dynamic"):
        raise BadValue(f"it must be a map or a set of strings, not {of.friendly_name}; toset() makes a set")
    if type(value) is not Set or not is_wholly_known(value):
        return None
    if value and value.element not in (STRING, DYNAMIC):
        raise BadValue(f"it must be a map or a set of strings, not {of.friendly_name}")
    if any(type(key) is Null for key in value):
        raise BadValue("the set contains null")
    return {key: {"each.key": key, "each.value": key} for key in value}


def unknown_instance() -> dict[Any, Value]:
    """What stands for any instance when only validating."""
    return {"count.index": NUMBER.unknown, "each.key": STRING.unknown, "each.value": ANY_UNKNOWN, "self": ANY_UNKNOWN}


def collection(repeat: Repeat | None, values: Mapping[Any, Value], disabled: Value = NULL) -> Value:
    """The value of a reference to the whole resource or module."""
    if repeat is None:
        return values.get(None, ANY_UNKNOWN)
    if repeat.kind == "enabled":
        return values.get(None, disabled)
    if repeat.kind == "for_each":
        return Object({key: value for key, value in values.items() if type(key) is str})
    count = max((key for key in values if type(key) is int), default=-1) + 1
    return Tuple([values.get(index, ANY_UNKNOWN) for index in range(count)])
