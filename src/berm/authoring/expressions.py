"""Values that Python cannot know yet, and how any Python value is written as an HCL expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from math import isfinite
from typing import Any, NoReturn

from berm.hcl.quoting import is_identifier, quote

# A reference travels through an f-string as ASCII, so that it survives `json.dumps` too. It has both
# cases and each usual separator, so that what turns a text into a name damages it, which is noticed.
_MARKER, _END = "@Berm_ref-", "-berm.end@"
_EMBEDDED = re.compile(rf"{_MARKER}((?:[0-9a-f]{{2}})+){re.escape(_END)}")
# What a library leaves of one by `repr`, cutting, changing case or URL quoting, and at each of Base64's three offsets.
_MANGLED = re.compile(
    r"(?i:@berm_r|rm\.end@|<berm\.ref |berm.{0,3}ref.{0,3}[0-9a-f]{6})|QEJlcm1fcmVmL|BCZXJtX3JlZi|AQmVybV9yZWYt"
)


class StackError(Exception):
    """A mistake in a stack."""


class Ref:
    """A value that is known only when Berm plans or applies. Attributes and items of one are references too."""

    def __init__(self, expression: str) -> None:
        self._expression = expression

    def __getattr__(self, name: str) -> Ref:
        if name.startswith("_"):
            raise AttributeError(name)
        return Ref(f"{self._expression}.{name.removesuffix('_')}")

    def __getitem__(self, key: str | int | Ref) -> Ref:
        if isinstance(key, slice):
            self._refuse("sliced", "fn.substr or fn.slice")
        return Ref(f"{self._expression}[{expression(key)}]")

    def __str__(self) -> str:
        return f"{_MARKER}{self._expression.encode().hex()}{_END}"

    def __format__(self, specification: str) -> str:
        return self._refuse("formatted with a specification", "fn.format") if specification else str(self)

    def __repr__(self) -> str:
        return f"<berm.Ref {self._expression}>"

    def __bool__(self) -> NoReturn:
        self._refuse("tested with `if`", "fn.choose(condition, a, b)")

    def __eq__(self, other: object) -> NoReturn:
        self._refuse("compared", "fn.equal(a, b)")

    def __iter__(self) -> Iterator[NoReturn]:
        self._refuse("looped over", "a Python list")

    def __add__(self, other: object) -> NoReturn:
        self._refuse("added to", "an f-string, fn.sum or fn.concat")

    __radd__ = __add__

    def __call__(self, *_: object) -> NoReturn:
        self._refuse("called", "a function of fn")

    def _refuse(self, use: str, instead: str) -> NoReturn:
        raise StackError(f"{self._expression} is not known while Python runs, so it cannot be {use}. Use {instead}.")


def require_known(value: object, use: str) -> object:
    """`value`, unless it is a string that holds a reference."""
    if isinstance(value, str) and (found := _EMBEDDED.search(value)):
        raise StackError(
            f"This string holds {bytes.fromhex(found[1]).decode()}, which is not known while Python runs, so it "
            f"cannot be {use}. Use a function of fn, such as fn.substr, fn.lower, fn.replace or fn.equal."
        )
    return value


class Block(dict[str, Any]):
    """A nested block, as opposed to a map. Generated classes take plain dicts, and know which is which."""


class _Functions:
    """The language's functions, such as `fn.cidrsubnet(vpc.cidr_block, 8, 1)`."""

    def __getattr__(self, name: str) -> Callable[..., Ref]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments: Ref(f"{name.removesuffix('_')}({', '.join(map(expression, arguments))})")

    def choose(self, condition: object, if_true: object, if_false: object) -> Ref:
        return Ref(f"({expression(condition)} ? {expression(if_true)} : {expression(if_false)})")

    def equal(self, left: object, right: object) -> Ref:
        return Ref(f"({expression(left)} == {expression(right)})")


fn = _Functions()


def expression(value: object) -> str:
    if isinstance(value, Enum):
        return expression(value.value)
    if isinstance(value, str):
        return _template(value)
    if isinstance(value, Ref):
        return value._expression
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) or (isinstance(value, float | Decimal) and isfinite(value)):
        return str(value)
    if isinstance(value, Mapping):
        entries = "".join([f"{_key(key)} = {expression(item)}\n" for key, item in value.items()])
        return f"{{\n{entries}}}" if entries else "{}"
    if isinstance(value, set | frozenset):
        return f"[{', '.join(sorted(map(expression, value)))}]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(expression, value))}]"
    if isinstance(reference := getattr(value, "_reference", None), Ref):
        return reference._expression
    raise StackError(f"A {type(value).__name__} cannot be an argument's value.")


def snapshot(value: Any) -> Any:
    """A copy that later changes to the caller's lists and dicts do not reach."""
    if isinstance(value, Mapping):
        entries = {key: snapshot(item) for key, item in value.items()}
        return Block(entries) if isinstance(value, Block) else entries
    if isinstance(value, list | tuple):
        return list(map(snapshot, value))
    return set(value) if isinstance(value, set) else value


def _key(key: object) -> str:
    if isinstance(key, str) and not isinstance(key, Enum):
        return key if is_identifier(key) and key not in ("for", "null", "true", "false") else _template(key)
    return f"({expression(key)})"


def _template(text: str) -> str:
    pieces = _EMBEDDED.split(text)
    if any(map(_MANGLED.search, pieces[::2])):
        raise StackError("A string with a reference in it was changed in Python. Use a function of fn instead.")
    if len(pieces) == 1:
        return quote(text)
    written = []
    for position, piece in enumerate(pieces):
        if position % 2:
            written.append(f"${{{bytes.fromhex(piece).decode()}}}")
        else:
            # Left alone, a dollar sign just before an interpolation would escape it.
            written.append(re.sub(r"\$+\Z", lambda signs: f'${{"{signs[0]}"}}', quote(piece)[1:-1]))
    return f'"{"".join(written)}"'
