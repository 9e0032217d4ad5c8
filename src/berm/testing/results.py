"""What came of each test file and run, and whom to tell as it happens."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from berm.diagnostics import Diagnostic
from berm.model.addresses import Address
from berm.model.declarations import Configuration
from berm.model.plans import Plan
from berm.model.schemas import Schemas
from berm.model.state import State

Status = Literal["pending", "skip", "pass", "fail", "error"]
"""`fail` is a false assertion, after which the file goes on; after an `error` the rest of it is skipped."""
_BEST_FIRST: tuple[Status, ...] = ("pending", "skip", "pass", "fail", "error")


class Evidence(Struct, frozen=True):
    """What `-verbose` shows of a run."""

    subject: Plan | State
    configuration: Configuration
    schemas: Schemas


class RunResult(Struct):
    name: str
    status: Status = "pending"
    diagnostics: list[Diagnostic] = []
    started: str = ""
    seconds: float = 0


class Cleanup(Struct):
    """Of one state."""

    run: str
    diagnostics: list[Diagnostic] = []
    left: list[Address] = []
    saved_as: str = ""


class FileResult(Struct):
    name: str
    runs: list[RunResult]
    cleanups: list[Cleanup] = []

    @property
    def status(self) -> Status:
        if any(cleanup.left for cleanup in self.cleanups):
            return "error"
        return worst(run.status for run in self.runs) if self.runs else "pass"


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_BEST_FIRST.index, default="pending")


class Observer(Protocol):
    def found(self, files: Sequence[FileResult], warnings: Sequence[Diagnostic]) -> None: ...
    def file_started(self, file: FileResult) -> None: ...
    def run_started(self, file: FileResult, run: RunResult) -> None: ...
    def run_finished(self, file: FileResult, run: RunResult, evidence: Evidence | None) -> None: ...
    def tearing_down(self, file: FileResult) -> None: ...
    def cleaned_up(self, file: FileResult, cleanup: Cleanup) -> None: ...
    def file_finished(self, file: FileResult) -> None: ...
    def concluded(self, files: Sequence[FileResult]) -> None: ...
