"""What an unattended process writes: a line for each change and for each new outcome, as text or JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from berm.engine.execution import now
from berm.model.events import Event, Notice, RollbackStarted, StepFinished, StepOutput
from berm.reconcile.records import Pending
from berm.reconcile.rounds import Outcome
from berm.report.diagnostics import diagnostic_json, render_diagnostics
from berm.report.styling import printable

_CHANGES = ("create", "update", "delete", "import", "forget", "invoke")


class Log:
    def __init__(self, write: Callable[[str], None], as_json: bool = False) -> None:
        self._write = write
        self._as_json = as_json
        self._last_told: object = None

    def say(self, message: str, more: str = "", **fields: Any) -> None:
        """`more` is for people, and `fields` for programs."""
        if self._as_json:
            self._write(msgspec.json.encode({"time": now(), "message": message, **fields}).decode() + "\n")
        else:
            self._write(f"{now()} {printable(message)}\n{more}")

    def event(self, event: Event) -> None:
        if isinstance(event, StepFinished) and event.operation in _CHANGES:
            self.say(f"{event.address}: {event.operation} {'failed' if event.failed else 'done'}")
        elif isinstance(event, StepOutput):
            self.say(f"{event.address} ({event.source}): {event.line}")
        elif isinstance(event, RollbackStarted):
            self.say("Rolling back")
        elif isinstance(event, Notice):
            self.say(event.message)

    def outcome(self, outcome: Outcome) -> None:
        """A quiet round that only repeats the last one is not told again."""
        gist = (outcome.result, outcome.revision, outcome.message, outcome.pending, outcome.drifted, outcome.unchecked)
        if gist == self._last_told and outcome.result != "applied" and not outcome.failed:
            return
        self._last_told = gist
        revision = f" at {outcome.revision[:12]}" if outcome.revision else ""
        more = "".join(f"  drifted: {printable(address)}\n" for address in outcome.drifted)
        more += "".join(f"  not checked: {printable(name)}\n" for name in outcome.unchecked)
        more += render_pending(outcome.pending) if outcome.pending else ""
        self.say(
            f"{outcome.result.capitalize()}{revision}. {outcome.message}".strip(),
            more + render_diagnostics(outcome.diagnostics, color=False),
            result=outcome.result,
            revision=outcome.revision,
            drifted=outcome.drifted,
            unchecked=outcome.unchecked,
            pending=outcome.pending,
            diagnostics=[diagnostic_json(each) for each in outcome.diagnostics],
        )


def render_pending(pending: Pending) -> str:
    lines = [
        f"{step.action} {step.address}{' (holds data)' * step.pet}{': ' * bool(step.attributes)}"
        + ", ".join(step.attributes)
        for step in pending.steps
    ]
    return "".join(f"  {printable(line)}\n" for line in [*lines, f"The plan to approve is {pending.id}."])
