"""One real run of an agenda: its commands, its applies, and the record of each task that has finished."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import astuple, replace

from berm.diagnostics import BermError, Diagnostics, error
from berm.model.events import PartOutput
from berm.model.plans import REPLACEMENTS, Outline, Plan, PlanOptions
from berm.model.runbooks import Program
from berm.model.runs import Applied, Counts
from berm.runbook.agenda import Agenda
from berm.runbook.commands import run_command
from berm.runbook.inventory import Inventory, put_inventory
from berm.runbook.progress import Attempt, Progress, Result, write_progress
from berm.runbook.scheduler import Finish, Scheduler
from berm.runbook.stage import Request, Stage
from berm.runbook.work import Round, program_line
from berm.sources.runbooks.declaring import address_of, targets_of, with_objects
from berm.sources.runbooks.objects import with_hashes
from berm.sources.runbooks.templates import hide

_DESTRUCTIVE = ("delete", *REPLACEMENTS)


class Performance:
    def __init__(
        self, stage: Stage, preview: Plan, agenda: Agenda, inventory: Inventory, progress: Progress, attempt: Attempt
    ) -> None:
        self.result = Applied(state=stage.read_state(), counts=Counts(), diagnostics=[])
        self._stage = stage
        self._preview = preview
        self._agenda = agenda
        self._inventory = inventory
        self._progress = progress
        self._attempt = attempt
        self._piped: dict[str, dict[str, Result]] = {}
        """By task, until it is recorded as done."""

    def run(self, outline: Outline) -> None:
        context = self._stage.context
        commands = {path: partial(self._command, path) for path, item in self._agenda.items.items() if not item.rounds}
        write_progress(self._stage, self._progress)
        self.save_inventory()
        scheduler = Scheduler(outline, commands, self._record, context.listener, context.interrupt)
        self.result.diagnostics += scheduler.run(self._use_engine)

    def converge(self, request: Request) -> None:
        """Raises `BermError` if the apply fails."""
        applied, result = self._stage.converge(request, self._admit), self.result
        result.state, result.run_id = applied.state, applied.run_id or result.run_id
        result.counts = Counts(*map(sum, zip(astuple(result.counts), astuple(applied.counts), strict=True)))
        result.rollback = applied.rollback
        Diagnostics(applied.diagnostics).raise_errors()
        result.diagnostics += [each for each in applied.diagnostics if each not in result.diagnostics]

    def save_inventory(self) -> None:
        if self._inventory.name:
            state = self._stage.read_state()
            put_inventory(state, self._inventory)
            self._stage.write_state(state)
            self.result.state = state

    def _record(self, path: str) -> None:
        self._attempt.results = self._attempt.results | self._piped.pop(path, {})
        self._attempt.done.append(path)
        write_progress(self._stage, self._progress)

    def _command(self, path: str, must_end: Callable[[], bool]) -> None:
        item, host = self._agenda.items[path], self._stage.host
        task, scene = item.task, item.seeing(self._attempt.results, self.result.state)
        assert isinstance(task, Program)
        secrets = scene.secrets
        arguments, own = program_line(task, scene)
        shown, shown_own = program_line(task, scene.masked()) if secrets else (arguments, own)
        # What a template made of a secret, as by encoding it, is one too.
        hidden = {*secrets, *({*arguments, *own.values()} - {*shown, *shown_own.values()})}

        def say(line: str) -> None:
            self._stage.context.listener(PartOutput(path, hide(line, hidden)))

        environment = {**host.environment, **own}
        text = run_command(arguments, str(host.root), environment, say, must_end, captures=bool(task.pipe))
        if task.pipe:
            is_secret = task.sensitive or hide(text, secrets) != text
            if is_secret and not task.sensitive and not self._stage.may_store_secrets:
                detail = f'The result "{task.pipe}" holds a secret, and would be stored. Set "sensitive: true".'
                raise error("Secret in a result", detail)
            self._piped[path] = {f"{scene.name}/{task.pipe}": Result(text, is_secret)}

    def _use_engine(self, paths: Sequence[str], finish: Finish) -> None:
        """Objects that are ready together go in one apply, since one may not become healthy without another."""
        going: dict[str, Iterator[Round]] = {}
        for path in paths:
            item = self._agenda.items[path]
            assert item.rounds
            going[path] = item.rounds(item.seeing(self._attempt.results, self.result.state), self._read_file)
        while going:
            rounds: dict[str, Round] = {}
            for path, remaining in going.items():
                try:
                    rounds[path] = next(remaining)
                except StopIteration:
                    finish(path, None)
                except BermError as failure:
                    finish(path, failure)
            for together in _compatible(rounds):
                try:
                    self._play([rounds[path] for path in together])
                except BermError as failure:
                    for path in together:
                        del rounds[path]
                        finish(path, failure)
            going = {path: going[path] for path in rounds}

    def _play(self, rounds: Sequence[Round]) -> None:
        if requests := [each.request for each in rounds if each.request]:
            chosen = [each.options.targets for each in requests]
            targets = tuple(target for each in chosen for target in each) if all(chosen) else ()
            self.converge(replace(requests[0], options=replace(requests[0].options, targets=targets)))
            return
        inventory = self._inventory
        put = {key: placed for each in rounds for key, placed in each.put.items()}
        dropped = {key for each in rounds for key in each.drop} - put.keys()
        objects = {key: placed for key, placed in inventory.objects.items() if key not in dropped} | put
        objects |= with_hashes(put, objects)
        module = self._stage.module
        if keys := [*put, *(key for key in dropped if address_of(module, key) in self.result.state.objects)]:
            staged = with_objects(module, self._stage.host, objects)
            self.converge(Request(PlanOptions(targets=targets_of(module, keys)), staged))
        inventory.objects = objects
        inventory.instances |= {name: instance for each in rounds for name, instance in each.installed.items()}
        self.save_inventory()

    def _admit(self, plan: Plan) -> bool:
        """A step is planned anew when its turn comes. It may not destroy what the preview showed as staying."""
        preview = self._preview
        shown = {each.address for each in preview.changes if each.action in _DESTRUCTIVE}
        listed = {address_of(self._stage.module, key) for key in self._agenda.dropped}
        may_lose = preview.options.allow_data_loss or self._stage.context.settings.allow_data_loss
        shown_parts = {(each.address, part.name) for each in preview.changes for part in each.parts if part.loses_data}
        for change in plan.changes:
            address = change.address.with_deposed("")
            is_expected = address in shown or (address in listed and (may_lose or not change.pet))
            if change.action in _DESTRUCTIVE and address in preview.base.objects and not is_expected:
                advice = "Pass -allow-data-loss if that is meant." if address in listed else "Preview it again."
                raise error("Unforeseen deletion", f"This step would now destroy {address}. {advice}", change.span)
            for part in change.parts if change.action == "update" else ():
                if part.loses_data and (address, part.name) not in shown_parts and address in preview.base.objects:
                    detail = f"This step would now destroy {part.name} in {address}. Preview it again."
                    raise error("Unforeseen deletion", detail, part.span or change.span)
        return True

    def _read_file(self, pod: Mapping[str, Any], path: str) -> bytes:
        from berm.runbook.pod_files import read_pod_file

        return read_pod_file(self._stage.host, pod, path)


def _compatible(rounds: Mapping[str, Round]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for path, each in rounds.items():
        request = each.request
        groups.setdefault(repr((request.options.mode, request.variables)) if request else "", []).append(path)
    return list(groups.values())
