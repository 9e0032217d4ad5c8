"""Why a change is planned, as a tree that leads from the change back to its origins. It holds no secret."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from berm.diagnostics import Span

CauseKind = Literal[
    "change", "attribute", "drift", "edit", "variable", "local", "argument", "output", "data", "instances", "rule"
]


class Cause(Struct):
    kind: CauseKind
    subject: str
    text: str
    """Continues a sentence that starts with the subject."""
    span: Span | None = None
    certain: bool = True
    """False if it only could have changed: no state records the last apply's variables or expressions."""
    causes: list[Cause] = []
