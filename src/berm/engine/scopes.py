"""A module instance's values. A resource's or module's collection is built once, when it is first referred to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Span
from berm.engine.expansion import collection
from berm.engine.linking import names_one_output
from berm.engine.nodes import Repeat
from berm.lang.frames import Frame
from berm.lang.functions.signature import Host
from berm.model.addresses import InstanceKey, ModuleInstance, show_module
from berm.model.declarations import Configuration
from berm.values.core import ANY_UNKNOWN, Object, Value
from berm.values.types import DYNAMIC, list_of, map_of, object_of


class Scope(dict[str, Value]):
    def __init__(
        self,
        config: Configuration,
        address: ModuleInstance,
        host: Host,
        resource_value: Callable[[Scope, str], Value],
        caller: tuple[Scope, Frame] | None = None,
    ) -> None:
        """`caller` is the calling module, and the frame in which this instance's arguments are evaluated."""
        self.config = config
        self.address = address
        self.caller = caller
        self.frame = Frame(self, host, {}, {})
        self.outputs: dict[str, Value] = {}
        self.children: dict[str, tuple[Repeat | None, dict[InstanceKey, Scope]]] = {}
        self.opaque_calls: set[str] = set()
        """Calls whose one instance only stands in for those that they will have."""
        self.instances: dict[str, dict[InstanceKey, Value]] = {}
        """By the resource's local name."""
        self._resource_value = resource_value

    def frame_with(self, bound: dict[Any, Value]) -> Frame:
        return Frame(self, self.frame.host, self.frame.memo, bound)

    def __missing__(self, key: str) -> Value:
        value = self[key] = self._module_value(key) if key.startswith("module.") else self._resource_value(self, key)
        return value

    def _module_value(self, key: str) -> Value:
        name = key.split(".")[1].removesuffix("[]")
        if name not in self.children:
            return ANY_UNKNOWN
        called = self.config.children[name].module
        one = names_one_output(self.config.module.calls[name], called, key)
        wanted = [key.rpartition(".")[2]] if one else called.outputs
        repeat, children = self.children[name]
        if repeat and name in self.opaque_calls:
            one_instance = object_of(dict.fromkeys(called.outputs, DYNAMIC))
            return {"count": list_of(one_instance), "for_each": map_of(one_instance)}.get(repeat.kind, DYNAMIC).unknown
        values = {
            instance: Object({output: child.outputs.get(output, ANY_UNKNOWN) for output in wanted})
            for instance, child in children.items()
        }
        return collection(repeat, values)

    def placed(self, diagnostics: Iterable[Diagnostic], address: str, span: Span | None = None) -> list[Diagnostic]:
        """The diagnostics with the instance that they concern, and the module calls that led to it."""
        calls: list[tuple[str, Span]] = []
        scope = self
        while scope.caller:
            parent = scope.caller[0]
            calls.insert(0, (show_module(scope.address), parent.config.module.calls[scope.config.path[-1]].span))
            scope = parent
        return [
            each if each.address else replace(each, address=address, calls=tuple(calls), span=each.span or span)
            for each in diagnostics
        ]

    def failure(self, cause: BermError, address: str, span: Span | None = None) -> BermError:
        return type(cause)(*self.placed(cause.diagnostics, address, span))
