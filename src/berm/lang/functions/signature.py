"""What a function declares about its parameters, and the one wrapper that enforces it.

A body sees only what its parameters allow. By default that is a known, non-null, unmarked value of the declared type,
and the wrapper puts the arguments' marks on the result, so a body cannot forget a secret.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, SourceFile
from berm.values.convert import convert
from berm.values.core import ANY_UNKNOWN, MARKS, UNKNOWN, BadValue, Marked, Value, traits
from berm.values.limits import LIMIT_EXCEEDED, MAX_STRING_LENGTH, LimitExceeded, check_length, too_deep
from berm.values.marks import bare, mark, unmark
from berm.values.refinements import bounds, refined
from berm.values.types import BOOL, DYNAMIC, NUMBER, STRING, Null, Type, Unknown

_SCALARS: dict[type, Type] = {str: STRING, int: NUMBER, bool: BOOL}
_HIDDEN = "the value is not suitable; the reason is hidden because an argument is sensitive or ephemeral"

Body = TypeVar("Body", bound=Callable[..., Value])


class Host(Struct, frozen=True):
    """All that a function may know beyond its arguments."""

    directory: str
    """Where relative paths start."""
    applying: bool
    plan_timestamp: str | None
    render: Callable[[SourceFile, Mapping[str, Value]], Value]
    """Evaluates a template with the given variables."""


class Parameter(Struct, frozen=True):
    name: str
    type: Type
    allow_null: bool = False
    allow_unknown: bool = False
    """If not, an unknown argument makes the result unknown."""
    allow_untyped: bool = True
    """If not, an unknown of no known type makes the result such an unknown, before any other check."""
    allow_marked: bool = False
    """The body gets the marks, and must put them on its result."""
    wholly_known: bool = False
    """An unknown anywhere inside the argument makes the result unknown."""


class ArgumentError(BadValue):
    """A fault in one argument. A body gives the index, and the wrapper adds the parameter's name."""

    def __init__(self, index: int, message: str, parameter: str = "") -> None:
        super().__init__(message)
        self.index = index
        self.parameter = parameter


class Function(Struct, frozen=True):
    parameters: tuple[Parameter, ...]
    variadic: Parameter | None
    returns: Type | Callable[..., Type]
    """The type of an unknown result, or a function of the unmarked arguments that gives it or raises `BadValue`."""
    body: Callable[..., Value]
    hosted: bool = False
    """The body gets the host before its arguments."""
    impure: bool = False
    """Two calls with the same arguments can give different results."""
    nullable: bool = False
    """An unknown result may turn out to be null."""

    def call(self, host: Host, arguments: list[Value]) -> Value:
        """Raises `BadValue`, or `BermError` for a fault inside a template."""
        parameters = self.parameters
        if len(arguments) != len(parameters):
            parameters = self._parameters_for(len(arguments))
        try:
            # The usual call needs nothing converted, unwrapped or refused.
            for parameter, value in zip(parameters, arguments):  # noqa: B905
                wanted = parameter.type
                if _SCALARS.get(type(value)) is not wanted and (
                    wanted is not DYNAMIC or type(value) is Null or traits(value)
                ):
                    result = self._call_with_care(host, parameters, arguments)
                    break
            else:
                result = self.body(host, *arguments) if self.hosted else self.body(*arguments)
        except (BadValue, BermError) as failure:
            raise _reported(failure, parameters, arguments) from None
        except RecursionError:
            raise too_deep() from None
        except MemoryError:
            raise LimitExceeded("there is not enough memory") from None
        if type(result) is str and result.isascii() and len(result) <= MAX_STRING_LENGTH:
            return result
        return self._finished(result)

    def _parameters_for(self, count: int) -> tuple[Parameter, ...]:
        expected = len(self.parameters)
        if count < expected:
            raise BadValue(f'not enough arguments: a value for "{self.parameters[count].name}" is missing')
        if self.variadic is None:
            raise BadValue(f"too many arguments: it takes {expected}")
        return self.parameters + (self.variadic,) * (count - expected)

    def _call_with_care(self, host: Host, parameters: Sequence[Parameter], arguments: list[Value]) -> Value:
        marks = 0
        unknown = untyped = False
        prepared = []
        for index, parameter in enumerate(parameters):
            try:
                value = convert(arguments[index], parameter.type)
            except BadValue as failure:
                raise ArgumentError(index, str(failure)) from None
            found = traits(value)
            if found & MARKS and not parameter.allow_marked:
                marks |= found & MARKS
                value = bare(value)
            inner = value.value if type(value) is Marked else value
            if type(inner) is Null:
                if not parameter.allow_null and not untyped:
                    raise ArgumentError(index, "argument must not be null")
            elif type(inner) is Unknown:
                unknown |= not parameter.allow_unknown
                untyped |= inner.type is DYNAMIC and not parameter.allow_untyped
            elif found & UNKNOWN:
                unknown |= parameter.wholly_known
            prepared.append(value)
        if untyped:
            return mark(ANY_UNKNOWN, marks)
        if unknown:
            returns = self.returns if isinstance(self.returns, Type) else self.returns(*map(bare, prepared))
            return mark(returns.unknown, marks)
        return mark(self.body(host, *prepared) if self.hosted else self.body(*prepared), marks)

    def _finished(self, result: Value) -> Value:
        kind = type(result)
        if kind is str:
            check_length(len(result))
            return normalize("NFC", result)
        if kind is Marked:
            return Marked(self._finished(result.value), result.marks)
        if kind is Unknown and not self.nullable and result.type is not DYNAMIC:
            return (
                replace(result, not_null=True) if result.upper is None else refined(result.type, True, *bounds(result))
            )
        return result


def limit_within(failure: Exception) -> Diagnostic | None:
    """The limit that a template ran into, if any."""
    problems = failure.diagnostics if isinstance(failure, BermError) else ()
    return next((problem for problem in problems if problem.summary == LIMIT_EXCEEDED), None)


def _reported(failure: BadValue | BermError, parameters: Sequence[Parameter], arguments: list[Value]) -> Exception:
    if isinstance(failure, LimitExceeded):
        return failure  # Its text never comes from a value.
    if limit := limit_within(failure):
        return BermError(limit)
    secret = any(traits(value) & MARKS for value in arguments)
    if isinstance(failure, ArgumentError):
        return ArgumentError(failure.index, _HIDDEN if secret else failure.message, parameters[failure.index].name)
    return BadValue(_HIDDEN) if secret else failure


def external(
    parameters: Sequence[Parameter], variadic: Parameter | None, returns: Type, body: Callable[[list[Value]], Value]
) -> Function:
    """A function that a provider implements."""
    return Function(tuple(parameters), variadic, returns, lambda *arguments: body(list(arguments)), nullable=True)


def takes(
    of: Type = DYNAMIC,
    *,
    null: bool = False,
    unknown: bool = False,
    untyped: bool = False,
    marked: bool = False,
    whole: bool = False,
) -> Parameter:
    """A parameter for `Catalogue.define`, which names it."""
    return Parameter("", of, null, unknown, untyped, marked, whole)


class Catalogue(dict[str, Function]):
    """The functions of one module, by name."""

    def define(
        self,
        returns: Type | Callable[..., Type],
        *,
        name: str = "",
        variadic: bool = False,
        hosted: bool = False,
        impure: bool = False,
        nullable: bool = False,
        **declared: Type | Parameter,
    ) -> Callable[[Body], Body]:
        """Register a body, by default under its own name. With `variadic`, the last parameter repeats.

        A trailing underscore is dropped from any name.
        """
        parameters = [
            replace(takes(each) if isinstance(each, Type) else each, name=key.rstrip("_"))
            for key, each in declared.items()
        ]
        repeated = parameters.pop() if variadic else None

        def register(body: Body) -> Body:
            function = Function(tuple(parameters), repeated, returns, body, hosted or impure, impure, nullable)
            self[name or body.__name__.rstrip("_")] = function
            return body

        return register


def whole_number(number: Value, index: int) -> int:
    """An argument that must fit a 64-bit integer."""
    if type(number) is not int or not -(1 << 63) <= number < 1 << 63:
        raise ArgumentError(index, "a whole number that fits in 64 bits is required")
    return number


def unmark_each(values: Sequence[Value]) -> tuple[list[Value], int]:
    """The values without their outer marks, and all of those marks together."""
    inner, marks = [], 0
    for value in values:
        value, own = unmark(value)
        inner.append(value)
        marks |= own
    return inner, marks
