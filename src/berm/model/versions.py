"""Versions of providers, modules and the language, and the constraints that select among them."""

from __future__ import annotations

import re
from functools import total_ordering

from msgspec import Struct

from berm.diagnostics import error

_LABEL = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = rf"v?([0-9]{{1,19}}(?:\.[0-9]{{1,19}}){{0,2}})(?:-({_LABEL}))?(?:\+({_LABEL}))?"
# The order in which a lock file lists the terms that name one version.
_OPERATORS = (">", ">=", "=", "~>", "<=", "<", "!=")


@total_ordering
class Version(Struct, frozen=True):
    major: int
    minor: int = 0
    patch: int = 0
    prerelease: str = ""
    build: str = ""

    @property
    def precedence(self) -> tuple[object, ...]:
        """Semantic versioning's order, in which the build does not count."""
        labels = [(0, len(label), label) if label.isdigit() else (1, 0, label) for label in self.prerelease.split(".")]
        return (self.major, self.minor, self.patch, not self.prerelease, labels)

    def __lt__(self, other: Version) -> bool:
        return (self.precedence, self.build) < (other.precedence, other.build)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{self.suffix}"

    @property
    def suffix(self) -> str:
        return (f"-{self.prerelease}" if self.prerelease else "") + (f"+{self.build}" if self.build else "")


def parse_version(text: str) -> Version:
    """Raises `BermError`. A leading "v" is dropped, and missing numbers are zero."""
    found = re.fullmatch(_VERSION, text)
    if found is None:
        raise error("Invalid version", f'"{text}" is not a version. Write one like 1.2.3 or 1.2.3-beta1.')
    major, minor, patch = [*map(int, found[1].split(".")), 0, 0][:3]
    return Version(major, minor, patch, found[2] or "", found[3] or "")


class Term(Struct, frozen=True):
    operator: str
    version: Version
    precision: int = 3
    """How many numbers were written after `~>`, of which the last may grow."""

    def allows(self, version: Version, open_major: bool) -> bool:
        given, bound = version.precedence, self.version.precedence
        if self.operator == "~>":
            fixed = max(self.precision - 1, 0 if open_major else 1)
            return given >= bound and given[:fixed] == bound[:fixed]
        if given == bound:
            return self.operator in ("=", ">=", "<=")
        return self.operator == "!=" or self.operator.startswith(">" if given > bound else "<")

    def __str__(self) -> str:
        if self.precision < 3:
            return f"~> {self.version.major}.{self.version.minor}{self.version.suffix}"
        return str(self.version) if self.operator == "=" else f"{self.operator} {self.version}"


class Constraints(Struct, frozen=True):
    """Terms that must all hold. To combine several constraints, parse their texts joined with commas."""

    terms: tuple[Term, ...] = ()

    def allows(self, version: Version, *, open_major: bool = False) -> bool:
        """A prerelease is allowed only where a term names it exactly.

        The peers read `~> 1` as "1.x" for a provider, but as "1 or later" for a module and in `required_version`.
        `open_major` chooses the second.
        """
        if version.prerelease and not any(term.operator == "=" for term in self.terms):
            return False
        return all(term.allows(version, open_major) for term in self.terms)

    def __str__(self) -> str:
        """As a lock file has it."""
        ordered = sorted(self.terms, key=lambda term: (term.version, _OPERATORS.index(term.operator), -term.precision))
        return ", ".join(dict.fromkeys(map(str, ordered)))


def parse_constraints(text: str) -> Constraints:
    """Raises `BermError`. Empty text allows every release."""
    if not text.strip():
        return Constraints()
    terms = []
    for written in map(str.strip, text.split(",")):
        number = written.lstrip("<>=!~")
        operator = written.removesuffix(number) or "="
        found = re.fullmatch(_VERSION, number.lstrip())
        if found is None or operator not in _OPERATORS:
            raise error(
                "Invalid version constraint",
                f'"{text}" is not a version constraint. Write versions with the operators {", ".join(_OPERATORS)}, '
                'separated by commas, as in ">= 1.2, < 2.0".',
            )
        terms.append(Term(operator, parse_version(found[0]), found[1].count(".") + 1 if operator == "~>" else 3))
    return Constraints(tuple(terms))
