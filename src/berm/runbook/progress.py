"""How far each unfinished plan has got, kept beside the state. Parameters appear in it only as digests."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping

import msgspec
from msgspec import Struct, field

from berm.diagnostics import error
from berm.model.runbooks import Runbook
from berm.runbook.stage import Stage

FORMAT_VERSION = 1
OF_APPLY = "apply"
"""The key of whichever plan an apply or a destroy chose. A plan that was run by name has `run NAME`."""
_NOTE = "plans"


class Result(Struct, frozen=True):
    text: str
    sensitive: bool = False


class Attempt(Struct, kw_only=True):
    started: str
    inputs: dict[str, str]
    """It can be resumed only while these digests are the same."""
    done: list[str] = []
    results: dict[str, Result] = {}


class Progress(Struct, kw_only=True):
    version: int = FORMAT_VERSION
    salt: bytes = field(default_factory=lambda: os.urandom(16))
    attempts: dict[str, Attempt] = {}
    applied: dict[str, str] = {}
    """For a plans file: the digest of each immutable or triggering parameter at the last apply."""

    def digests(self, runbook: Runbook, values: Mapping[str, str]) -> dict[str, str]:
        return {name: self._digest(value, runbook.parameters[name].sensitive) for name, value in values.items()}

    def _digest(self, value: str, is_secret: bool) -> str:
        if is_secret:
            return hashlib.scrypt(value.encode(), salt=self.salt, n=1 << 14, r=8, p=1, dklen=16).hex()
        return hashlib.sha256(self.salt + value.encode()).hexdigest()[:32]


def read_progress(stage: Stage) -> Progress:
    document = stage.read_note(_NOTE)
    try:
        progress = Progress() if document is None else msgspec.json.decode(document, type=Progress)
        if progress.version == FORMAT_VERSION:
            return progress
    except msgspec.DecodeError:
        pass
    raise error("Unreadable plan progress", "A newer Berm wrote the record of day-2 plans. Upgrade Berm.")


def write_progress(stage: Stage, progress: Progress) -> None:
    stage.write_note(_NOTE, msgspec.json.encode(progress) if progress.attempts or progress.applied else None)
