"""Source spans and the one error type that users see.

Anything a user can get wrong raises `BermError`. Any other exception is a bug in Berm.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Literal

from msgspec import Struct

GENERATED_SUFFIX = ".hcl"
"""Follows a Python file's name in the name of the HCL that it stands for."""
ORIGIN_MARKER = "# Declared at "
"""In such HCL, starts the line above a block that gives its Python call chain."""
_MOST_COMPARED = 160


class SourceFile:
    """A file's text under the name that messages use for it. Spans are character offsets into `text`."""

    __slots__ = ("_line_starts", "name", "text")

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self._line_starts: list[int] | None = None

    @classmethod
    def decode(cls, name: str, content: bytes) -> SourceFile:
        """The one place where a user's file becomes text."""
        try:
            return cls(name, content.decode("utf-8-sig"))
        except UnicodeDecodeError as cause:
            line = content.count(b"\n", 0, cause.start) + 1
            raise error(
                "Invalid character encoding", f"{name} is not valid UTF-8 (line {line}). Save it as UTF-8."
            ) from cause

    @property
    def is_generated(self) -> bool:
        return self.name.endswith(f".py{GENERATED_SUFFIX}")

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, both counted from 1."""
        starts = self._starts()
        line = bisect_right(starts, offset)
        return line, offset - starts[line - 1] + 1

    def line_start(self, line: int) -> int:
        return self._starts()[line - 1]

    def line(self, line: int) -> str:
        starts = self._starts()
        end = starts[line] if line < len(starts) else len(self.text)
        return self.text[starts[line - 1] : end].rstrip("\r\n")

    def _starts(self) -> list[int]:
        if self._line_starts is None:
            self._line_starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n")[:-1])]
        return self._line_starts


class Span(Struct, frozen=True, gc=False):
    source: SourceFile
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def origin(self) -> str:
        """The Python call chain, innermost first, if this is in generated HCL."""
        text = self.source.text
        start = text.rfind(f"\n{ORIGIN_MARKER}", 0, self.start) + 1 if self.source.is_generated else -1
        if start < 0 or not text.startswith(ORIGIN_MARKER, start):
            return ""
        return text[start + len(ORIGIN_MARKER) : text.index("\n", start)]

    def __str__(self) -> str:
        return self.origin or f"{self.source.name}:{self.line}"


class Diagnostic(Struct, frozen=True):
    summary: str
    """A short headline, with no full stop."""
    detail: str = ""
    """Whole sentences: the cause, then what to do."""
    span: Span | None = None
    severity: Literal["error", "warning"] = "error"
    address: str = ""
    """The instance that was being worked on, such as `module.a[0].aws_vpc.main`."""
    values: tuple[tuple[str, str], ...] = ()
    """The values involved, as (`var.x`, `is "text"`), with secrets already masked."""
    calls: tuple[tuple[str, Span], ...] = ()
    """The module calls that led here, outermost first, as (`module.a[0]`, where it is declared)."""
    path: tuple[str | int, ...] = ()
    """The attribute that a provider blames; the engine turns it into a span."""

    def __str__(self) -> str:
        place = f"{self.span}: " if self.span else ""
        return f"{place}{self.summary}: {self.detail}" if self.detail else f"{place}{self.summary}"


class BermError(Exception):
    """One or more diagnostics, at least one of them an error."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def error(summary: str, detail: str = "", span: Span | None = None) -> BermError:
    return BermError(Diagnostic(summary, detail, span))


def warning(summary: str, detail: str = "", span: Span | None = None) -> Diagnostic:
    return Diagnostic(summary, detail, span, "warning")


class Diagnostics(list[Diagnostic]):
    """Collects problems so that one run reports all of them."""

    def error(self, summary: str, detail: str = "", span: Span | None = None) -> None:
        self.append(Diagnostic(summary, detail, span))

    def warn(self, summary: str, detail: str = "", span: Span | None = None) -> None:
        self.append(warning(summary, detail, span))

    @property
    def has_errors(self) -> bool:
        return any(item.severity == "error" for item in self)

    def raise_errors(self) -> None:
        """Raise everything collected, warnings included, if any of it is an error."""
        if self.has_errors:
            raise BermError(*self)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record a `BermError` raised in the block, and carry on after it."""
        try:
            yield
        except BermError as failure:
            self.extend(failure.diagnostics)


def missing_extra(feature: str, extra: str) -> BermError:
    """Berm is not on PyPI, where its name could fetch a stranger's package."""
    return error("Missing extra", f"For {feature}, run this in Berm's checkout: pip install '.[{extra}]'")


@contextmanager
def needing_extra(feature: str, extra: str) -> Iterator[None]:
    """Wraps the imports of an extra's libraries."""
    try:
        yield
    except ImportError:
        raise missing_extra(feature, extra) from None


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """A sentence to append to a detail, with its leading space, or nothing if no name is near."""
    from difflib import get_close_matches

    names = list(candidates)
    if len(names) > _MOST_COMPARED:
        # Comparing is slow. One slip leaves either the start or the end of a name as it was.
        from_end = _neighbours(name[::-1], [each[::-1] for each in names])
        names = _neighbours(name, names) + [each[::-1] for each in from_end]
    near = get_close_matches(name, names, n=1, cutoff=0.7)
    if not near:
        return ""
    # The difference may be invisible, like the byte order mark that `csvdecode` leaves in its first column's name.
    return f' Did you mean "{near[0] if near[0].isprintable() else near[0].encode("unicode_escape").decode()}"?'


def _neighbours(name: str, names: list[str]) -> list[str]:
    ordered, reach = sorted(names), _MOST_COMPARED // 8
    place = bisect_right(ordered, name)
    return ordered[max(place - reach, 0) : place + reach]
