"""Turns an evaluation's problems into diagnostics that show the values involved, and never a secret."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeAlias

from berm.diagnostics import Diagnostic
from berm.hcl.ast import Node
from berm.hcl.quoting import quote
from berm.lang.frames import Failure, Frame, Problem, Run
from berm.values.core import SENSITIVE, Marked, Value, type_of
from berm.values.numbers import format_number
from berm.values.types import DYNAMIC, Null, Unknown

Mention: TypeAlias = list[tuple[Node, Run]]
"""A name and each longer traversal of it (`var.tags`, `var.tags.Name`), with the code that looks each up."""

_MAX_SHOWN_LENGTH = 80
_MAX_PROBLEMS = 50


def explained(problems: Iterable[Problem], mentions: list[Mention], frame: Frame) -> Iterator[Diagnostic]:
    for node, summary, detail in islice(problems, _MAX_PROBLEMS):
        text = detail if isinstance(detail, str) else detail()
        yield Diagnostic(summary, text, node.span, values=involved(node, mentions, frame))


def involved(node: Node, mentions: list[Mention], frame: Frame) -> tuple[tuple[str, str], ...]:
    found = {}
    for mention in mentions:
        whole = mention[-1][0]
        if whole.source is node.source and whole.start < node.end and node.start < whole.end:
            for part, run in reversed(mention):
                # KeyError: a variable of a loop that never began.
                with suppress(Failure, KeyError):
                    found[part.span.text] = describe(run(frame))
                    break
    return tuple(sorted(found.items()))


def describe(value: Value) -> str:
    if type(value) is Marked:
        return "has a sensitive value" if value.marks & SENSITIVE else "has an ephemeral value"
    if type(value) is Null:
        return "is null"
    if type(value) is Unknown:
        sort = "" if value.type is DYNAMIC else f"a {value.type.friendly_name}, "
        return f"is {sort}known only after apply"
    if isinstance(value, list | dict):
        name = type_of(value).friendly_name
        noun = "attribute" if name == "object" else "element"
        return f"is {name} with {len(value)} {noun}{'' if len(value) == 1 else 's'}" if value else f"is empty {name}"
    if isinstance(value, str):
        return f"is {quote(value[:_MAX_SHOWN_LENGTH])}{'...' if len(value) > _MAX_SHOWN_LENGTH else ''}"
    return f"is {str(value).lower() if isinstance(value, bool) else format_number(value)}"
