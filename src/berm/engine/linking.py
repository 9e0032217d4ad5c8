"""Compiles expressions and ties their references to nodes. An undeclared name is an error here, even inside `try`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from berm.diagnostics import BermError, Diagnostics, Span, did_you_mean, error
from berm.engine.bodies import compile_body
from berm.engine.nodes import Names, Node, Pointer, Repeat, ResourceNode, Rule
from berm.hcl import ast
from berm.lang.compiler import Code, Compiled, Compiler, fixed
from berm.lang.functions import library
from berm.lang.functions.signature import Function, Parameter, external
from berm.lang.references import INSTANCE_KEYS, Reference, split
from berm.model import declarations as declared
from berm.model.addresses import ModulePath
from berm.model.providers import Providers
from berm.model.schemas import Block, Schemas
from berm.values.core import ANY_UNKNOWN

_BOUND_BY = {"count": frozenset({"count.index"}), "for_each": frozenset({"each.key", "each.value"})}
_KINDS = {
    "var": "input variable",
    "local": "local value",
    "module": "module",
    "data": "resource",
    "ephemeral": "resource",
    "action": "action",
}
_UNBOUND = {
    "count": ('Reference to "count" in non-counted context', "It is available only in a block that sets count."),
    "each": ('Reference to "each" in context without for_each', "It is available only in a block that sets for_each."),
    "self": ('Invalid "self" reference', "It is available only in provisioners, connections and postconditions."),
}


def bound_by(repetition: declared.Repetition | Repeat | None) -> frozenset[str]:
    return _BOUND_BY.get(repetition.kind, frozenset()) if repetition else frozenset()


class Linker:
    def __init__(self, schemas: Schemas, providers: Providers, problems: Diagnostics) -> None:
        self.names: dict[ModulePath, Names] = {}
        self.problems = problems
        self.ignoring_deprecations: list[ModulePath] = []
        self._schemas = schemas
        self._providers = providers
        # Calls of one directory share its syntax, and so its compiled code.
        self._compiled: dict[tuple[int, object], Compiled] = {}

    def expression(
        self, node: Node, config: declared.Configuration, expression: ast.Expression, bound: Collection[str] = ()
    ) -> Compiled:
        """`config` is the module in which it was written, and `bound` the instance's own names that it may use."""
        return self._unit(node, config, (id(expression), None), lambda compiler: compiler.compile(expression), bound)

    def body(self, node: Node, body: ast.Body, schema: Block, bound: Collection[str] = ()) -> Compiled:
        build = partial(compile_body, body, schema, problems=self.problems)
        return self._unit(node, node.config, (id(body), schema), build, bound)

    def repeat(self, node: Node, repetition: declared.Repetition | None) -> Repeat | None:
        if repetition is None:
            return None
        return Repeat(repetition.kind, self.expression(node, node.config, repetition.expression), repetition.expression)

    def rules(
        self, node: Node, conditions: Sequence[declared.Condition], bound: Collection[str] = ()
    ) -> tuple[Rule, ...]:
        compile_part = partial(self.expression, node, node.config, bound=bound)
        return tuple([Rule(each, compile_part(each.condition), compile_part(each.message)) for each in conditions])

    def depends_on(self, node: Node, expressions: Sequence[ast.Expression]) -> list[Node]:
        found: list[Node] = []
        for expression in expressions:
            with self.problems.collecting():
                reference, steps = _pointed_at(expression)
                if any(type(step) is ast.GetAttr for step in steps) and not reference.key.startswith("module."):
                    detail = f"Name the whole of {reference.key} here, not one of its attributes."
                    raise error("Invalid depends_on reference", detail, expression.span)
                found += self._resolve(node, node.config, Reference(reference.key, (), reference.node), ())
        found = [each for each in found if each is not node]
        node.needs.update(dict.fromkeys(found))
        return found

    def pointer(
        self, node: Node, expression: ast.Expression, mode: str, bound: Collection[str], *, needed: bool = True
    ) -> Pointer:
        reference, steps = _pointed_at(expression)
        target = self._resolve(node, node.config, Reference(reference.key, (), reference.node), ())
        if not target or type(target[0]) is not ResourceNode or target[0].mode != mode:
            wanted = "an action" if mode == "action" else "a managed resource, one of its instances or an attribute"
            raise error("Invalid reference", f"Only {wanted} can be named here.", expression.span)
        if needed:
            node.needs[target[0]] = None
        compiled = [
            step.name if isinstance(step, ast.GetAttr) else self.expression(node, node.config, step.key, bound)
            for step in steps
        ]
        return Pointer(target[0], tuple(compiled), expression.span)

    def deprecation(self, config: declared.Configuration, summary: str, message: str, span: Span) -> None:
        """Warn, if there is a message, of a use that was written in the module `config`."""
        if message and not any(config.path[: len(path)] == path for path in self.ignoring_deprecations):
            self.problems.warn(summary, message, span)

    def _unit(
        self,
        node: Node,
        config: declared.Configuration,
        identity: tuple[int, object],
        build: Callable[[Compiler], Code],
        bound: Collection[str],
    ) -> Compiled:
        compiled = self._compiled.get(identity)
        if compiled is None:
            compiler = Compiler(partial(self._function, config.module))
            try:
                code = build(compiler)
            except BermError as failure:
                self.problems += failure.diagnostics
                code = fixed(ANY_UNKNOWN)
            compiled = self._compiled[identity] = compiler.finish(code)
        for reference in compiled.references:
            try:
                for need in self._resolve(node, config, reference, bound):
                    node.needs[need] = None
                    node.uses.append((need, reference))
            except BermError as failure:
                self.problems += failure.diagnostics
        return compiled

    def _function(self, module: declared.Module, name: str) -> Function | None:
        if not name.startswith("provider::"):
            return library.find(name)
        _, provider, *_, function = name.split("::") if name.count("::") > 1 else ("", "", "")
        requirement = module.requirements.get(provider)
        schema = requirement and self._schemas[requirement.source].function(function)
        if not requirement or not schema:
            return None
        declared_parameters = [*schema.parameters, *filter(None, [schema.variadic])]
        parameters = [Parameter(p.name, p.type, p.allow_null, p.allow_unknown) for p in declared_parameters]
        variadic = parameters.pop() if schema.variadic else None
        call = partial(self._providers.call_function, requirement.source, function)
        return external(parameters, variadic, schema.returns, call)

    def _resolve(
        self, node: Node, config: declared.Configuration, reference: Reference, bound: Collection[str]
    ) -> Sequence[Node]:
        key, names = reference.key, self.names[config.path]
        if key in names:
            found = names[key]
            if type(found) is ResourceNode:
                _check_resource_use(node, found, reference)
            return (found,) if found else ()
        if key in bound:
            return ()
        kind, _, rest = key.partition(".")
        if kind == "module":
            return self._module_output(config, reference, rest)
        raise _undeclared(reference, kind, names)

    def _module_output(self, config: declared.Configuration, reference: Reference, rest: str) -> Sequence[Node]:
        name, _, output = rest.replace("[]", "").partition(".")
        names = self.names[config.path]
        if name not in config.children:
            raise _undeclared(Reference(f"module.{name}", (), reference.node), "module", names)
        called = config.children[name]
        if not names_one_output(config.module.calls[name], called.module, reference.key):
            return [whole] if (whole := names[f"module.{name}"]) else []
        self.deprecation(config, "Deprecated value used", called.module.outputs[output].deprecated, reference.node.span)
        return [found] if (found := self.names[called.path][f"output:{output}"]) else []


def names_one_output(call: declared.ModuleCall, called: declared.Module, key: str) -> bool:
    """In `module.m.x`, x is an instance's key, not an output, if the call has `for_each`."""
    keyed = call.repetition is not None and call.repetition.kind != "enabled"
    return keyed == ("[]" in key) and key.count(".") == 2 and key.rpartition(".")[2] in called.outputs


def traversal_of(expression: ast.Expression) -> tuple[ast.Variable, list[ast.GetAttr | ast.Index]]:
    """An address's root name and steps. Unlike in a static traversal, its keys may be any expression."""
    root = expression
    if type(root) is ast.JsonString:
        from berm.hcl.json_syntax import expression_of

        root = expression_of(root)
    steps: list[ast.GetAttr | ast.Index] = []
    while isinstance(root, ast.GetAttr | ast.Index):
        steps.insert(0, root)
        root = root.target
    if type(root) is not ast.Variable:
        raise error("Invalid expression", "A reference is required here, with no calculation.", expression.span)
    return root, steps


def _pointed_at(expression: ast.Expression) -> tuple[Reference, list[ast.GetAttr | ast.Index]]:
    root, steps = traversal_of(expression)
    reference, used = split(root, steps)
    return reference, steps[used:]


def _check_resource_use(user: Node, resource: ResourceNode, reference: Reference) -> None:
    span, path = reference.node.span, reference.path
    owner = user.declaration.check if type(user) is ResourceNode else user.key.removeprefix("check.")
    if resource.declaration.check and resource.declaration.check != owner:
        raise error("Reference to scoped resource", f"{resource.key} can be used only inside its check block.", span)
    if not path:
        return
    attributes = resource.schema.block.type.attributes
    if bound_by(resource.declaration.repetition):
        if (
            resource.declaration.repetition
            and resource.declaration.repetition.kind == "count"
            and path[0] in attributes
        ):
            detail = f"{resource.key} sets count, so name one instance, as in {resource.key}[count.index].{path[0]}."
            raise error("Missing resource instance key", detail, span)
        path = path[1:]
    elif isinstance(path[0], int):
        raise error("Unexpected resource instance key", f"{resource.key} sets neither count nor for_each.", span)
    if path and path[0] not in attributes:
        detail = f'This object has no argument, nested block, or exported attribute named "{path[0]}".'
        raise error("Unsupported attribute", detail + did_you_mean(str(path[0]), attributes), span)


def _undeclared(reference: Reference, kind: str, names: Names) -> BermError:
    key, span = reference.key, reference.node.span
    if key in INSTANCE_KEYS:
        summary, detail = _UNBOUND[kind]
        return error(summary, f"{key} cannot be used here. {detail}", span)
    if kind in ("count", "each", "path", "terraform", "tofu"):
        known = [name for name in (*names, *INSTANCE_KEYS) if name.startswith(f"{kind}.")]
        return error(
            f'Invalid "{kind}" attribute', f"There is no {key}. There is only {', '.join(sorted(known))}.", span
        )
    noun = _KINDS.get(kind, "resource")
    hint = did_you_mean(key, [name for name in names if ":" not in name])
    return error(f"Reference to undeclared {noun}", f"This module declares no {key}.{hint}", span)
