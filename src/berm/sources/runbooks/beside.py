"""The plans file, which gives day-2 plans to a directory of any other format."""

from __future__ import annotations

from msgspec.structs import replace

from berm.diagnostics import Diagnostics, SourceFile, error
from berm.model.declarations import Module
from berm.model.runbooks import Runbook
from berm.sources.runbooks.entries import read_entries
from berm.sources.runbooks.parameters import as_text, as_variable, read_parameters
from berm.sources.runbooks.plans import read_plans
from berm.values.core import is_null

API_VERSION = "berm.dev/v1"


def add_plans(module: Module, source: SourceFile) -> None:
    """A parameter that has the name of a variable is that variable. Any other becomes one."""
    problems = Diagnostics()
    top = read_entries(source, problems)
    if module.runbook:
        raise error("Plans file in a package", f"Move the plans of {source.name} into operator.yaml.", top.span)
    fields = top.fields("apiVersion parameters tasks plans")
    fields["apiVersion"].choice((API_VERSION,))
    parameters = read_parameters(fields["parameters"], in_package=False)
    _, plans = read_plans(fields["tasks"], fields["plans"], parameters, in_package=False)
    for name, parameter in parameters.items():
        variable = module.variables.get(name)
        if variable is None:
            module.variables[name] = as_variable(parameter)
            continue
        if parameter.default is not None:
            detail = f'"{name}" is also the variable at {variable.span}. Give the default there.'
            problems.error("Parameter with two defaults", detail, parameter.span)
        if parameter.sensitive:
            module.variables[name] = replace(variable, sensitive=True)
        parameters[name] = replace(
            parameter,
            default=None if variable.default is None or is_null(variable.default) else as_text(variable.default),
            sensitive=parameter.sensitive or variable.sensitive or variable.ephemeral,
        )
    problems.raise_errors()
    module.runbook = Runbook(span=top.span, parameters=parameters, plans=plans)
    # Plans alone are no configuration: applying them as one would delete everything.
    if module.files:
        module.files[source.name] = source
