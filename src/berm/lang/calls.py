"""Calling functions, including the three whose arguments are not simply evaluated first."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import BermError, did_you_mean
from berm.hcl.ast import Call
from berm.lang.constraints import Constraint
from berm.lang.frames import Failure, Frame, Problem, Run, failure, past_limit, run_all
from berm.lang.functions import library
from berm.lang.functions.signature import ArgumentError, Function, limit_within
from berm.values.core import ANY_UNKNOWN, UNKNOWN, BadValue, Value, traits, type_of
from berm.values.limits import LIMIT_EXCEEDED, LimitExceeded
from berm.values.marks import mark, unmark
from berm.values.types import BOOL, DYNAMIC, SEQUENCE_KINDS, Null, Unknown


def call(node: Call, function: Function, arguments: Sequence[Run]) -> Run:
    invoke = function.call

    def run(frame: Frame) -> Value:
        problems: list[Problem] = []
        values = run_all(arguments, frame, problems)
        if problems:
            raise Failure(problems)
        if node.expand_final:
            final, marks = unmark(values.pop())
            if type(final) is Unknown and (final.type is DYNAMIC or final.type.kind in SEQUENCE_KINDS):
                return ANY_UNKNOWN
            if not isinstance(final, list):
                found = "null" if type(final) is Null else type_of(final).friendly_name
                detail = f"The argument before ... must be a list, set or tuple, not {found}."
                raise failure(node.arguments[-1], "Invalid expanding argument value", detail)
            values += [mark(item, marks) for item in final] if marks else final
        try:
            return invoke(frame.host, values)
        except ArgumentError as cause:
            at = node.arguments[min(cause.index, len(node.arguments) - 1)]
            detail = f'Invalid value for "{cause.parameter}" parameter of {node.name}: {cause}.'
            raise failure(at, "Invalid function argument", detail) from None
        except LimitExceeded as cause:
            raise past_limit(node, cause) from None
        except (BadValue, BermError) as cause:
            if limit := limit_within(cause):
                raise failure(node, LIMIT_EXCEEDED, limit.detail) from None
            detail = f'Call to function "{node.name}" failed: {str(cause).rstrip(".")}.'
            raise failure(node, "Error in function call", detail) from None

    return run


def refused(node: Call, summary: str, detail: str) -> Run:
    def run(frame: Frame) -> Value:
        raise failure(node, summary, detail)

    return run


def unknown_function(node: Call) -> Run:
    def run(frame: Frame) -> Value:
        missing = f'There is no function named "{node.name}".'
        if node.name.startswith("provider::"):
            missing += " A provider's functions need the provider in this module's required_providers."
        raise failure(node, "Call to unknown function", lambda: missing + did_you_mean(node.name, library.names()))

    return run


def try_call(node: Call, arguments: Sequence[Run]) -> Run:
    def run(frame: Frame) -> Value:
        problems: list[Problem] = []
        for argument in arguments:
            try:
                value = argument(frame)
            except Failure as failed:
                problems += _catchable(failed)
            else:
                # It could still fail once the unknown parts are known.
                return ANY_UNKNOWN if traits(value) & UNKNOWN else value
        raise failure(node, "Error in function call", lambda: _none_succeeded(problems))

    return run


def _catchable(failed: Failure) -> list[Problem]:
    """A limit that `try` hid would turn into its fallback value, where the peers compute the real one."""
    for problem in failed.problems:
        if problem[1] == LIMIT_EXCEEDED:
            raise Failure([problem])
    return failed.problems


def _none_succeeded(problems: list[Problem]) -> str:
    lines = (
        f"\n- {summary} (at {at.span}): {text if isinstance(text, str) else text()}" for at, summary, text in problems
    )
    return 'Call to function "try" failed: no expression succeeded:' + "".join(lines)


def can_call(argument: Run) -> Run:
    def run(frame: Frame) -> Value:
        try:
            return BOOL.unknown if traits(argument(frame)) & UNKNOWN else True
        except Failure as failed:
            _catchable(failed)
            return False

    return run


def convert_call(node: Call, argument: Run, constraint: Constraint) -> Run:
    def run(frame: Frame) -> Value:
        try:
            return constraint.apply(argument(frame))
        except BadValue as cause:
            raise failure(node.arguments[0], "Invalid function argument", f"Cannot convert: {cause}.") from None

    return run
