"""Evaluation before any plan exists: module sources, backends and encryption, from variables and locals alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from berm.diagnostics import Span, did_you_mean, error
from berm.hcl.ast import Expression
from berm.lang.compiler import constant, make_host
from berm.model.declarations import Module, ModuleCall, Variable
from berm.sources.terraform.secrecy import misfit
from berm.values.core import EPHEMERAL, SENSITIVE, BadValue, Value, is_null
from berm.values.marks import mark


def early_evaluator(
    module: Module, *, root: Path, variables: Callable[[], Mapping[str, Value]], workspace: str
) -> Callable[[Expression], Value]:
    """Evaluates expressions of the root module. `variables` is called at most once, and only if one is referred to.

    Results keep their sensitive and ephemeral marks. The evaluator raises `BermError`.
    """
    return Scope.of_root(module, root, variables, workspace).evaluate


class Scope:
    """What one module's expressions can refer to. Each variable and local is evaluated once, when first needed."""

    def __init__(
        self, module: Module, root: Path, shared: Mapping[str, Value], given: Callable[[str], Value | None]
    ) -> None:
        self._module = module
        self._root = root
        self._shared = shared
        self._given = given
        self._values = {**shared, "path.module": module.directory}
        self._in_progress: list[str] = []

    @classmethod
    def of_root(cls, module: Module, root: Path, variables: Callable[[], Mapping[str, Value]], workspace: str) -> Scope:
        given = cache(variables)
        shared = {
            "path.root": module.directory,
            "path.cwd": root.absolute().as_posix(),
            "terraform.workspace": workspace,
            "tofu.workspace": workspace,
        }
        return cls(module, root, shared, lambda name: given().get(name))

    def of_call(self, call: ModuleCall, called: Module) -> Scope:
        def given(name: str) -> Value | None:
            return self.evaluate(call.arguments[name]) if name in call.arguments else None

        return Scope(called, self._root, self._shared, given)

    def evaluate(self, expression: Expression) -> Value:
        try:
            return constant(expression, host=make_host(str(self._root)), resolve=self._resolve)
        except RecursionError:
            detail = "This value depends on too long a chain of other values. Shorten the chain."
            raise error("Nesting too deep", detail, expression.span) from None

    def _resolve(self, name: str, span: Span) -> Value:
        if name not in self._values:
            if name in self._in_progress:
                cycle = " -> ".join([*self._in_progress[self._in_progress.index(name) :], name])
                raise error("Circular reference", f"A value cannot depend on itself: {cycle}.", span)
            self._in_progress.append(name)
            try:
                self._values[name] = self._compute(name, span)
            finally:
                self._in_progress.pop()
        return self._values[name]

    def _compute(self, reference: str, span: Span) -> Value:
        kind, _, name = reference.partition(".")
        if kind not in ("var", "local"):
            raise error(
                "Dynamic value in static context",
                f"{reference} has no value until a plan is made, and this is needed before that. "
                "Use only variables, locals, path.* and terraform.workspace here.",
                span,
            )
        declared = self._module.variables if kind == "var" else self._module.locals
        if name not in declared:
            summary = f"Reference to undeclared {'input variable' if kind == 'var' else 'local value'}"
            raise error(summary, f"This module does not declare {reference}.{did_you_mean(name, declared)}", span)
        if kind == "var":
            return self._variable(self._module.variables[name], span)
        return self.evaluate(self._module.locals[name].expression)

    def _variable(self, variable: Variable, used_at: Span) -> Value:
        marks = (SENSITIVE if variable.sensitive else 0) | (EPHEMERAL if variable.ephemeral else 0)
        value = self._given(variable.name)
        if value is None or (is_null(value) and not variable.nullable):
            value = variable.default
        if value is None:
            detail = f'The variable "{variable.name}" has no default, and {used_at} needs it now. Give it a value.'
            raise error("No value for required variable", detail, variable.span)
        try:
            return mark(variable.constraint.apply(value), marks)
        except BadValue as failure:
            detail = f'The value does not fit the type of "{variable.name}": {misfit(failure, bool(marks))}.'
            raise error("Invalid value for input variable", detail, variable.span) from None
