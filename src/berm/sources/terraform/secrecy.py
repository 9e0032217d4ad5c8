"""Errors about a variable's value that do not give the value away."""

from __future__ import annotations

from berm.diagnostics import Diagnostic, SourceFile, Span
from berm.values.core import BadValue

_NOTICE = "(not shown: this line may hold a sensitive value)"


def withheld(problem: Diagnostic) -> Diagnostic:
    """The same problem at the same file and line, but with a notice for renderers to quote in place of the line."""
    span = problem.span
    if span is not None:
        text = "\n" * (span.line - 1) + _NOTICE
        span = Span(SourceFile(span.source.name, text), span.line - 1, len(text))
    return Diagnostic(problem.summary, problem.detail, span, problem.severity)


def misfit(failure: BadValue, is_secret: bool) -> str:
    """Why a value does not fit a type. The path to the part at fault is left out for a secret, as it quotes keys."""
    return failure.message if is_secret else str(failure)
