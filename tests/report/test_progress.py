import io
import json
import os
import threading

import pytest

from berm.diagnostics import warning
from berm.model.address_parsing import parse_address
from berm.model.events import ApplyStarted, Notice, RollbackStarted, StepFinished, StepOutput, StepStarted, StepWaiting
from berm.model.state import StoredOutput
from berm.report.json_stream import JsonStream
from berm.report.live_progress import LiveProgress
from berm.report.progress import PlainProgress
from berm.report.summary import Summary
from tests.report.samples import change, plan, thing

A = parse_address("module.m.test_thing.a[0]")
EVENTS = [
    StepStarted(A, "refresh", "id=1"),
    StepFinished(A, "refresh", 0.1, "id=1"),
    ApplyStarted(1),
    StepStarted(A, "create"),
    StepWaiting(A, "create", 10.02, "throttled"),
    StepOutput(A, "local-exec", "hi\x1b[2J"),
    StepFinished(A, "create", 61.2, "id=2"),
    RollbackStarted(1),
    StepFinished(A, "delete", 0, failed=True),
    Notice("Stopping."),
]


def run(listener):
    with listener:
        for event in EVENTS:
            listener(event)


def test_plain_lines():
    stream = io.StringIO()
    run(PlainProgress(stream, False))
    assert stream.getvalue().replace(str(A), "A").splitlines() == [
        "A: Refreshing state... [id=1]",
        "A: Creating...",
        "A: Still creating... [10s elapsed] (throttled)",
        "A: Provisioning with 'local-exec'...",
        "A (local-exec): hi\\x1b[2J",
        "A: Creation complete after 1m1s [id=2]",
        "Rolling back...",
        "A: Destruction errored after 0s",
        "Stopping.",
    ]


def test_a_line_reaches_a_pipe_before_the_next_event():
    reading, writing = os.pipe()
    with open(reading) as reader, open(writing, "w") as writer, PlainProgress(writer, False) as progress:
        progress(Notice("Now."))
        assert reader.readline() == "Now.\n"


@pytest.mark.parametrize("listener", [PlainProgress, LiveProgress])
def test_a_broken_stream_does_not_stop_the_run(listener):
    class Broken(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    run(listener(Broken(), False))


def test_live_panel(monkeypatch):
    drawn = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "0 done, 1 running, 2 waiting" in text:
                drawn.set()
            return super().write(text)

    monkeypatch.setenv("TERM", "xterm")
    terminal = Terminal()
    with LiveProgress(terminal, False) as progress:
        for event in (ApplyStarted(3), StepStarted(A, "create"), StepWaiting(A, "create", 10, "[red]slow")):
            progress(event)
        assert drawn.wait(30)
        progress(StepFinished(A, "create", 11))
    assert f"{A}: Creating... [red]slow" in terminal.getvalue()
    assert terminal.getvalue().endswith(f"✓ {A}: Creation complete after 11s\n")


def test_json_stream():
    stream = io.StringIO()
    ui = JsonStream(stream)
    ui.version()
    ui.plan(plan(change("create-delete", thing(id="1"), thing(id="2"), reason="replace_because_tainted")))
    run(ui)
    ui.summary(Summary(add=1), "apply")
    ui.outputs({"secret": StoredOutput("hunter2", True)})
    ui.diagnostics([warning("Old")])
    messages = [json.loads(line) for line in stream.getvalue().splitlines()]
    assert " ".join(message["type"] for message in messages) == (
        "version planned_change change_summary refresh_start refresh_complete apply_start apply_progress "
        "provision_start provision_progress provision_complete apply_complete log apply_errored log "
        "change_summary outputs diagnostic"
    )
    last = {message["type"]: message for message in messages}
    assert last["planned_change"]["change"].items() >= {"action": "replace", "reason": "tainted"}.items()
    assert last["apply_complete"]["hook"] == {
        "resource": {
            "addr": "module.m.test_thing.a[0]",
            "module": "module.m",
            "resource": "test_thing.a[0]",
            "implied_provider": "test",
            "resource_type": "test_thing",
            "resource_name": "a",
            "resource_key": 0,
        },
        "action": "create",
        "id_key": "id",
        "id_value": "2",
        "elapsed_seconds": 61,
    }
    assert last["change_summary"]["@message"] == "Apply complete! Resources: 1 added, 0 changed, 0 destroyed."
    assert last["outputs"]["outputs"] == {"secret": {"sensitive": True, "type": "string"}}
    assert last["diagnostic"]["@level"] == "warn"
