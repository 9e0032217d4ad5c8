"""Evaluates one instance of a module as far as its text allows, and traces what each value was made from.

Whatever a provider, a file, the clock or a person would supply is unknown, and so is an expression that fails.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TypeAlias

from berm.diagnostics import BermError
from berm.fleet.readers.allowance import Allowance
from berm.fleet.readers.modules import Declared, StaticModule, is_local
from berm.hcl import static
from berm.hcl.ast import Expression, JsonString, Literal
from berm.lang.compiler import Compiled, compile_expression, constant, make_host
from berm.lang.constraints import parse_constraint
from berm.lang.frames import Frame
from berm.lang.functions import library
from berm.lang.functions.signature import Function, Parameter
from berm.model.addresses import key_suffix
from berm.values.core import ANY_UNKNOWN, NULL, SENSITIVE, BadValue, Object, Path, Set, Tuple, Value, is_null
from berm.values.marks import bare, mark
from berm.values.types import DYNAMIC

MAX_INSTANCES = 100
"""A larger `count` or `for_each` is read once, with its key unknown."""
MAX_DEPTH = 30

Bound: TypeAlias = Mapping[str, Value]
Targets: TypeAlias = frozenset[tuple[str, str]]
"""Addresses, each with its type."""

HOST = make_host(".")
NOTHING: Targets = frozenset()
_ANYTHING = Parameter("value", DYNAMIC, allow_null=True, allow_unknown=True)
_UNKNOWABLE = Function((), _ANYTHING, DYNAMIC, lambda *_: ANY_UNKNOWN)


@cache
def pure_function(name: str) -> Function:
    function = library.find(name)
    is_pure = function and not function.hosted and not function.impure and name != "pathexpand"
    return function if function and is_pure else _UNKNOWABLE


class Scope:
    def __init__(
        self,
        module: StaticModule,
        load: Callable[[str], StaticModule | None],
        caller: tuple[Scope, Declared, Bound] | None = None,
        key: str = "",
    ) -> None:
        """`load` gives the module at a path, or None once a root has had its share of them."""
        self.module = module
        self.caller = caller
        self.prefix: str = f"{caller[0].prefix}module.{caller[1].name}{key}." if caller else ""
        self.unkeyed_prefix: str = f"{caller[0].unkeyed_prefix}module.{caller[1].name}." if caller else ""
        self.paths: tuple[str, ...] = (*caller[0].paths, module.path) if caller else (module.path,)
        self.allowance: Allowance = caller[0].allowance if caller else Allowance()
        self._load = load
        self._values: dict[str, Value] = {}
        self._targets: dict[tuple[str, Path], Targets] = {}
        self._children: dict[str, dict[str | int | None, Scope]] = {}

    def value(self, node: Expression, bound: Bound) -> Value:
        if type(node) is Literal:
            return NULL if node.value is None else node.value
        compiled = self._compiled(node)
        if compiled is None:
            return ANY_UNKNOWN
        values = {}
        for each in compiled.references:
            key = each.key
            found = bound.get(key, self._values.get(key))
            values[key] = self._named(key) if found is None else found
        try:
            return compiled.evaluate(Frame(values, HOST, {}, values))
        except BermError:
            return ANY_UNKNOWN

    def targets(self, node: Expression, iterated: Mapping[str, Targets], path: Path = ()) -> Targets:
        """The resources that the part of `node` at `path` is made from. `iterated` has those of `each` and its like."""
        if type(node) is Literal:
            return NOTHING
        for key, item in (static.pairs(node) or ()) if path else ():
            if isinstance(key, Literal | JsonString) and key.value == path[0]:
                return self.targets(item, iterated, path[1:])
        compiled = self._compiled(node)
        found = NOTHING
        for each in compiled.references if compiled else ():
            more = iterated.get(each.key)
            if more := self._targets_of(each.key, each.path) if more is None else more:
                found |= more
        return found

    def instances(self, declared: Declared) -> dict[str | int | None, Bound]:
        """By key. The key is None if the block is not repeated, or if it is not known how."""
        attributes = declared.content.attributes
        if "count" in attributes:
            count = bare(self.value(attributes["count"].expression, {}))
            if type(count) is int and count <= MAX_INSTANCES:
                return {index: {"count.index": index} for index in range(count)}
        elif "for_each" in attributes:
            items = self.items(attributes["for_each"].expression, {})
            if items is not None and all(type(key) is str for key, _ in items):
                return {key: {"each.key": key, "each.value": item} for key, item in items}
        return {None: {}}

    def items(self, node: Expression, bound: Bound) -> list[tuple[Value, Value]] | None:
        collection = self.value(node, bound)
        if not isinstance(collection, dict | list) or len(collection) > MAX_INSTANCES:
            return None
        if isinstance(collection, dict):
            return sorted(collection.items())
        return [(item, item) for item in collection] if type(collection) is Set else list(enumerate(collection))

    def iterated(self, declared: Declared) -> dict[str, Targets]:
        for_each = declared.content.attributes.get("for_each")
        return {"each.value": self.targets(for_each.expression, {})} if for_each else {}

    def source(self, call: Declared) -> str:
        attribute = call.content.attributes.get("source")
        source = self.value(attribute.expression, {}) if attribute else None
        return source if type(source) is str else ""

    def children(self, call: Declared) -> dict[str | int | None, Scope]:
        """Empty if the module cannot be followed. One with no instances is still read, once."""
        if call.name not in self._children:
            children = self._children[call.name] = {}
            source = self.source(call)
            if is_local(source) and len(self.paths) < MAX_DEPTH:
                for key, bound in (self.instances(call) or {None: {}}).items():
                    module = self._load(f"{self.module.path}/{source}")
                    if module is None or not module.exists or module.path in self.paths:
                        children.clear()
                        break
                    children[key] = Scope(module, self._load, (self, call, bound), key_suffix(key))
        return self._children[call.name]

    def _compiled(self, node: Expression) -> Compiled | None:
        """Equal text means the same anywhere in a syntax, and most expressions are written many times."""
        source, known = node.source, self.module.compiled
        key = source.name[-1], source.text[node.start : node.end]
        if key not in known:
            try:
                known[key] = compile_expression(node, pure_function)
            except BermError:
                known[key] = None
        return known[key]

    def _named(self, key: str) -> Value:
        # What a circular reference finds.
        value = self._values[key] = ANY_UNKNOWN
        kind, _, name = key.partition(".")
        if kind == "var":
            value = self._variable(name)
        elif kind == "local" and name in self.module.locals:
            value = self.value(self.module.locals[name], {})
        elif kind == "module":
            value = self._module_value(name)
        self._values[key] = value
        return value

    def _variable(self, name: str) -> Value:
        declared = self.module.declared.get(f"variable.{name}")
        if declared is None:
            return ANY_UNKNOWN
        given = None
        if self.caller:
            scope, call, bound = self.caller
            if name in call.content.attributes:
                given = scope.value(call.content.attributes[name].expression, bound)
        elif name in self.module.contested:
            given = ANY_UNKNOWN
        elif name in self.module.inputs:
            given = _constant(self.module.inputs[name])
        if given is not None and not (is_null(given) and _setting(declared, "nullable") is False):
            return _as_declared(given, declared)
        if name not in self.module.defaults:
            default = declared.content.attributes.get("default")
            self.module.defaults[name] = _as_declared(
                _constant(default.expression) if default else ANY_UNKNOWN, declared
            )
        return self.module.defaults[name]

    def _module_value(self, reference: str) -> Value:
        call, output = self._call(reference)
        children = self.children(call) if call else {}
        if not call or not children:
            return ANY_UNKNOWN
        if not self.instances(call):
            return Tuple() if "count" in call.content.attributes else Object()
        values = {
            key: Object({each.name: child.output(each) for each in child.outputs(output)})
            for key, child in children.items()
        }
        if None in values:
            return ANY_UNKNOWN if call.content.attributes.keys() & {"count", "for_each"} else values[None]
        return Tuple(values.values()) if 0 in values else Object({str(key): item for key, item in values.items()})

    def output(self, declared: Declared) -> Value:
        value = self.value(declared.content.attributes["value"].expression, {})
        return mark(value, SENSITIVE if _setting(declared, "sensitive") else 0)

    def outputs(self, name: str) -> Iterator[Declared]:
        """The one with this name, or else all."""
        named = self.module.declared.get(f"output.{name}")
        for each in (named,) if named else self.module.declared.values():
            if each.type == "output" and "value" in each.content.attributes:
                yield each

    def _call(self, reference: str) -> tuple[Declared | None, str]:
        name, _, output = reference.partition(".")
        return self.module.declared.get(f"module.{name.removesuffix('[]')}"), output

    def _targets_of(self, key: str, path: Path) -> Targets:
        found = self._targets.get((key, path))
        if found is None:
            self._targets[key, path] = NOTHING
            found = self._targets[key, path] = self._trace(key, path)
        return found

    def _trace(self, key: str, path: Path) -> Targets:
        kind, _, name = key.partition(".")
        if kind == "local":
            return self.targets(self.module.locals[name], {}, path) if name in self.module.locals else NOTHING
        if kind == "var":
            if not self.caller or name not in self.caller[1].content.attributes:
                return NOTHING
            scope, caller, _ = self.caller
            return scope.targets(caller.content.attributes[name].expression, scope.iterated(caller), path)
        if kind != "module":
            declared = self.module.declared.get(key)
            return frozenset({(self.unkeyed_prefix + key, declared.type)}) if declared else NOTHING
        call, output = self._call(name)
        if call is None:
            return NOTHING
        found = frozenset({(f"{self.unkeyed_prefix}module.{call.name}", "module")})
        for child in list(self.children(call).values())[:1]:
            for each in child.outputs(output):
                found |= child.targets(each.content.attributes["value"].expression, {})
        return found


def _setting(declared: Declared, name: str) -> object:
    attribute = declared.content.attributes.get(name)
    return attribute.expression.value if attribute and type(attribute.expression) is Literal else None


def _constant(node: Expression) -> Value:
    try:
        return constant(node)
    except BermError:
        return ANY_UNKNOWN


def _as_declared(value: Value, variable: Declared) -> Value:
    try:
        if variable.constraint is None and "type" in variable.content.attributes:
            variable.constraint = parse_constraint(variable.content.attributes["type"].expression)
        value = variable.constraint.apply(value) if variable.constraint else value
    except (BermError, BadValue):
        value = ANY_UNKNOWN
    return mark(value, SENSITIVE if _setting(variable, "sensitive") or _setting(variable, "ephemeral") else 0)
