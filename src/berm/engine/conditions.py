"""Checks validations, preconditions, postconditions and assertions, and keeps their results for the plan and state."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, error
from berm.engine.nodes import CheckNode, Node, OutputNode, ResourceNode, Rule, VariableNode
from berm.lang.frames import Frame
from berm.model.plans import CheckedObject, CheckResult, CheckStatus
from berm.values.convert import convert
from berm.values.core import BadValue
from berm.values.marks import unmark
from berm.values.types import BOOL, STRING, Unknown

Kind: TypeAlias = Literal["resource", "output_value", "check", "var"]

_KINDS: dict[type, Kind] = {
    ResourceNode: "resource",
    OutputNode: "output_value",
    CheckNode: "check",
    VariableNode: "var",
}
ASSERTION_FAILED = "Check block assertion failed"
_WORST_FIRST: tuple[CheckStatus, ...] = ("error", "fail", "unknown", "pass")


def has_conditions(node: Node) -> bool:
    if type(node) is ResourceNode:
        return bool(node.preconditions or node.postconditions)
    return bool(getattr(node, "rules", ()))


class Conditions:
    def __init__(self, earlier: Iterable[CheckResult] = ()) -> None:
        """Apply starts from the plan's results, since it checks again only what could have changed."""
        self._earlier = {result.address: result for result in earlier}
        self._objects: dict[Node, dict[str, CheckedObject]] = {}

    def expect(self, node: Node) -> None:
        """The node's instances are known, so having none is a pass."""
        self._objects.setdefault(node, {})

    def check(self, node: Node, address: str, rules: Sequence[Rule], frame: Frame, summary: str) -> list[Diagnostic]:
        checked = self._objects.setdefault(node, {}).setdefault(address, CheckedObject(address, "pass"))
        found: list[Diagnostic] = []
        for rule in rules:
            status: CheckStatus
            try:
                holds = _holds(rule, frame)
                status = "unknown" if holds is None else "pass" if holds else "fail"
                if holds is False:
                    expression = rule.declaration.condition
                    checked.messages.append(_message(rule, frame))
                    values = rule.condition.involved(expression, frame)
                    found.append(Diagnostic(summary, checked.messages[-1], expression.span, values=values))
            except BermError as failure:
                status = "error"
                found += failure.diagnostics
            checked.status = _worst([checked.status, status])
        return found

    def status(self, node: Node, address: str) -> CheckStatus:
        return self._objects[node][address].status

    def fail(self, node: Node, address: str, messages: list[str]) -> None:
        self._objects.setdefault(node, {})[address] = CheckedObject(address, "fail", messages)

    def results(self, nodes: Iterable[Node]) -> list[CheckResult]:
        results = []
        for node in filter(has_conditions, nodes):
            earlier = self._earlier.get(node.name)
            objects = {each.address: each for each in earlier.objects} if earlier else {}
            for address, checked in self._objects.get(node, {}).items():
                if checked.status != "unknown" or address not in objects:
                    objects[address] = checked
            if objects or node in self._objects:
                status = _worst([each.status for each in objects.values()])
            else:
                status = earlier.status if earlier else "unknown"
            results.append(CheckResult(_KINDS[type(node)], node.name, status, list(objects.values())))
        return sorted(results, key=lambda result: result.address)


def as_warnings(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [replace(each, severity="warning") for each in diagnostics]


def stored_form(results: Sequence[CheckResult]) -> Any:
    """As the state file's `check_results`."""

    def stored_object(checked: CheckedObject) -> dict[str, Any]:
        messages = {"failure_messages": checked.messages} if checked.messages else {}
        return {"object_addr": checked.address, "status": checked.status, **messages}

    return [
        {
            "object_kind": result.kind.removesuffix("_value"),
            "config_addr": result.address,
            "status": result.status,
            "objects": [stored_object(each) for each in sorted(result.objects, key=lambda each: each.address)] or None,
        }
        for result in results
    ] or None


def _worst(statuses: list[CheckStatus]) -> CheckStatus:
    return min(statuses, key=_WORST_FIRST.index, default="pass")


def _holds(rule: Rule, frame: Frame) -> bool | None:
    span = rule.declaration.condition.span
    try:
        value = convert(unmark(rule.condition.evaluate(frame))[0], BOOL)
    except BadValue as cause:
        raise error("Invalid condition result", f"A condition must be true or false: {cause}.", span) from None
    if type(value) is Unknown:
        return None
    if type(value) is not bool:
        raise error("Invalid condition result", "A condition must be true or false, not null.", span)
    return value


def _message(rule: Rule, frame: Frame) -> str:
    try:
        message, marks = unmark(convert(rule.message.evaluate(frame), STRING))
    except BadValue as cause:
        span = rule.declaration.message.span
        raise error("Invalid error message", f"An error message must be a string: {cause}.", span) from None
    if marks:
        return "The error message includes a sensitive or ephemeral value, so it is not shown."
    return message.strip() if type(message) is str else "The condition is false; its error message is not known yet."
