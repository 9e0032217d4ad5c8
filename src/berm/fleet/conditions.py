"""`-where`: an HCL expression over a resource's attributes, whose answer is yes, no, or that it cannot be told."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.msgpack import Ext, encode
from msgspec.structs import replace

from berm.diagnostics import BermError, SourceFile, did_you_mean, error
from berm.fleet.records import Plain, Resource, Steps, loose, unresolved
from berm.hcl import ast, static
from berm.hcl.parser import parse_expression
from berm.lang.compiler import Compiler, make_host
from berm.lang.frames import Frame
from berm.lang.functions import library
from berm.values.convert import convert
from berm.values.core import ANY_UNKNOWN, BadValue, Object, Tuple, Value, type_of
from berm.values.json_codec import inferred
from berm.values.types import Type, Unknown

PROPERTY_HOLDERS = {"kubernetes": "spec", "cloudformation": "Properties", "arm": "properties", "bicep": "properties"}
"""The key that can be left out of a path."""
_HOST = make_host(".")


class Verdict(Struct, frozen=True, gc=False):
    holds: bool | None
    values: dict[str, Plain]
    """Those that the condition names."""
    reason: str = ""
    """Why it could not be evaluated."""


class _Slot(Struct, frozen=True):
    text: str
    path: Steps
    compared_with: Type | None
    """Formats are lax about `443` and `"443"`, so a value takes the type of the literal that it is compared with."""


class Condition:
    def __init__(self, text: str) -> None:
        self._slots: list[_Slot] = []
        self._verdicts: dict[bytes, Verdict] = {}
        compiler = Compiler(plain_names=True)
        node = self._rewritten(parse_expression(SourceFile("<-where>", text)), frozenset(), None)
        self._compiled = compiler.finish(compiler.compile(node))

    def judge(self, resource: Resource, instance: dict[str, Plain]) -> Verdict:
        found = [look_up(resource, instance, slot.path) for slot in self._slots]
        key = encode(found)
        if key not in self._verdicts:
            self._verdicts[key] = self._evaluate(found)
        return self._verdicts[key]

    def _evaluate(self, found: list[Plain]) -> Verdict:
        shown = {slot.text: value for slot, value in zip(self._slots, found, strict=True)}
        values = {str(at): _typed(value, self._slots[at].compared_with) for at, value in enumerate(found)}
        try:
            result = self._compiled.evaluate(Frame(values, _HOST, {}, {}))
        except BermError as failure:
            # `port > 80` is simply false where there is no port.
            problem = failure.diagnostics[0]
            lacks_value = None in found and "null" in problem.detail
            return Verdict(False, shown) if lacks_value else Verdict(None, shown, problem.summary)
        if type(result) is bool or found == [None]:
            return Verdict(result is True, shown)
        return Verdict(None, shown, "" if type(result) is Unknown else "The condition is not true or false")

    def _rewritten(self, node: Any, bound: frozenset[str | None], compared_with: Type | None) -> Any:
        """With one plain name in place of each path, so that a path that leads nowhere can be null."""
        if isinstance(node, list | tuple):
            return type(node)(self._rewritten(item, bound, None) for item in node)
        if not isinstance(node, ast.Expression) or type(node) is ast.Literal:
            return node
        path = path_of(node)
        if path and path[0] not in bound:
            self._slots.append(_Slot(node.span.text, path, compared_with))
            return ast.Variable(node.source, node.start, node.end, str(len(self._slots) - 1))
        if type(node) is ast.Call and node.name not in ("try", "can") and not library.find(node.name):
            detail = f'There is no function named "{node.name}".{did_you_mean(node.name, library.names())}'
            raise error("Call to unknown function", detail, node.span)
        compared_with = None
        if type(node) is ast.Binary and node.operator in ("==", "!="):
            for side in (node.left, node.right):
                if type(side) is ast.Literal and side.value is not None:
                    compared_with = type_of(side.value)
        inner = bound | {node.key_name, node.value_name} if type(node) is ast.For else bound
        parts = {
            name: self._rewritten(getattr(node, name), bound if name == "collection" else inner, compared_with)
            for name in node.__struct_fields__[3:]
        }
        return replace(node, **parts)


def path_of(node: ast.Expression) -> Steps | None:
    steps = [step.value if isinstance(step, static.Key) else step for step in static.traversal(node) or ()]
    return tuple(step if isinstance(step, int) else str(step) for step in steps) or None


def look_up(resource: Resource, instance: dict[str, Plain], path: Steps) -> Plain:
    """None if it is not set. A name steps into every item of a list."""
    holder = PROPERTY_HOLDERS.get(resource.format)
    value = _at(instance.get(holder), path) if holder else None
    if value is None:
        value = _at(instance, path)
    return unresolved("may be set elsewhere") if value is None and resource.is_partial else value


def key_like(names: Any, name: str, is_first: bool) -> str | None:
    """The name as `names` spell it. Below the top are also maps such as tags, where case alone tells keys apart."""
    if name in names:
        return name
    wanted = loose(name)
    return next((each for each in names if loose(each) == wanted and (is_first or name.islower())), None)


def _at(value: Plain, path: Steps, is_first: bool = True) -> Plain:
    if not path or type(value) is Ext:
        return value
    step = path[0]
    if type(value) is list:
        if isinstance(step, int):
            return _at(value[step], path[1:], False) if step < len(value) else None
        if value and all(type(item) is dict and {*map(loose, item)} == {"key", "value"} for item in value):
            return _at({str(_at(item, ("key",))): _at(item, ("value",)) for item in value}, path, False)
        found = [_at(item, path, False) for item in value]
        return found[0] if len(found) == 1 else found or None
    if type(value) is not dict:
        return None
    if isinstance(step, int):
        return _at(value, path[1:], False) if step == 0 else None
    key = key_like(value, step, is_first)
    return None if key is None else _at(value[key], path[1:], False)


def _typed(value: Plain, wanted: Type | None) -> Value:
    result = as_value(value)
    if wanted is not None and type(value) in (str, int, bool):
        with suppress(BadValue):
            return convert(result, wanted)
    return result


def as_value(value: Plain) -> Value:
    if type(value) is Ext:
        return ANY_UNKNOWN
    if type(value) is dict:
        return Object({key: as_value(item) for key, item in value.items()})
    if type(value) is list:
        return Tuple(map(as_value, value))
    if type(value) is float:
        return inferred(Decimal(repr(value))) if value - value == 0 else ANY_UNKNOWN
    return inferred(value)
