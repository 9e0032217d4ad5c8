"""The two ways to tell of a run: text for people, and the stream of JSON messages that `-json` asks for."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from berm.cli.terminal import Terminal
    from berm.diagnostics import Diagnostic
    from berm.model.events import Event
    from berm.model.plans import Plan
    from berm.model.runs import Applied, Undone
    from berm.model.state import StoredOutput
    from berm.report.live_progress import LiveProgress
    from berm.report.summary import Summary
    from berm.workspace.workspace import Workspace

Operation = Literal["apply", "destroy"]


class Progress(Protocol):
    def __call__(self, event: Event) -> None: ...
    def __enter__(self) -> object: ...
    def __exit__(self, *_: object) -> None: ...


class View(Protocol):
    @property
    def progress(self) -> Progress: ...
    def say(self, text: str) -> None: ...
    def success(self, text: str) -> None: ...
    def diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None: ...
    def plan(self, plan: Plan, workspace: Workspace) -> None: ...
    def summary(self, summary: Summary, operation: Operation) -> None: ...
    def outputs(self, outputs: Mapping[str, StoredOutput]) -> None: ...
    def undone(self, undone: Sequence[Undone]) -> None: ...


class TextView:
    def __init__(self, terminal: Terminal, concise: bool, compact_warnings: bool, reveal: bool = False) -> None:
        self._terminal = terminal
        self._concise = concise
        self._reveal = reveal
        self._compact_warnings = compact_warnings
        self._progress: Progress | None = None
        self._live: LiveProgress | None = None

    @property
    def progress(self) -> Progress:
        if self._progress is None:
            if self._terminal.is_live:
                from berm.report.live_progress import LiveProgress

                self._progress = self._live = LiveProgress(sys.stdout, self._terminal.color)
            else:
                from berm.report.progress import PlainProgress

                self._progress = PlainProgress(sys.stdout, self._terminal.color)
        return self._progress

    def notify(self, message: str, *, is_last: bool) -> bool:
        """Show it above the live progress. False if there is none."""
        return self._live is not None and self._live.notify(message, is_last=is_last)

    def say(self, text: str) -> None:
        self._terminal.line(text)

    def success(self, text: str) -> None:
        self._terminal.success(text)

    def diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        """As in the peers, warnings go to the standard output and errors to the standard error."""
        if not diagnostics:
            return
        from berm.report.diagnostics import render_diagnostics

        terminal = self._terminal
        errors = [item for item in diagnostics if item.severity == "error"]
        if warnings := [item for item in diagnostics if item.severity != "error"]:
            compact = self._compact_warnings and not errors
            terminal.write(render_diagnostics(warnings, color=terminal.color, compact_warnings=compact))
        if errors:
            terminal.write_error(render_diagnostics(errors, color=terminal.error_color))

    def plan(self, plan: Plan, workspace: Workspace) -> None:
        from berm.report.plan_text import render_plan, revealed

        schemas = workspace.schemas(plan.base)
        shown = revealed(plan) if self._reveal else plan
        self._terminal.write(render_plan(shown, schemas, color=self._terminal.color, concise=self._concise))

    def summary(self, summary: Summary, operation: Operation) -> None:
        self.success(f"\n{summary.line(operation)}")

    def outputs(self, outputs: Mapping[str, StoredOutput]) -> None:
        if outputs:
            from berm.report.state_views import render_outputs

            self.success("\nOutputs:\n")
            self._terminal.write(render_outputs(outputs, self._reveal))

    def undone(self, undone: Sequence[Undone]) -> None:
        from berm.report.undo_text import render_undone

        self._terminal.write(render_undone(undone, color=self._terminal.color))


class JsonView:
    def __init__(self) -> None:
        from berm.report.json_stream import JsonStream

        self.progress = JsonStream(sys.stdout)
        self.progress.version()

    def say(self, text: str) -> None:
        self.progress.log(text.strip())

    success = say

    def diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.progress.diagnostics(diagnostics)

    def plan(self, plan: Plan, workspace: Workspace) -> None:
        with self.progress:
            self.progress.plan(plan)

    def summary(self, summary: Summary, operation: Operation) -> None:
        self.progress.summary(summary, operation)

    def outputs(self, outputs: Mapping[str, StoredOutput]) -> None:
        self.progress.outputs(outputs)

    def undone(self, undone: Sequence[Undone]) -> None:
        self.progress.undone(undone)


def show_applied(view: View, applied: Applied, operation: Operation, invoked: int = 0) -> int:
    """Returns the exit code."""
    from berm.report.summary import Summary

    view.diagnostics(applied.diagnostics)
    counts = applied.counts
    if applied.rollback is not None:
        view.undone(applied.rollback)
    elif (
        applied.failed
        and operation == "apply"
        and applied.run_id
        and (counts.added or counts.changed or counts.destroyed)
    ):
        view.say(f"\nWhat this apply did has been kept. To undo it, run: berm rollback {applied.run_id}")
    if applied.failed:
        return 1
    summary = Summary(
        add=counts.added,
        change=counts.changed,
        remove=counts.destroyed,
        imports=counts.imported,
        forget=counts.forgotten,
        invoke=invoked,
    )
    view.summary(summary, operation)
    if operation == "apply":
        view.outputs(applied.state.outputs)
    return 0
