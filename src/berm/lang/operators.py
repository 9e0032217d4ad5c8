"""Arithmetic, comparison, logic and the conditional."""

from __future__ import annotations

from collections.abc import Callable
from operator import ge, gt, le, lt
from typing import Any

from berm.hcl.ast import Binary, Conditional, Unary
from berm.lang.frames import Failure, Frame, Problem, Run, failure, past_limit, required
from berm.values import numbers
from berm.values.convert import convert
from berm.values.core import ANY_UNKNOWN, NULL, BadValue, Marked, Value, type_of
from berm.values.equality import MAYBE, equals
from berm.values.limits import LimitExceeded
from berm.values.marks import mark, unmark
from berm.values.refinements import bounds, is_never_null, refined
from berm.values.types import BOOL, COLLECTION_KINDS, DYNAMIC, NUMBER, Null, Type, Unknown
from berm.values.unify import unify

_ARITHMETIC: dict[str, Callable[[Any, Any], Value]] = {
    "+": numbers.plus,
    "-": numbers.minus,
    "*": numbers.times,
    "/": numbers.divide,
    "%": numbers.modulo,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Value]] = {"<": lt, "<=": le, ">": gt, ">=": ge}
_SOME_NUMBER = Unknown(NUMBER, not_null=True)
_OPERAND = "Invalid operand"


def unary(node: Unary, operand: Run) -> Run:
    wanted = BOOL if node.operator == "!" else NUMBER

    def run(frame: Frame) -> Value:
        try:
            value, marks = unmark(operand(frame))
        except Failure as failed:
            raise Failure(failed.problems, wanted.unknown) from None
        value = required(value, wanted, node.operand, _OPERAND, "the operand", wanted.unknown)
        if type(value) is Unknown:
            return Unknown(wanted, not_null=True)
        return mark(not value if wanted is BOOL else numbers.negate(value), marks)

    return run


def binary(node: Binary, left: Run, right: Run) -> Run:
    if node.operator in ("&&", "||"):
        return _logic(node, left, right)
    if node.operator in ("==", "!="):
        return _equality(node.operator == "==", left, right)
    return _numeric(node, left, right)


def _equality(wanted: bool, left: Run, right: Run) -> Run:
    def run(frame: Frame) -> Value:
        try:
            first, second = left(frame), right(frame)
        except Failure as failed:
            raise Failure(failed.problems, BOOL.unknown) from None
        if type(first) is str and type(second) is str:
            return (first == second) is wanted
        result, marks = unmark(equals(first, second))
        return mark(result is wanted if type(result) is bool else result, marks)

    return run


def _numeric(node: Binary, left: Run, right: Run) -> Run:
    compares = node.operator in _COMPARISONS
    operate = (_COMPARISONS if compares else _ARITHMETIC)[node.operator]
    fallback = BOOL.unknown if compares else NUMBER.unknown

    def run(frame: Frame) -> Value:
        try:
            first, second = left(frame), right(frame)
            if type(first) is int and type(second) is int:
                return operate(first, second)
            (first, marks), (second, more_marks) = unmark(first), unmark(second)
            first = required(first, NUMBER, node.left, _OPERAND, "the left operand")
            second = required(second, NUMBER, node.right, _OPERAND, "the right operand")
            if type(first) is not Unknown and type(second) is not Unknown:
                return mark(operate(first, second), marks | more_marks)
            return mark(_compare_bounds(node.operator, first, second) if compares else _SOME_NUMBER, marks | more_marks)
        except Failure as failed:
            raise Failure(failed.problems, fallback) from None
        except LimitExceeded as cause:
            raise past_limit(node, cause) from None
        except BadValue as cause:
            raise failure(node, "Operation failed", f"Error during operation: {cause}.", fallback) from None

    return run


def _compare_bounds(operator: str, first: Value, second: Value) -> Value:
    (first_low, first_high), (second_low, second_high) = bounds(first), bounds(second)
    if first_high is not None and second_low is not None and first_high < second_low:
        return operator[0] == "<"
    if first_low is not None and second_high is not None and first_low > second_high:
        return operator[0] == ">"
    return MAYBE


def _logic(node: Binary, left: Run, right: Run) -> Run:
    """One side that decides the result hides an error on the other, but both sides lend it their marks."""
    deciding = node.operator == "||"

    def run(frame: Frame) -> Value:
        left_problems: list[Problem] = []
        right_problems: list[Problem] = []
        try:
            first = left(frame)
        except Failure as failed:
            first, left_problems = failed.fallback, failed.problems
        try:
            second = right(frame)
        except Failure as failed:
            second, right_problems = failed.fallback, failed.problems
        if type(first) is bool and type(second) is bool and not left_problems and not right_problems:
            return (first or second) if deciding else (first and second)
        (first, marks), (second, more_marks) = unmark(first), unmark(second)
        try:
            first, second = convert(first, BOOL), convert(second, BOOL)
        except BadValue as cause:
            raise failure(node, _OPERAND, f"Unsuitable value for an operand: {cause}.", BOOL.unknown) from None
        if not deciding:
            first, second = (False if type(side) is Null else side for side in (first, second))
        if first is deciding or second is deciding:
            result, problems = deciding, left_problems if first is deciding else right_problems
        elif type(first) is Unknown or type(second) is Unknown:
            result, problems = MAYBE, left_problems if type(first) is Unknown else right_problems
        elif type(first) is Null or type(second) is Null:
            raise failure(node, _OPERAND, "An operand is null, but a bool is required.", BOOL.unknown)
        else:
            result, problems = not deciding, left_problems + right_problems
        if problems:
            raise Failure(problems, BOOL.unknown)
        return mark(result, marks | more_marks)

    return run


def conditional(node: Conditional, condition: Run, if_true: Run, if_false: Run) -> Run:
    """Both branches are evaluated, for their types and marks, but only the chosen one's errors count."""

    def run(frame: Frame) -> Value:
        true_problems = false_problems = None
        try:
            first = if_true(frame)
        except Failure as failed:
            first, true_problems = failed.fallback, failed.problems
        try:
            second = if_false(frame)
        except Failure as failed:
            second, false_problems = failed.fallback, failed.problems
        common = _common_type(node, first, second)
        marks = 0
        if type(first) is Marked:
            first, marks = first.value, first.marks
        if type(second) is Marked:
            second, marks = second.value, marks | second.marks
        try:
            choice = condition(frame)
        except Failure as failed:
            raise Failure(failed.problems, common.unknown) from None
        if type(choice) is not bool:
            choice, more_marks = unmark(choice)
            marks |= more_marks
            if type(choice) is Unknown:
                return mark(_either(first, second, common), marks)
            choice = required(choice, BOOL, node.condition, "Incorrect condition type", "the condition", common.unknown)
        try:
            result = convert(first if choice else second, common)
        except BadValue as cause:
            detail = f"The {'true' if choice else 'false'} result has the wrong type: {cause}."
            raise failure(node, "Inconsistent conditional result types", detail, common.unknown) from None
        if problems := true_problems if choice else false_problems:
            raise Failure(problems, result)
        return mark(result, marks) if marks else result

    return run


def _common_type(node: Conditional, first: Value, second: Value) -> Type:
    true_type, false_type = type_of(first), type_of(second)
    if true_type is false_type or second is NULL:
        return true_type
    if first is NULL:
        return false_type
    if true_type is DYNAMIC or false_type is DYNAMIC:
        return DYNAMIC
    common = unify((true_type, false_type))
    if common is None:
        raise failure(
            node,
            "Inconsistent conditional result types",
            lambda: (
                "The true and false results must have a common type, "
                f"but they are {true_type.friendly_name} and {false_type.friendly_name}."
            ),
        )
    return common


def _either(first: Value, second: Value, common: Type) -> Value:
    if type(first) is Null and type(second) is Null:
        return common.null
    if common is DYNAMIC:
        return ANY_UNKNOWN
    not_null = is_never_null(first) and is_never_null(second)
    if type_of(first) is not type_of(second) or (common is not NUMBER and common.kind not in COLLECTION_KINDS):
        return Unknown(common, not_null)
    lows, highs = zip(bounds(first), bounds(second), strict=True)
    return refined(common, not_null, None if None in lows else min(lows), None if None in highs else max(highs))
