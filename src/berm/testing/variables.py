"""What `var` and `run` mean in a test file: the command line, then the file's variables, then the run's."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from berm.diagnostics import Diagnostics, Span, did_you_mean, error
from berm.engine.building import variable_marks
from berm.hcl.ast import Expression
from berm.lang.compiler import constant, make_host
from berm.lang.constraints import Constraint
from berm.model.declarations import Module, Variable
from berm.sources.terraform.files import Files
from berm.sources.terraform.inputs import automatic_files, collect_variables
from berm.sources.terraform.secrecy import misfit
from berm.sources.terraform.test_files import Run, TestFile
from berm.values.core import BadValue, Value
from berm.values.marks import mark
from berm.values.types import DYNAMIC
from berm.workspace.suite import Suite

_FILE, _RUN = 0, 1


class Variables:
    """Each is evaluated when first needed, so one that refers to a later run does not trouble the earlier ones."""

    def __init__(self, suite: Suite, file: TestFile, run: Run, module: Module, runs: Mapping[str, Value]) -> None:
        self._file = file
        self._module = module
        self._runs = dict(runs)
        self._levels = (file.variables, run.variables)
        self._external = _external(suite, file, run, module)
        self._host = make_host(str(suite.directory.root), True)
        self._known: dict[tuple[int, str], Value] = {}
        self._in_progress: set[tuple[int, str]] = set()
        self._constants = {
            "path.module": module.directory,
            "path.root": module.directory,
            "path.cwd": suite.directory.root.as_posix(),
            **dict.fromkeys(("terraform.workspace", "tofu.workspace"), suite.directory.workspace_name),
        }

    def for_module(self) -> dict[str, Value]:
        given = {name: self._given(name, _RUN) for name in self._module.variables}
        return {name: value for name, value in given.items() if value is not None}

    def beyond_module(self, text: str) -> dict[str, Value]:
        """By reference, those of the names that only the test file knows which occur in the text."""
        names = {*self._external, *self._file.declared, *self._levels[_FILE], *self._levels[_RUN]}
        wanted = [name for name in names - self._module.variables.keys() if f"var.{name}" in text]
        values = {f"var.{name}": value for name in wanted if (value := self._given(name, _RUN)) is not None}
        return values | {f"run.{name}": value for name, value in self._runs.items() if f"run.{name}" in text}

    def evaluate(self, expression: Expression, level: int = _RUN + 1) -> Value:
        return constant(expression, host=self._host, resolve=lambda key, span: self._resolve(key, span, level))

    def _given(self, name: str, level: int) -> Value | None:
        """From this level, or else the nearest one outside it."""
        if level < _FILE:
            value, declared = self._external.get(name), self._file.declared.get(name)
            if declared is None:
                return value
            return declared.default if value is None else self._typed(declared, value)
        if name not in self._levels[level] or (level, name) in self._in_progress:
            return self._given(name, level - 1)
        if (level, name) not in self._known:
            self._in_progress.add((level, name))
            try:
                self._known[level, name] = self.evaluate(self._levels[level][name], level)
            finally:
                self._in_progress.remove((level, name))
        return self._known[level, name]

    def _resolve(self, key: str, span: Span, level: int) -> Value:
        kind, _, name = key.partition(".")
        if kind == "var":
            declared = self._module.variables.get(name)
            for place in (level - 1, min(level, _RUN)):
                if (value := self._given(name, place)) is not None:
                    return mark(value, variable_marks(declared) if declared else 0)
            if declared and declared.default is not None:
                return mark(declared.default, variable_marks(declared))
            detail = f'Nothing sets "{name}". Set it with -var or in the file\'s variables block.'
            raise error("Reference to unavailable variable", detail, span)
        if kind == "run" and name not in self._runs:
            detail = f'No run named "{name}" has finished before this one.{did_you_mean(name, self._runs)}'
            raise error("Reference to unavailable run block", detail, span)
        if kind != "run" and key not in self._constants:
            raise error("Invalid reference", "Only variables and earlier runs can be referred to here.", span)
        return self._runs[name] if kind == "run" else self._constants[key]

    def _typed(self, declared: Variable, value: Value) -> Value:
        try:
            return mark(declared.constraint.apply(value), variable_marks(declared))
        except BadValue as cause:
            detail = f"The value does not fit: {misfit(cause, bool(variable_marks(declared)))}."
            raise error("Invalid value for input variable", detail, declared.span) from None


class _AnyName(dict[str, Variable]):
    """A test file may use a variable that nothing declares."""

    span: Span

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Variable:
        return Variable(span=self.span, name=name, constraint=Constraint(DYNAMIC))


def _external(suite: Suite, file: TestFile, run: Run, module: Module) -> dict[str, Value]:
    directory, problems = suite.directory, Diagnostics()
    declared = _AnyName(module.variables | file.declared)
    declared.span = run.span
    for name in [name.removeprefix("TF_VAR_") for name in directory.environment if name.startswith("TF_VAR_")]:
        declared[name] = declared[name]
    arguments: list[tuple[Literal["var", "var-file"], str]] = []
    if place := posixpath.dirname(file.name):
        arguments += [("var-file", name) for name in automatic_files(Files(directory.root).names(place))]
    values = collect_variables(
        replace(module, variables=declared),
        root=directory.root,
        environment=directory.environment,
        arguments=[*arguments, *directory.options.variable_arguments],
        problems=problems,
    )
    problems.raise_errors()
    return values
