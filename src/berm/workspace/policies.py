"""Policies: Python functions that see a plan, and object to it by giving messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from berm.diagnostics import Diagnostic, error
from berm.install.files import read_source
from berm.model.plans import Change, Plan

if TYPE_CHECKING:
    from berm.workspace.directory import Directory

Policy: TypeAlias = Callable[[Plan], Iterable[str | tuple[Change, str]] | None]
_PREFIX = "policy_"


def objections(directory: Directory, plan: Plan) -> list[Diagnostic]:
    """A policy that is missing or fails raises `BermError`, so that nothing gets through unchecked."""
    found = [each for policy in directory.options.policies for each in check(policy, plan)]
    for name in directory.settings.policies:
        from berm.authoring.running import executed

        source = read_source(directory.root / name, name)
        if source is None:
            raise error("Missing policy file", f"berm.toml names {name}, which does not exist.")
        with executed(source, directory.root) as names:
            policies = [value for key, value in names.items() if key.startswith(_PREFIX) and callable(value)]
            if not policies:
                raise error("No policies", f"{name} has no function whose name starts with {_PREFIX}.")
            found += [each for policy in policies for each in check(policy, plan)]
    return found


def check(policy: Policy, plan: Plan) -> Iterator[Diagnostic]:
    summary = f"Blocked by {getattr(policy, '__name__', 'a policy')}"
    result = policy(plan)
    if isinstance(result, bool):
        raise error(
            "Invalid policy", f"{summary.removeprefix('Blocked by ')} must yield messages, not return {result}."
        )
    for each in [result] if isinstance(result, str) else result or ():
        if isinstance(each, str):
            yield Diagnostic(summary, each)
        else:
            yield Diagnostic(summary, str(each[1]), each[0].span, address=str(each[0].address))
