"""Tells of tests as they run, in Terraform's words: as text, or as its stream of JSON messages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from berm.diagnostics import Diagnostic
from berm.model.plans import Plan
from berm.report.json_stream import JsonStream
from berm.report.plan_json import plan_json
from berm.report.plan_text import render_plan
from berm.report.state_views import render_state, state_json
from berm.report.styling import counted, palette
from berm.testing.results import Cleanup, Evidence, FileResult, RunResult, Status, worst


def succeeded(files: Sequence[FileResult]) -> bool:
    """Runs that an interrupt skipped have not succeeded."""
    return all(file.status == "pass" and all(run.status == "pass" for run in file.runs) for file in files)


def _word(status: Status) -> str:
    return "fail" if status == "error" else status


def _counts(files: Sequence[FileResult]) -> Counter[Status]:
    return Counter(run.status for file in files for run in file.runs)


def _conclusion(files: Sequence[FileResult]) -> str:
    counts = _counts(files)
    skipped = f", {counts['skip']} skipped" if counts["skip"] else ""
    verdict = "Success!" if succeeded(files) else "Failure!"
    return f"{verdict} {counts['pass']} passed, {counts['fail'] + counts['error']} failed{skipped}."


def _left_behind(file: FileResult, cleanup: Cleanup) -> str:
    kept = f" Their state is in {cleanup.saved_as}." if cleanup.saved_as else ""
    return f"Berm left resources after executing {file.name}/{cleanup.run}, which need to be cleaned up manually.{kept}"


class TextObserver:
    def __init__(
        self,
        say: Callable[[str], None],
        diagnose: Callable[[Sequence[Diagnostic]], None],
        *,
        color: bool,
        verbose: bool,
    ) -> None:
        self._say = say
        self._diagnose = diagnose
        self._color = color
        self._verbose = verbose

    def found(self, files: Sequence[FileResult], warnings: Sequence[Diagnostic]) -> None:
        self._diagnose(warnings)

    def file_started(self, file: FileResult) -> None:
        self._say(f"{file.name}... in progress")

    def run_started(self, file: FileResult, run: RunResult) -> None:
        """Its line comes with its result."""

    def run_finished(self, file: FileResult, run: RunResult, evidence: Evidence | None) -> None:
        self._say(f'  run "{run.name}"... {self._status(run.status)}')
        if evidence and self._verbose:
            if isinstance(evidence.subject, Plan):
                self._say(render_plan(evidence.subject, evidence.schemas, color=self._color))
            else:
                self._say(f"\n{render_state(evidence.subject, evidence.schemas, self._color)}")
        self._diagnose(run.diagnostics)

    def tearing_down(self, file: FileResult) -> None:
        self._say(f"{file.name}... tearing down")

    def cleaned_up(self, file: FileResult, cleanup: Cleanup) -> None:
        self._diagnose(cleanup.diagnostics)
        if cleanup.left:
            self._say("\n".join([_left_behind(file, cleanup), *(f"  - {address}" for address in cleanup.left)]))

    def file_finished(self, file: FileResult) -> None:
        self._say(f"{file.name}... {self._status(file.status)}")

    def concluded(self, files: Sequence[FileResult]) -> None:
        self._say(f"\n{_conclusion(files)}")

    def _status(self, status: Status) -> str:
        colors = palette(self._color)
        return {"pass": colors.green, "fail": colors.red}.get(_word(status), colors.dim) + _word(status) + colors.reset


class JsonObserver:
    def __init__(self, stream: JsonStream, *, verbose: bool) -> None:
        self._stream = stream
        self._verbose = verbose

    def found(self, files: Sequence[FileResult], warnings: Sequence[Diagnostic]) -> None:
        self._stream.diagnostics(warnings)
        text = f"Found {counted(len(files), 'file')} and {counted(_counts(files).total(), 'run block')}"
        self._send("test_abstract", text, {file.name: [run.name for run in file.runs] for file in files}, {})

    def file_started(self, file: FileResult) -> None:
        self._file(file, "in progress", progress="starting")

    def run_started(self, file: FileResult, run: RunResult) -> None:
        self._run(file, run, "in progress", progress="starting", elapsed=0)

    def run_finished(self, file: FileResult, run: RunResult, evidence: Evidence | None) -> None:
        self._run(file, run, _word(run.status), progress="complete", status=run.status)
        place = _place(file, run.name)
        if evidence and self._verbose:
            if isinstance(evidence.subject, Plan):
                kind, document = "plan", plan_json(evidence.subject, evidence.configuration, evidence.schemas)
            else:
                kind, document = "state", state_json(evidence.subject, evidence.schemas)
            self._send(f"test_{kind}", f"-verbose flag enabled, printing {kind}", msgspec.Raw(document.strip()), place)
        self._stream.diagnostics(run.diagnostics, **place)

    def tearing_down(self, file: FileResult) -> None:
        self._file(file, "tearing down", progress="teardown")

    def cleaned_up(self, file: FileResult, cleanup: Cleanup) -> None:
        place = _place(file, cleanup.run)
        self._stream.diagnostics(cleanup.diagnostics, **place)
        if cleanup.left:
            left = [
                {"instance": each.instance} | ({"deposed_key": each.deposed} if each.deposed else {})
                for each in cleanup.left
            ]
            content = {"failed_resources": left, "state_file": cleanup.saved_as}
            self._send("test_cleanup", _left_behind(file, cleanup), content, place, "error")

    def file_finished(self, file: FileResult) -> None:
        self._file(file, _word(file.status), progress="complete", status=file.status)

    def concluded(self, files: Sequence[FileResult]) -> None:
        counts = _counts(files)
        summary = {
            "status": worst(file.status for file in files),
            "passed": counts["pass"],
            "failed": counts["fail"],
            "errored": counts["error"],
            "skipped": counts["skip"],
        }
        self._send("test_summary", _conclusion(files), summary, {})

    def _file(self, file: FileResult, text: str, **content: Any) -> None:
        self._send("test_file", f"{file.name}... {text}", {"path": file.name, **content}, {"@testfile": file.name})

    def _run(self, file: FileResult, run: RunResult, text: str, **content: Any) -> None:
        content = {"path": file.name, "run": run.name, **content}
        self._send("test_run", f'  "{run.name}"... {text}', content, _place(file, run.name))

    def _send(self, kind: str, text: str, content: object, place: dict[str, str], level: str = "info") -> None:
        self._stream.send(kind, text, level, **place, **{kind: content})


def _place(file: FileResult, run: str) -> dict[str, str]:
    return {"@testfile": file.name, "@testrun": run}
