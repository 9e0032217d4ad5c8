"""Progress on a terminal: finished steps scroll by above a panel of what is running. The only user of rich."""

from __future__ import annotations

import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from berm.model.addresses import Address
from berm.model.events import (
    ApplyStarted,
    Event,
    Notice,
    OutlineStarted,
    PartChanged,
    PartOutput,
    RollbackStarted,
    StepFinished,
    StepOutput,
    StepStarted,
    StepWaiting,
)
from berm.model.plans import Outline
from berm.report.background import Background
from berm.report.outline_text import live_tree
from berm.report.progress import WORDS, announcement, day_2_line, duration, finished_line, output_lines
from berm.report.styling import palette, printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_FRAME_SECONDS = 0.1
_QUIET_FRAMES = 3
"""A run that ends within these never shows the panel, nor pays for importing rich."""
_LAST_FRAME_SECONDS = 1
_MAX_ROWS = 12
_TINTS = {"pending": "dim", "running": "cyan", "done": "green", "failed": "red", "stopped": "yellow"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class LiveProgress(Background):
    """A listener, to be used in a `with` block. An event is only queued: one thread draws, ten times a second."""

    def __init__(self, stream: TextIO, color: bool) -> None:
        super().__init__()
        self._stream = stream
        self._color = color
        self._events: deque[tuple[float, Event]] = deque()
        self._running: dict[tuple[Address, str], tuple[float, str]] = {}
        self._done = self._failed = 0
        self._total: int | None = None
        self._outline: Outline | None = None
        self._statuses: dict[str, str] = {}

    def notify(self, message: str, *, is_last: bool) -> bool:
        """For a signal handler, whose own writing would leave a copy of the panel behind. False if none is drawn."""
        if self._thread is None or not self._thread.is_alive() or self._closing.is_set():
            return False
        self(Notice(message))
        if is_last:
            self._closing.set()
            self._thread.join(_LAST_FRAME_SECONDS)
        return True

    def __call__(self, event: Event) -> None:
        self._events.append((time.monotonic(), event))

    def _run(self) -> None:
        self._began = time.monotonic()
        with suppress(OSError):  # A terminal that has gone away must not end an apply.
            for _ in range(_QUIET_FRAMES):
                if self._closing.wait(_FRAME_SECONDS):
                    break
                self._write(self._take_events())
            else:
                self._animate()
            self._write(self._take_events())

    def _animate(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.segment import Segment, Segments

        console = Console(file=self._stream, color_system="standard" if self._color else None)
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        ) as live:
            console.show_cursor()  # It would stay hidden if Berm were killed.
            while not self._closing.wait(_FRAME_SECONDS):
                lines = self._take_events()
                live.update(self._panel(console), refresh=not lines)
                if lines:
                    console.print(Segments([Segment(lines)]), end="", crop=False)
                    live.refresh()

    def _write(self, lines: str) -> None:
        self._stream.write(lines)
        self._stream.flush()

    def _take_events(self) -> str:
        """Bring the counts up to date, and return the lines that stay on the screen."""
        lines = [self._take(*self._events.popleft()) for _ in range(len(self._events))]
        return "".join([f"{line}\n" for line in lines if line])

    def _take(self, moment: float, event: Event) -> str:
        colors = palette(self._color)
        if type(event) is StepStarted:
            self._running[event.address, event.operation] = moment, ""
        elif type(event) is StepWaiting:
            self._running[event.address, event.operation] = moment - event.seconds, event.reason
        elif type(event) is StepFinished:
            self._running.pop((event.address, event.operation), None)
            if event.address.mode != "ephemeral":
                self._failed += event.failed
                self._done += not event.failed
            if event.failed:
                return f"{colors.red}✗ {finished_line(event)}{colors.reset}"
            if event.operation != "refresh":
                return f"{colors.green}✓{colors.reset} {finished_line(event)}"
        elif type(event) is StepOutput:
            return output_lines(event)
        elif type(event) is OutlineStarted:
            self._outline, self._statuses = event.outline, {}
        elif type(event) is PartOutput:
            return day_2_line(event)
        elif type(event) is PartChanged:
            self._statuses[event.path] = event.status
            return "" if event.status == "running" else day_2_line(event)
        elif isinstance(event, ApplyStarted | RollbackStarted):
            self._total, self._done, self._failed = event.steps, 0, 0
        if isinstance(event, Notice | RollbackStarted):
            return f"{colors.yellow}{announcement(event)}{colors.reset}"
        return ""

    def _panel(self, console: Console) -> Text:
        from rich.text import Text

        now = time.monotonic()
        spinner = _SPINNER[int(now / _FRAME_SECONDS) % len(_SPINNER)]
        panel = Text(no_wrap=True, overflow="ellipsis")
        tree = live_tree(self._outline, self._statuses, spinner, console.height * 2 // 3) if self._outline else []
        for line, status in tree:
            panel.append(f"{line}\n", _TINTS[status])
        rows = max(min(_MAX_ROWS, console.height - 3 - len(tree)), 0)
        for (address, operation), (began, reason) in list(self._running.items())[:rows]:
            panel.append(f"{spinner} {duration(now - began):>6} ", "cyan")
            panel.append(f"{address}: {WORDS[operation][0]}...")
            panel.append(f" {printable(reason)}\n" if reason else "\n", "yellow")
        if tree:
            return panel.append(f"[{duration(now - self._began)} elapsed]", "bold")
        counts = [f"{self._done} done", f"{len(self._running)} running"]
        if self._total is not None:
            counts.append(f"{max(self._total - self._done - self._failed - len(self._running), 0)} waiting")
        if self._failed:
            counts.append(f"{self._failed} failed")
        return panel.append(f"{', '.join(counts)} [{duration(now - self._began)} elapsed]", "bold")
