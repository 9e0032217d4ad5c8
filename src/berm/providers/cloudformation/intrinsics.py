"""Evaluates a template's functions as far as can be done without the service. The rest stay as they are written."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from berm.aws.documents import resources, section
from berm.aws.parameters import as_text, defaults, is_list, is_looked_up
from berm.values.core import ANY_UNKNOWN, NULL, Object, Tuple, Value
from berm.values.numbers import from_decimal
from berm.values.types import Unknown

_NO_VALUE = object()
_LOOKED_UP = "{{resolve:"


def has_unknown(plain: Any) -> bool:
    if isinstance(plain, dict | list):
        return any(map(has_unknown, plain.values() if isinstance(plain, dict) else plain))
    return type(plain) is Unknown


def is_symbolic(plain: Any) -> bool:
    """Whether an evaluated value only stands for one that the service will work out."""
    return any(sign in str(plain) for sign in ("${", "'Fn::", _LOOKED_UP))


def is_read_again(plain: Any) -> bool:
    """Whether it holds an SSM parameter's latest value, which can be another at each deployment."""
    return bool(re.search(r"\{\{resolve:ssm:[^:}]*\}\}", str(plain)))


def as_value(plain: Any) -> Value:
    if isinstance(plain, dict):
        return Object({key: as_value(item) for key, item in plain.items()})
    if isinstance(plain, list):
        return Tuple(map(as_value, plain))
    if isinstance(plain, float):
        return from_decimal(Decimal(repr(plain)))
    return NULL if plain is None else plain


class Evaluator:
    def __init__(self, template: Any, parameters: Mapping[str, Any], attribute: Callable[[str, str], Any]) -> None:
        """`parameters` include the pseudo ones. `attribute` gives a resource's, or with no name, its `Ref`."""
        self._template = template
        self._parameters = {**defaults(template), **parameters}
        self._attribute = attribute
        self._conditions: dict[str, bool | None] = {}

    def holds(self, condition: Any) -> bool | None:
        """None if nobody knows yet. Having no condition is as good as a true one."""
        if not isinstance(condition, str):
            return True
        if condition not in self._conditions:
            self._conditions[condition] = None  # For one that refers to itself.
            self._conditions[condition] = self._truth(section(self._template, "Conditions").get(condition))
        return self._conditions[condition]

    def _truth(self, node: Any) -> bool | None:
        match node:
            case bool():
                return node
            case {"Condition": name}:
                return self.holds(name)
            case {"Fn::Not": [inner]}:
                return None if (truth := self._truth(inner)) is None else not truth
            case {"Fn::And": list(terms)} | {"Fn::Or": list(terms)}:
                decisive, truths = "Fn::Or" in node, [self._truth(each) for each in terms]
                return decisive if decisive in truths else None if None in truths else not decisive
            case {"Fn::Equals": [_, _] as sides}:
                values = [self.value(each) for each in sides]
                if all(_is_scalar(each) and not is_symbolic(each) for each in values):
                    return as_text(values[0]) == as_text(values[1])
        return None

    def value(self, node: Any) -> Any:
        result = self._value(node)
        return None if result is _NO_VALUE else result

    def _value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [item for item in map(self._value, node) if item is not _NO_VALUE]
        if not isinstance(node, dict):
            return node
        match node if len(node) == 1 else None:
            case {"Ref": str(name)}:
                return self._reference(name)
            case {"Fn::GetAtt": str(name)}:
                return self._reference(name)
            case {"Fn::GetAtt": [str(name), str(attribute)]}:
                return self._reference(f"{name}.{attribute}")
            case {"Fn::If": [condition, then, otherwise]}:
                truth = self.holds(condition)
                return ANY_UNKNOWN if truth is None else self._value(then if truth else otherwise)
            case {"Fn::Sub": str(text)}:
                return self._substituted(text, {})
            case {"Fn::Sub": [str(text), dict(variables)]}:
                return self._substituted(text, variables)
        result = {key: value for key, item in node.items() if (value := self._value(item)) is not _NO_VALUE}
        is_call = len(node) == 1 and next(iter(node)).startswith("Fn::")
        return (ANY_UNKNOWN if has_unknown(result) else self._called(result)) if is_call else result

    def _called(self, call: dict[str, Any]) -> Any:
        match call:
            case {"Fn::Join": [str(separator), list(items)]} if all(map(_is_scalar, items)):
                return separator.join(map(as_text, items))
            case {"Fn::Split": [str(separator), str(text)]} if separator and "{" not in text:
                return text.split(separator)
            case {"Fn::Select": [index, list(items)]} if str(index).isdecimal() and int(index) < len(items):
                return items[int(index)]
            case {"Fn::FindInMap": [*keys]} if len(keys) == 3 and all(map(_is_scalar, keys)):
                *outer, last = map(as_text, keys)
                return section(self._template, "Mappings", *outer).get(last, call)
        return call

    def _reference(self, reference: str) -> Any:
        name, _, attribute = reference.partition(".")
        if name == "AWS::NoValue":
            return _NO_VALUE
        if name not in self._parameters:
            return self._attribute(name, attribute) if name in section(self._template, "Resources") else f"${{{name}}}"
        value, declaration = self._parameters[name], section(self._template, "Parameters", name)
        if type(value) is not str:
            return value
        if is_looked_up(declaration):
            return f"{_LOOKED_UP}ssm:{value}}}}}"
        return [item.strip() for item in value.split(",")] if is_list(declaration) else value

    def _substituted(self, text: str, variables: dict[str, Any]) -> Any:
        pieces = re.split(r"\$\{([^!}][^}]*)\}", text)
        for index in range(1, len(pieces), 2):
            name = pieces[index].strip()
            value = self._value(variables[name]) if name in variables else self._reference(name)
            if has_unknown(value):
                return ANY_UNKNOWN
            pieces[index] = "" if value is _NO_VALUE else as_text(value)
        return "".join(pieces).replace("${!", "${")

    def present(self) -> dict[str, dict[str, Any]]:
        """The resources that no condition is known to rule out."""
        declared = resources(self._template).items()
        return {name: each for name, each in declared if self.holds(each.get("Condition")) is not False}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)
