"""Type constraints as a configuration writes them: a type, and the defaults of its `optional()` attributes."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from berm.diagnostics import BermError, did_you_mean, error
from berm.hcl import static
from berm.hcl.ast import Expression
from berm.values.convert import convert
from berm.values.core import BadValue, Map, Marked, Object, Tuple, Value, is_null, type_of
from berm.values.marks import mark
from berm.values.types import (
    BOOL,
    COLLECTION_KINDS,
    DYNAMIC,
    NUMBER,
    STRING,
    Type,
    collection_of,
    object_of,
    tuple_of,
)


class Constraint(Struct, frozen=True):
    type: Type
    defaults: Mapping[str, Value] = {}
    """For an object's own optional attributes."""
    parts: Mapping[str | int | None, Constraint] = {}
    """The parts that have defaults inside them: by attribute, by index, or under None for a collection's elements."""

    @property
    def has_defaults(self) -> bool:
        return bool(self.defaults or self.parts)

    def apply(self, value: Value) -> Value:
        """Fill in the defaults, then convert. Marks stay where they are. Raises `BadValue`."""
        return convert(self._filled(value) if self.defaults or self.parts else value, self.type)

    def _filled(self, value: Value) -> Value:
        if type(value) is Marked:
            return mark(self._filled(value.value), value.marks)
        filled: Value
        if isinstance(value, dict):
            filled = Object(value)
            filled.update({name: item for name, item in self.defaults.items() if is_null(value.get(name, STRING.null))})
            steps = list(filled)
        elif isinstance(value, list):
            filled = Tuple(value)
            steps = list(range(len(value)))
        else:
            return value
        if not filled:
            return value
        every = self.parts.get(None)
        for step in steps:
            if part := every or self.parts.get(step):
                filled[step] = part._filled(filled[step])
        if type(value) is not Object and type(value) is not Tuple:
            # A collection stays one if it can, which decides what an `any` inside the constraint becomes.
            with suppress(BadValue):
                return convert(filled, collection_of("map" if type(value) is Map else type_of(value).kind, DYNAMIC))
        return filled


ANY = Constraint(DYNAMIC)

_KEYWORDS = {"string": Constraint(STRING), "number": Constraint(NUMBER), "bool": Constraint(BOOL), "any": ANY}
_EXAMPLES = {
    "list": "list(string)",
    "set": "set(string)",
    "map": "map(string)",
    "tuple": "tuple([string, number])",
    "object": "object({ name = string })",
}


def parse_constraint(expression: Expression) -> Constraint:
    """Raises `BermError`."""
    call = static.call(expression)
    if call is None:
        keyword = static.keyword(expression)
        if keyword in _KEYWORDS:
            return _KEYWORDS[keyword]
        if keyword is None:
            raise _invalid("A type is a keyword such as string, or a constructor such as list(string).", expression)
        raise _misused(keyword, expression)
    if call.name not in _EXAMPLES or len(call.arguments) != 1 or call.expand_final:
        raise _misused(call.name, call)
    argument = call.arguments[0]
    if call.name in COLLECTION_KINDS:
        element = parse_constraint(argument)
        return Constraint(collection_of(call.name, element.type), {}, {None: element} if element.has_defaults else {})  # type: ignore[arg-type]
    if call.name == "tuple" and (items := static.items(argument)) is not None:
        elements = [parse_constraint(item) for item in items]
        with_defaults = {index: element for index, element in enumerate(elements) if element.has_defaults}
        return Constraint(tuple_of(element.type for element in elements), {}, with_defaults)  # type: ignore[arg-type]
    if call.name == "object" and (pairs := static.pairs(argument)) is not None:
        return _object(pairs)
    raise _misused(call.name, argument)


def _object(pairs: list[tuple[Expression, Expression]]) -> Constraint:
    attributes: dict[str, Type] = {}
    optional = set()
    defaults = {}
    parts: dict[str | int | None, Constraint] = {}
    for key, written in pairs:
        name = static.keyword(key)
        if name is None:
            raise _invalid("The keys of an object type are attribute names, without quotes.", key)
        if name in attributes:
            raise _invalid(f'This object type already has an attribute "{name}". Remove one of the two.', key)
        default = None
        call = static.call(written)
        if call is not None and call.name == "optional":
            if len(call.arguments) not in (1, 2):
                raise _invalid("optional takes the attribute's type, and perhaps a default after it.", call)
            optional.add(name)
            written, default = call.arguments[0], call.arguments[1] if len(call.arguments) == 2 else None
        part = parse_constraint(written)
        attributes[name] = part.type
        if part.has_defaults:
            parts[name] = part
        if default is not None:
            defaults[name] = _default(default, part.type)
    return Constraint(object_of(attributes, frozenset(optional)), defaults, parts)


def _default(expression: Expression, of: Type) -> Value:
    from berm.lang.compiler import constant

    try:
        return convert(constant(expression), of)
    except BadValue as failure:
        detail = f"This default does not fit the attribute's type: {failure}."
        raise error("Invalid default value for optional attribute", detail, expression.span) from None


def _misused(name: str, expression: Expression) -> BermError:
    if name in _EXAMPLES:
        return _invalid(f"The {name} constructor takes one argument, as in {_EXAMPLES[name]}.", expression)
    if name in _KEYWORDS:
        return _invalid(f"The type {name} takes no arguments.", expression)
    if name == "optional":
        return _invalid("optional(TYPE) can only be the type of an object's attribute.", expression)
    return _invalid(f'"{name}" is not a type.{did_you_mean(name, [*_KEYWORDS, *_EXAMPLES])}', expression)


def _invalid(detail: str, expression: Expression) -> BermError:
    return error("Invalid type specification", detail, expression.span)
