"""`expect_failures`: takes the expected failures out of a run's diagnostics, and makes errors of failed checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from berm.diagnostics import Diagnostic, Span, error
from berm.model.addresses import Target
from berm.model.declarations import Condition, Configuration, Module
from berm.model.plans import CheckResult
from berm.sources.terraform.test_files import Run

_CHECK_FAILED = "Check block assertion failed"
_FAILURES = frozenset(
    {
        _CHECK_FAILED,
        "Invalid value for variable",
        "Resource precondition failed",
        "Resource postcondition failed",
        "Module output value precondition failed",
    }
)


class Expectations:
    def __init__(self, run: Run, configuration: Configuration) -> None:
        module = configuration.module
        self._unmet = dict(run.expected_failures)
        self._conditions = {
            target: {each.condition.span for each in _conditions(module, target, span)}
            for target, span in run.expected_failures
        }
        self._check_of = {name: each.check for name, each in module.resources.items() if each.check}

    def sift(self, diagnostics: Iterable[Diagnostic], *, final: bool) -> list[Diagnostic]:
        """What remains to be reported. Unless the diagnostics are `final`, the apply will run the checks again."""
        remaining = []
        for each in diagnostics:
            of_check = each.summary == _CHECK_FAILED or each.address in self._check_of
            if of_check and not final:
                continue
            if expected := self._expecting(each):
                self._unmet.pop(expected, None)
            else:
                remaining.append(replace(each, severity="error") if each.summary == _CHECK_FAILED else each)
        return remaining

    def expects(self, diagnostic: Diagnostic) -> bool:
        return self._expecting(diagnostic) is not None

    def unmet(self, checks: Sequence[CheckResult]) -> list[Diagnostic]:
        """A check block that a plan cannot decide counts as failing."""
        undecided = {each.address for each in checks if each.kind == "check" and each.status == "unknown"}
        return [
            Diagnostic("Missing expected failure", f"{target} was expected to fail, but did not.", span)
            for target, span in self._unmet.items()
            if str(target) not in undecided
        ]

    def _expecting(self, diagnostic: Diagnostic) -> Target | None:
        for target, spans in self._conditions.items():
            if target.type == "check" and self._check_of.get(diagnostic.address) == target.name:
                return target
            is_instance = target.key is None or diagnostic.address == str(target)
            if diagnostic.summary in _FAILURES and diagnostic.span in spans and is_instance:
                return target
        return None


def _conditions(module: Module, target: Target, span: Span) -> Sequence[Condition]:
    kind, name = "" if target.module else target.type, target.name
    if kind == "var" and name in module.variables:
        return module.variables[name].validations
    if kind == "output" and name in module.outputs:
        return module.outputs[name].preconditions
    if kind == "check" and name in module.checks:
        return module.checks[name].assertions
    if kind and (resource := module.resources.get(target.address.local_name)):
        return (*resource.preconditions, *resource.postconditions)
    detail = f"{target} is not a variable, output, check, resource or data source of the module under test."
    raise error("Invalid expect_failures reference", detail, span)
