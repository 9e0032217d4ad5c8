"""Helpers for pytest: assertions on a Python stack, or on the plan of any directory, with no cloud and no state."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from berm.authoring import Ref, Stack
from berm.authoring.expressions import expression
from berm.diagnostics import BermError
from berm.engine.engine import Engine
from berm.model.plans import Plan, PlanOptions
from berm.model.state import State
from berm.testing.mocks import Validators, made_up
from berm.values.json_codec import to_python
from berm.workspace.options import Options
from berm.workspace.policies import Policy, check
from berm.workspace.workspace import Workspace


def offline_plan(directory: str | os.PathLike[str], variables: Mapping[str, Any] = {}) -> Plan:
    """The plan from an empty state, after `berm init`. Providers validate, but are never configured or asked to plan.

    What they would compute is unknown, their defaults are missing, and data sources get made-up values.
    """
    with Workspace(Path(directory), Options(variables=variables)) as workspace:
        runner = workspace.runner
        validators = Validators(runner.catalog)
        context = replace(runner.context, stand_in=lambda provider, address: made_up(validators, provider, address))
        engine = Engine(workspace.configuration, context)
        try:
            plan = runner.run(engine.plan(State(), workspace.directory.variables, PlanOptions()))
        finally:
            runner.run(engine.close())
            runner.run(validators.close())
    if plan.errored:
        raise BermError(*plan.diagnostics)
    return plan


def resources(subject: Stack | Plan, type_name: str) -> dict[str, dict[str, Any]]:
    """By address: a stack's arguments as written, or a plan's values, in which an unknown is None."""
    if isinstance(subject, Stack):
        found = [each for each in subject.declarations() if each.kind == "resource" and each.type == type_name]
        return {each.address: each.arguments for each in found}
    changes = [each for each in subject.changes if each.address.mode == "managed" and each.address.type == type_name]
    return {str(each.address): value for each in changes if (value := to_python(each.after)) is not None}


def assert_resource(subject: Stack | Plan, type_name: str, /, **expected: Any) -> None:
    """Some resource of the type has these values. A dict need only be part of the real one."""
    __tracebackhide__ = True
    found = resources(subject, type_name)
    if not any(_holds(values, expected) for values in found.values()):
        seen = "".join(
            f"\n  {name}: { ({key: values.get(key) for key in expected}) }" for name, values in found.items()
        )
        raise AssertionError(f"No {type_name} has {expected}.{seen or ' There is none at all.'}")


def assert_passes(plan: Plan, *policies: Policy) -> None:
    __tracebackhide__ = True
    if objections := [each for policy in policies for each in check(policy, plan)]:
        raise AssertionError("\n".join(map(str, objections)))


def _holds(actual: Any, expected: Any) -> bool:
    if isinstance(actual, Ref) or isinstance(expected, Ref):
        return expression(actual) == expression(expected)
    if isinstance(expected, Mapping):
        if isinstance(actual, list):  # Blocks come as a list, even where there can be only one.
            return any(_holds(item, expected) for item in actual)
        return isinstance(actual, Mapping) and all(_holds(actual.get(key), item) for key, item in expected.items())
    if isinstance(expected, list):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(_holds, actual, expected))
    return bool(actual == expected)
