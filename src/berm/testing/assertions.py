"""Evaluates a run's assertions in the module under test, as its plan or its apply left it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from berm.diagnostics import Diagnostic, Diagnostics
from berm.engine.conditions import Conditions
from berm.engine.console import Console
from berm.engine.linking import Linker
from berm.engine.nodes import Node, ResourceNode, Rule
from berm.engine.runtime import Runtime
from berm.lang.frames import Frame
from berm.model.addresses import Address
from berm.model.declarations import Condition
from berm.model.plans import Plan
from berm.model.state import State
from berm.values.core import ANY_UNKNOWN, SENSITIVE, Object, Value
from berm.values.marks import mark

ASSERTION_FAILED = "Test assertion failed"
_UNKNOWN = (
    "It depends on a value that is known only after apply. Use command = apply, or if that value is mocked, "
    "set override_during = plan."
)


class _Unchecked(Conditions):
    """The plan or apply has already checked the module's own conditions."""

    def check(self, node: Node, address: str, rules: Sequence[Rule], frame: Frame, summary: str) -> list[Diagnostic]:
        return []


class Inspection(Console):
    def __init__(self, runtime: Runtime, variables: Mapping[str, Value], plan: Plan, applied: State | None) -> None:
        self.applying = applied is not None
        super().__init__(runtime, variables, plan.timestamp, applied or plan.prior)
        self.conditions = _Unchecked()
        self._applied = applied
        self._planned = {
            change.address: change.after
            for change in (() if applied else plan.changes)
            if change.reason != "read_because_check_nested"
        }

    def resource(self, node: ResourceNode) -> None:
        super().resource(node)
        resource = node.declaration
        for scope in self.scopes.get(node.config.path, ()) if self._planned else ():
            instances = scope.instances[node.key]
            for key, stored in instances.items():
                address = Address(scope.address, resource.mode, resource.type, resource.name, key)
                instances[key] = self._planned.get(address, stored)

    def outputs(self) -> Value:
        """Stored values come first, since an expression such as `uuid()` would now give another."""
        names = self.program.configuration.module.outputs
        values = Object({name: self.root.outputs.get(name, ANY_UNKNOWN) for name in names})
        for name, stored in self._applied.outputs.items() if self._applied else ():
            values[name] = mark(stored.value, SENSITIVE if stored.sensitive else 0)
        return values

    def failures(self, assertions: Sequence[Condition], more: Mapping[str, Value]) -> list[Diagnostic]:
        """`more` are the names that the module does not declare."""
        names = {**more, **{f"output.{name}": value for name, value in self.outputs().items()}}
        self.root.update(names)
        found: list[Diagnostic] = []
        for assertion in assertions:
            problems, conditions = Diagnostics(), Conditions()
            linker = Linker(self.schemas, self.context.providers, problems)
            linker.names = self.program.names
            asking = Node(self.program.configuration, "assert", assertion.span)
            [rule] = linker.rules(asking, [assertion], names)
            if not problems.has_errors:
                for need in self._unfinished.intersection(asking.needs):
                    if need.config is asking.config:
                        self.root.setdefault(need.key, ANY_UNKNOWN)
                frame = self.root.frame_with({})
                problems += conditions.check(asking, "", [rule], frame, ASSERTION_FAILED)
                if conditions.status(asking, "") == "unknown":
                    values = rule.condition.involved(assertion.condition, frame)
                    problems.append(
                        Diagnostic("Unknown condition value", _UNKNOWN, assertion.condition.span, values=values)
                    )
            found += problems
        return found
