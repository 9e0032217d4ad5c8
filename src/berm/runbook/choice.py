"""Which plan an install, an upgrade or a change of parameters calls for."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec import Struct

from berm.diagnostics import Diagnostics, error
from berm.model.runbooks import Runbook
from berm.model.versions import parse_version
from berm.runbook.inventory import Instance
from berm.sources.runbooks.parameters import resolve
from berm.sources.runbooks.plans import no_such


class Choice(Struct, frozen=True):
    plan: str
    """Empty if there is nothing to run."""
    reason: str
    values: dict[str, str]
    changed: Collection[str] = ()


def choose(runbook: Runbook, installed: Instance | None, given: Mapping[str, str], warnings: Diagnostics) -> Choice:
    package, declared = runbook.package, runbook.parameters
    assert package
    if installed is None:
        return Choice("deploy", f"to install {package.name} {package.version}", resolve(runbook, given))
    if installed.package != package.name:
        detail = f"This is {package.name}, but {installed.package} is installed. Destroy that, or use another state."
        raise error("Another package is installed", detail, runbook.span)
    before = installed.values
    frozen = {name: before[name] for name in installed.immutable if name in declared and declared[name].immutable}
    values = resolve(runbook, frozen | dict(given))
    refuse_changes(runbook, [name for name in frozen if values[name] != frozen[name]])
    _require_newly_immutable(runbook, {*frozen, *given})
    changed = [name for name in values if name in installed.attempted or values[name] != before.get(name)]
    if installed.digest == package.digest:
        plan = triggered(runbook, changed)
        if plan and (idle := [name for name in changed if not declared[name].trigger]):
            detail = f'Only "{plan}" runs, so what it does not apply will not see the new {", ".join(idle)}.'
            warnings.warn("Changed parameters with no trigger", f"{detail} Change those in an apply of their own.")
        plan = plan or (_first(runbook, "update") if changed else "")
        return Choice(plan, because_of(changed), values, changed)
    old, new = parse_version(installed.version), parse_version(package.version)
    if new < old:
        detail = f"{package.name} {old} is installed, and this is {new}. operatorVersion may only rise."
        raise error("Cannot downgrade a package", detail, runbook.span)
    plan = _first(runbook, "upgrade", "update") if old < new else _first(runbook, "update")
    chosen = [name for name in given if name in before and values[name] != before[name]]
    other = triggered(runbook, chosen) or _first(runbook, "update")
    if chosen and other != "deploy" and (old < new or other != plan):
        detail = f'The package has changed, and changing {", ".join(chosen)} calls for "{other}". Apply one at a time.'
        raise error("Conflicting plans", detail, declared[chosen[0]].span)
    reason = f"to upgrade {package.name} from {old} to {new}" if old < new else "because the package has changed"
    return Choice(plan, reason, values, changed)


def triggered(runbook: Runbook, changed: Collection[str]) -> str:
    """Empty if none of the parameters has a trigger."""
    by_plan = {each.trigger: each for each in map(runbook.parameters.__getitem__, changed) if each.trigger}
    for plan, parameter in by_plan.items():
        if plan not in runbook.plans:
            raise error("Unknown trigger", no_such("plan", plan, runbook.plans), parameter.span)
    if len(by_plan) > 1:
        listed = ", and ".join(f'{parameter.name} triggers "{plan}"' for plan, parameter in by_plan.items())
        raise error("Conflicting plans", f"{listed}. Change them in separate applies.", by_plan[plan].span)
    return next(iter(by_plan), "")


def because_of(changed: Collection[str]) -> str:
    return f"because {', '.join(changed)} changed"


def refuse_changes(runbook: Runbook, changed: Collection[str]) -> None:
    problems = Diagnostics()
    for parameter in map(runbook.parameters.__getitem__, changed):
        if parameter.immutable:
            detail = f'"{parameter.name}" cannot change once it has been applied. Give it the earlier value.'
            problems.error("Immutable parameter", detail, parameter.span)
    problems.raise_errors()


def _require_newly_immutable(runbook: Runbook, settled: Collection[str]) -> None:
    problems = Diagnostics()
    for name, parameter in runbook.parameters.items():
        if parameter.immutable and name not in settled:
            detail = f'This version makes "{name}" immutable, so choose its value: pass -var {name}=VALUE.'
            problems.error("No value for required parameter", detail, parameter.span)
    problems.raise_errors()


def _first(runbook: Runbook, *names: str) -> str:
    return next((name for name in names if name in runbook.plans), "deploy")
