"""Runs a directory's test files one after another, and destroys what each made, last state first."""

from __future__ import annotations

import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics
from berm.engine.context import Interrupt
from berm.engine.execution import now
from berm.install.files import explaining
from berm.model.addresses import Address
from berm.model.state import State
from berm.sources.terraform.test_files import Run, TestFile
from berm.store.files import write_file
from berm.store.journal import new_run_id
from berm.store.snapshots import make_snapshot
from berm.testing.assertions import ASSERTION_FAILED
from berm.testing.memory import MemoryStore
from berm.testing.mocks import Validators
from berm.testing.results import Cleanup, FileResult, Observer, RunResult
from berm.testing.trial import Trial
from berm.values.core import Value
from berm.workspace.suite import Suite
from berm.workspace.workspace import Workspace


def run_tests(workspace: Workspace, observer: Observer, only: Sequence[str] = ()) -> list[FileResult]:
    """`only` are file names. Raises `BermError` if no test can start. The workspace's own state is never touched."""
    suite = Suite(workspace.directory)
    files, runner = suite.files(), workspace.runner
    warnings = Diagnostics(workspace.directory.take_warnings())
    if only:
        wanted = {posixpath.normpath(name) for name in only}
        files = [file for file in files if file.name in wanted]
        report = warnings.warn if files else warnings.error  # A mistyped filter must not pass.
        for name in sorted(wanted - {file.name for file in files}):
            report("Unknown test file", f"There is no test file {name}. Its path starts at the root module.")
        warnings.raise_errors()
    elif not files:
        warnings.warn("No test files", "This directory and its test directory have no .tftest.hcl file.")
    results = [FileResult(file.name, [RunResult(run.name) for run in file.runs]) for file in files]
    observer.found(results, warnings)
    runner.run(_Session(workspace, suite, observer).run(files, results))
    observer.concluded(results)
    return results


class _Session:
    def __init__(self, workspace: Workspace, suite: Suite, observer: Observer) -> None:
        context = workspace.runner.context
        self._workspace = workspace
        self._suite = suite
        self._observer = observer
        self._context = replace(
            context, listener=lambda event: None, settings=replace(context.settings, rollback=False)
        )
        self._validators = Validators(context.providers)

    async def run(self, files: Sequence[TestFile], results: Sequence[FileResult]) -> None:
        try:
            for file, result in zip(files, results, strict=True):
                await self._file(file, result)
        finally:
            await self._validators.close()

    async def _file(self, file: TestFile, result: FileResult) -> None:
        stores: dict[str, MemoryStore] = {}
        outputs: dict[str, Value] = {}
        trials: list[Trial] = []
        self._observer.file_started(result)
        try:
            for run, outcome in zip(file.runs, result.runs, strict=True):
                if result.status == "error" or self._context.interrupt.count:
                    outcome.status = "skip"
                    self._observer.run_finished(result, outcome, None)
                    continue
                self._observer.run_started(result, outcome)
                store = stores.setdefault(run.state_key, MemoryStore())
                trial = await self._run(file, run, outcome, store, outputs, trials)
                self._observer.run_finished(result, outcome, trial.evidence if trial else None)
        finally:
            await self._tear_down(result, trials)
        self._observer.file_finished(result)

    async def _run(
        self,
        file: TestFile,
        run: Run,
        outcome: RunResult,
        store: MemoryStore,
        outputs: dict[str, Value],
        trials: list[Trial],
    ) -> Trial | None:
        outcome.started, began = now(), time.monotonic()
        trial, problems = None, Diagnostics()
        with problems.collecting():
            trial = Trial(self._suite, self._validators, file, run, store, outputs)
            trials.append(trial)
            outputs[run.name] = await trial.execute(self._context)
        outcome.diagnostics = list(dict.fromkeys([*(trial.problems if trial else ()), *problems]))
        errors = {each.summary for each in outcome.diagnostics if each.severity == "error"}
        outcome.status = "pass" if not errors else "fail" if errors == {ASSERTION_FAILED} else "error"
        outcome.seconds = time.monotonic() - began
        return trial

    async def _tear_down(self, result: FileResult, trials: Sequence[Trial]) -> None:
        """Each state is destroyed with the configuration of the last run that applied to it."""
        last: dict[str, Trial] = {}
        for trial in reversed(trials):
            if trial.has_applied:
                last.setdefault(trial.run.state_key, trial)
        try:
            self._observer.tearing_down(result)
        finally:
            for trial in last.values():
                result.cleanups.append(await self._clean_up(trial))
        for cleanup in result.cleanups:
            self._observer.cleaned_up(result, cleanup)

    async def _clean_up(self, trial: Trial) -> Cleanup:
        cleanup = Cleanup(trial.run.name)
        try:
            if _left(trial.store.state) and self._context.interrupt.count < 2:
                with self._heeding_second_interrupt() as interrupt:
                    cleanup.diagnostics += await trial.destroy(replace(self._context, interrupt=interrupt))
        finally:
            if left := _left(trial.store.state):
                cleanup.left = left
                try:
                    cleanup.saved_as = self._save(trial.store.state)
                except BermError as cause:
                    cleanup.diagnostics += cause.diagnostics
        return cleanup

    @contextmanager
    def _heeding_second_interrupt(self) -> Iterator[Interrupt]:
        """The first interrupt ends the tests, and only the second one their cleanup."""
        outer, inner = self._context.interrupt, Interrupt()

        def pass_on() -> None:
            while outer.count >= 2 and inner.count < 2:
                inner.request()

        outer.watchers.append(pass_on)
        try:
            yield inner
        finally:
            outer.watchers.remove(pass_on)

    def _save(self, state: State) -> str:
        root = self._workspace.directory.root
        names = (f"errored_test{f'.{number}' if number > 1 else ''}.tfstate" for number in count(1))
        name = next(name for name in names if not (root / name).exists())
        stamped = replace(state, lineage=new_run_id(), serial=1)
        with explaining("Failed to save the test's state"):
            write_file(root / name, make_snapshot(stamped, self._workspace.storage.encryption.state).data)
        return name


def _left(state: State) -> list[Address]:
    addresses = {*state.objects, *(doubt.address for doubt in state.doubts.values())}
    return sorted((address for address in addresses if address.mode == "managed"), key=Address.sort_key)
