"""Progress as plain lines, worded as the peers word them, for pipes and logs."""

from __future__ import annotations

from typing import TextIO

from berm.model.addresses import Address
from berm.model.events import (
    Event,
    Notice,
    PartChanged,
    PartOutput,
    RollbackStarted,
    StepFinished,
    StepOutput,
    StepStarted,
    StepWaiting,
)
from berm.report.line_writer import LineWriter
from berm.report.outline_text import part_line
from berm.report.styling import palette, printable, printable_lines

WORDS = {
    "refresh": ("Refreshing state", "Refresh"),
    "read": ("Reading", "Read"),
    "import": ("Importing", "Import"),
    "create": ("Creating", "Creation"),
    "update": ("Modifying", "Modifications"),
    "delete": ("Destroying", "Destruction"),
    "forget": ("Removing from state", "Removal from state"),
    "open": ("Opening", "Opening"),
    "renew": ("Renewing", "Renewal"),
    "close": ("Closing", "Closing"),
    "invoke": ("Invoking", "Invocation"),
}
"""For each operation: what it is doing, and what is then complete."""


def duration(seconds: float) -> str:
    """As in `7s`, `1m0s` or `1h2m3s`."""
    whole = round(seconds)
    if whole < 60:
        return f"{whole}s"
    hours, minutes = divmod(whole // 60, 60)
    return f"{f'{hours}h' if hours else ''}{minutes}m{whole % 60}s"


def started_line(event: StepStarted) -> str:
    return f"{event.address}: {WORDS[event.operation][0]}...{_identified(event.id)}"


def waiting_line(event: StepWaiting) -> str:
    reason = f" ({printable(event.reason)})" if event.reason else ""
    return f"{event.address}: Still {WORDS[event.operation][0].lower()}... [{duration(event.seconds)} elapsed]{reason}"


def finished_line(event: StepFinished) -> str:
    said = f"{WORDS[event.operation][1]} {'errored' if event.failed else 'complete'}"
    return f"{event.address}: {said} after {duration(event.seconds)}{_identified(event.id)}"


def provisioning_line(event: StepOutput) -> str:
    return f"{event.address}: Provisioning with '{printable(event.source)}'..."


def output_lines(event: StepOutput) -> str:
    prefix = f"{event.address} ({printable(event.source)}): "
    return "\n".join([prefix + line for line in printable_lines(event.line.strip("\n"))])


def announcement(event: Notice | RollbackStarted) -> str:
    if isinstance(event, RollbackStarted):
        return "Rolling back..."
    return "\n".join(printable_lines(event.message))


def day_2_line(event: PartChanged | PartOutput) -> str:
    return part_line(event, duration(event.seconds) if isinstance(event, PartChanged) else "")


def _identified(identifier: str) -> str:
    return f" [{printable(identifier)}]" if identifier else ""


class PlainProgress(LineWriter):
    """A listener, to be used in a `with` block."""

    def __init__(self, stream: TextIO, color: bool) -> None:
        super().__init__(stream)
        self._colors = palette(color)
        self._provisioners: dict[Address, str] = {}

    def __call__(self, event: Event) -> None:
        colors = self._colors
        if type(event) is StepStarted:
            self._say(started_line(event))
        elif type(event) is StepFinished:
            if self._provisioners:
                self._provisioners.pop(event.address, None)
            if event.failed or event.operation != "refresh":
                self._say(finished_line(event), colors.red if event.failed else "")
        elif type(event) is StepWaiting:
            self._say(waiting_line(event))
        elif type(event) is StepOutput:
            if event.address.mode != "action" and self._provisioners.get(event.address) != event.source:
                self._provisioners[event.address] = event.source
                self._say(provisioning_line(event))
            self.write_line(output_lines(event))
        elif isinstance(event, Notice | RollbackStarted):
            self._say(announcement(event), colors.yellow)
        elif isinstance(event, PartChanged | PartOutput) and (line := day_2_line(event)):
            self.write_line(line)

    def _say(self, line: str, tint: str = "") -> None:
        self.write_line(f"{self._colors.bold}{tint}{line}{self._colors.reset}")
