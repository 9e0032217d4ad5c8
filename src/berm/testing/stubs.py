"""`override_module`: puts a module that has only the given outputs in the place of the one that is called."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from berm.diagnostics import SourceFile, Span, error
from berm.hcl import ast
from berm.lang.constraints import Constraint
from berm.model.addresses import InstanceKey, ModulePath, module_path
from berm.model.declarations import Configuration, Module, ModuleCall, Variable
from berm.sources.terraform.test_files import Overrides, Replacement
from berm.values.core import NULL, Object, Value
from berm.values.types import DYNAMIC

_OUTPUTS = "overridden outputs"
"""The stub's one added variable. No module can declare such a name."""


def override_modules(root: Configuration, levels: Sequence[Overrides], values: Callable[[Replacement], Value]) -> None:
    """Changes the tree, but none of its modules, which others may share. `levels` are in order of precedence."""
    by_call: dict[ModulePath, dict[InstanceKey, Replacement]] = {}
    for overrides in reversed(levels):
        for target, replacement in overrides.items():
            if not target.type:
                by_call.setdefault(module_path(target.module), {})[target.module[-1][1]] = replacement
    for path, instances in by_call.items():
        caller, called = root.find(path[:-1]), root.find(path)
        if caller is None or called is None:
            continue
        module, span = called.module, next(iter(instances.values())).span
        nothing = dict.fromkeys(module.outputs, NULL)
        outputs = {key: Object(nothing | values(each)) for key, each in instances.items()}
        call = caller.module.calls[path[-1]]
        call = replace(call, arguments={**call.arguments, _OUTPUTS: _chosen(call, outputs, span)})
        caller.module = replace(caller.module, calls={**caller.module.calls, call.name: call})
        caller.children[call.name] = Configuration(path=path, module=_stub(module, span), source=called.source)


def _stub(module: Module, span: Span) -> Module:
    given = _reference(span, "var", _OUTPUTS)
    variables = {name: replace(variable, validations=()) for name, variable in module.variables.items()}
    outputs = {
        name: replace(output, expression=ast.GetAttr(*_at(span), given, name), depends_on=(), preconditions=())
        for name, output in module.outputs.items()
    }
    variables[_OUTPUTS] = Variable(span=span, name=_OUTPUTS, constraint=Constraint(DYNAMIC))
    return Module(directory=module.directory, variables=variables, outputs=outputs)


def _chosen(call: ModuleCall, outputs: dict[InstanceKey, Value], span: Span) -> ast.Expression:
    """The outputs of the instance at hand. An instance that no block overrides is an error at `span`."""
    fallback: list[ast.Expression] = [ast.Literal(*_at(span), outputs[None])] if None in outputs else []
    keyed: Value = Object({str(key): value for key, value in outputs.items() if key is not None})
    if not keyed:
        return fallback[0]
    if call.repetition is None or call.repetition.kind == "enabled":
        raise error("Invalid override target", f"module.{call.name} sets neither count nor for_each.", span)
    key = _reference(span, "count", "index") if call.repetition.kind == "count" else _reference(span, "each", "key")
    own = ast.Index(*_at(span), ast.Literal(*_at(span), keyed), key)
    return ast.Call(*_at(span), "try", [own, *fallback]) if fallback else own


def _reference(span: Span, root: str, name: str) -> ast.Expression:
    return ast.GetAttr(*_at(span), ast.Variable(*_at(span), root), name)


def _at(span: Span) -> tuple[SourceFile, int, int]:
    return span.source, span.start, span.end
