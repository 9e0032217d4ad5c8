"""One apply or rollback from start to end: its journal, its history entry, its outputs, and undoing it if it fails."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Mapping

from berm.diagnostics import BermError, Diagnostics
from berm.engine.applying import Applying
from berm.engine.conditions import as_warnings, stored_form
from berm.engine.history import decode_outputs, encode_outputs, load_run, save_run
from berm.engine.operations import Operations
from berm.engine.planner import INTERRUPTED
from berm.engine.recovery import doubt_diagnostics, settle_by_reading
from berm.engine.runtime import Runtime
from berm.engine.secrets import NewSecrets
from berm.engine.steps import build_tasks
from berm.engine.undo.by_values import substituted
from berm.engine.undo.decisions import Decisions
from berm.engine.undo.forecast import planned_effects, reads_of
from berm.engine.undo.progress import changed_what_existed
from berm.engine.undo.rollback import Rollback
from berm.model.events import ApplyStarted
from berm.model.plans import REPLACEMENTS, Plan
from berm.model.runs import Applied, Counts, Effect, Move, RollbackPlan, Run, Undone
from berm.model.settings import Settings
from berm.model.state import Recording, State, Store, StoredOutput
from berm.values.core import SENSITIVE, Value, is_null, is_wholly_known, traits
from berm.values.marks import bare


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def is_to_be_undone(run: Run, state: State, settings: Settings) -> bool:
    return settings.rollback and run.kind == "apply" and run.status == "failed" and changed_what_existed(run, state)


class Execution:
    def __init__(self, runtime: Runtime, store: Store) -> None:
        self._runtime = runtime
        self._program = runtime.program
        self._context = runtime.context
        self._store = store

    async def apply(
        self, plan: Plan, variables: Mapping[str, Value], guard: NewSecrets | None, continues: str
    ) -> Applied:
        if doubts := doubt_diagnostics(plan.prior, "error"):
            raise BermError(*doubts)
        effects = planned_effects(self._runtime, plan)
        walk = Applying(self._runtime, variables, plan, effects, guard)
        tasks, problems = build_tasks(self._program, plan, walk), walk.problems
        earlier = await asyncio.to_thread(load_run, self._store, continues) if continues else None
        recording = await self._store.begin(plan.prior)
        operations = walk.operations = Operations(self._runtime, recording)
        run = earlier or Run(
            id=recording.id,
            started=now(),
            lineage=recording.state.lineage,
            kind="destroy" if plan.options.mode == "destroy" else "apply",
            counts=Counts(),
            outputs_before=encode_outputs(plan.base.outputs),
        )
        walk.counts, run.status, run.outputs_after = run.counts, "unfinished", b""
        run.effects += effects.values()
        run.moves += _moves(plan)
        run.reads = reads_of(self._program, run.effects)
        recorded, undone = False, None
        try:
            with problems.collecting():
                if run.effects or run.moves:
                    await self._save(run)
                    recorded = True
                steps = sum(1 + (each.action in REPLACEMENTS) for each in plan.changes if each.action != "no-op")
                self._context.listener(ApplyStarted(steps + len(plan.invocations)))
                _forget(effects.values(), run.counts, operations)
                await walk.scheduler.run(tasks)
                if not problems.has_errors and not walk.halted():
                    await walk.invoke_all(None)
            if self._context.interrupt.count and not all(task.done for task in tasks):
                problems += INTERRUPTED
            run.status = (
                "succeeded" if not problems.has_errors else "interrupted" if self._context.interrupt.count else "failed"
            )
            if not operations.journal_failed and is_to_be_undone(run, recording.state, self._context.settings):
                with problems.collecting():
                    await self._save(run)
                    self._runtime.pool.resume_earlier_walk()
                    await settle_by_reading(self._runtime, recording.state, recording.record)
                    steps_back = Decisions(run, recording.state, self._runtime.knowledge).steps()
                    rollback = Rollback(self._runtime, operations)
                    undone = await rollback.run(run, steps_back)
                    _record_undone(run, undone, recording.state, rollback.new_ids.all)
            if undone is None:
                self._conclude(plan, walk, recording.state, failed=problems.has_errors)
                run.outputs_after = encode_outputs(recording.state.outputs)
        finally:
            await walk.ephemerals.close()
            await self._finish(recording, problems, *([run] if recorded else []))
        problems += doubt_diagnostics(recording.state, "warning")
        diagnostics = list(dict.fromkeys(problems))
        return Applied(
            state=recording.state,
            counts=walk.counts,
            diagnostics=diagnostics,
            run_id=run.id if recorded else "",
            rollback=undone,
        )

    async def roll_back(self, plan: RollbackPlan) -> Applied:
        problems, target = Diagnostics(), plan.run
        await self._save(target)  # Beginning drops doubts that were the only record of how far it got.
        recording = await self._store.begin(plan.base)
        rollback = Rollback(self._runtime, Operations(self._runtime, recording))
        run = Run(id=recording.id, started=now(), kind="rollback", counts=rollback.counts, undoes=target.id)
        try:
            undone = await rollback.run(target, plan.steps)
            _record_undone(target, undone, recording.state, rollback.new_ids.all)
            expected = {step.effect.address for step in plan.steps if step.how == "leave"}
            if missed := [each for each in undone if each.result == "left" and each.address not in expected]:
                problems.error(
                    "Rollback incomplete", f"{len(missed)} of its steps did not succeed. They are listed above."
                )
            run.status = "failed" if problems.has_errors else "succeeded"
        finally:
            await self._finish(recording, problems, target, run)
        return Applied(
            state=recording.state, counts=rollback.counts, diagnostics=problems, run_id=run.id, rollback=undone
        )

    async def _save(self, run: Run) -> None:
        await asyncio.to_thread(save_run, self._store, run)

    async def _finish(self, recording: Recording, problems: Diagnostics, *runs: Run) -> None:
        try:
            await recording.finish()
        except BermError as cause:
            problems += cause.diagnostics
            return
        try:
            for run in runs:
                await self._save(run)
        except BermError as cause:
            problems += as_warnings(cause.diagnostics)

    def _conclude(self, plan: Plan, walk: Applying, state: State, failed: bool) -> None:
        for name, change in plan.outputs.items():
            if plan.options.mode == "normal" and change.action != "delete" and name not in walk.root.outputs:
                continue  # The apply failed before it got this far.
            value = bare(marked := walk.root.outputs.get(name, change.after))
            if is_null(value):
                state.outputs.pop(name, None)
            elif is_wholly_known(value):
                state.outputs[name] = StoredOutput(value, change.after_sensitive or bool(traits(marked) & SENSITIVE))
        if plan.options.mode != "destroy":
            state.check_results = stored_form(walk.conditions.results(self._program.nodes))
        elif not failed and not (plan.options.targets or plan.options.excludes):
            state.check_results = None
            walk.operations.write(*((address, None) for address in state.objects if address.mode == "data"))


def _forget(effects: Iterable[Effect], counts: Counts, operations: Operations) -> None:
    for effect in effects:
        counts.imported += effect.imported
        if effect.action == "forget":
            operations.begin(effect.address, "forget", "")
            operations.write((effect.address, None))
            operations.end(effect.address)
            effect.started = True
            counts.forgotten += 1


def _moves(plan: Plan) -> list[Move]:
    moved = {each.address: each.previous_address for each in (*plan.drift, *plan.changes) if each.previous_address}
    return [Move(old, new, plan.base.objects.get(old) if old.type != new.type else None) for new, old in moved.items()]


def _record_undone(run: Run, undone: list[Undone], state: State, new_ids: Mapping[str, str]) -> None:
    is_whole = all(each.result in ("restored", "removed") for each in undone)
    run.status = "rolled back" if is_whole else "partly rolled back"
    earlier = decode_outputs(run.outputs_before)
    left = decode_outputs(run.outputs_after) if run.outputs_after else state.outputs
    # What a later apply made of an output is not this rollback's to take back.
    since = {name for name in (*left, *state.outputs) if left.get(name) != state.outputs.get(name)}
    outputs = {name: each for name, each in earlier.items() if name not in since}
    outputs |= {name: each for name, each in state.outputs.items() if name in since}
    state.outputs = {
        name: StoredOutput(substituted(old.value, new_ids), old.sensitive) for name, old in outputs.items()
    }
