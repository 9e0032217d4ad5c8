"""The peers' machine-readable interface (`-json`): one JSON message a line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, TextIO

import msgspec

from berm.diagnostics import Diagnostic
from berm.model.addresses import Address, key_suffix, show_module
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
from berm.model.plans import REPLACEMENTS, Change, Plan
from berm.model.runs import Undone
from berm.model.state import StoredOutput
from berm.report import progress
from berm.report.diagnostics import diagnostic_json
from berm.report.json_values import Entry, output_entry
from berm.report.line_writer import LineWriter
from berm.report.outline_text import outline_json
from berm.report.summary import Summary, is_shown, summarize
from berm.version import OPENTOFU_VERSION, VERSION

_FAMILIES = {"refresh": "refresh", "invoke": "action"} | dict.fromkeys(("open", "renew", "close"), "ephemeral_op")
_REASONS = {
    "replace_because_tainted": "tainted",
    "replace_by_request": "requested",
    "replace_because_cannot_update": "cannot_update",
    "replace_by_triggers": "replace_triggered_by",
}


class JsonStream(LineWriter):
    """A listener. In a `with` block, messages are written in batches; outside one, at once."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._provisioners: dict[Address, str] = {}

    def version(self) -> None:
        """The first message of a stream."""
        peer = OPENTOFU_VERSION
        self.send("version", f"Berm {VERSION}", berm=VERSION, terraform=peer, tofu=peer, ui="1.2")

    def log(self, message: str) -> None:
        self.send("log", message)

    def diagnostics(self, diagnostics: Iterable[Diagnostic], **place: str) -> None:
        for item in diagnostics:
            level = "error" if item.severity == "error" else "warn"
            self.send(
                "diagnostic",
                f"{item.severity.title()}: {item.summary}",
                level,
                **place,
                diagnostic=diagnostic_json(item),
            )

    def plan(self, plan: Plan) -> None:
        """Drift, changes, their summary and the output changes. The plan's diagnostics are sent separately."""
        for change in plan.drift:
            if change.action != "no-op" or plan.options.mode == "refresh-only":
                entry = _change(change)
                self.send("resource_drift", f"{change.address}: Drift detected ({entry['action']})", change=entry)
        for change in filter(is_shown, plan.changes):
            entry = _change(change)
            self.send("planned_change", f"{change.address}: Plan to {entry['action']}", change=entry)
        for invocation in plan.invocations:
            entry = {"action_addr": _action(invocation.action)}
            self.send("planned_action_invocation", f"planned action invocation: {invocation.action}", invocation=entry)
        if plan.outline:
            self.send("day2_plan", plan.outline.headline, outline=outline_json(plan.outline))
        for deferral in plan.deferred:
            self.log(f"{deferral.address}: Deferred: {deferral.reason}")
        self.summary(summarize(plan), "plan")
        outputs = {
            name: {"sensitive": output.after_sensitive, "action": output.action.replace("-", "")}
            for name, output in sorted(plan.outputs.items())
        }
        if outputs:
            self.send("outputs", f"Outputs: {len(outputs)}", outputs=outputs)

    def summary(self, summary: Summary, operation: Literal["plan", "apply", "destroy"]) -> None:
        changes = {
            "add": summary.add,
            "change": summary.change,
            "import": summary.imports,
            "remove": summary.remove,
            "forget": summary.forget,
            "action_invocation": summary.invoke,
            "operation": operation,
        }
        self.send("change_summary", summary.line(operation), changes=changes)

    def outputs(self, outputs: Mapping[str, StoredOutput]) -> None:
        entries = {name: output_entry(outputs[name]) for name in sorted(outputs)}
        for entry in entries.values():
            if entry["sensitive"]:
                del entry["value"]
        self.send("outputs", f"Outputs: {len(entries)}", outputs=entries)

    def undone(self, undone: Iterable[Undone]) -> None:
        with self:
            for each in undone:
                result = {"resource": _resource(each.address), "result": each.result, "reason": each.reason}
                self.send("rollback_result", f"{each.address}: {each.result}", rollback=result)

    def __call__(self, event: Event) -> None:
        if type(event) is StepStarted:
            self._step(event, "start", progress.started_line(event), _identifier(event.id))
        elif type(event) is StepWaiting:
            fields = {"elapsed_seconds": round(event.seconds)} | ({"reason": event.reason} if event.reason else {})
            if event.operation != "refresh":
                self._step(event, "progress", progress.waiting_line(event), fields)
        elif type(event) is StepFinished:
            self._end_provisioner(event.address, event.failed)
            fields = _identifier(event.id) | {"elapsed_seconds": round(event.seconds)}
            if not (event.failed and event.operation == "refresh"):
                self._step(event, "errored" if event.failed else "complete", progress.finished_line(event), fields)
        elif type(event) is StepOutput:
            self._output(event)
        elif isinstance(event, Notice | RollbackStarted):
            self.log(progress.announcement(event))
        elif type(event) is PartChanged:
            hook = {"path": event.path, "kind": event.kind, "status": event.status}
            self.send("day2_status", f"{event.path}: {event.status}", hook=hook)
        elif type(event) is PartOutput:
            self.send("day2_output", progress.day_2_line(event), hook={"path": event.path, "output": event.line})

    def _step(self, event: StepStarted | StepWaiting | StepFinished, stage: str, message: str, fields: Entry) -> None:
        family = _FAMILIES.get(event.operation, "apply")
        if family == "action":
            hook: Entry = {"action": _action(event.address)}
        else:
            hook = {"resource": _resource(event.address)}
            if family != "refresh":
                hook["action"] = event.operation
        self.send(f"{family}_{stage}", message, hook=hook | fields)

    def _output(self, event: StepOutput) -> None:
        address, message = event.address, f"{event.address}: ({event.source}): {event.line}"
        if address.mode == "action":
            self.send("action_progress", message, hook={"action": _action(address), "message": event.line})
            return
        hook = {"resource": _resource(address), "provisioner": event.source}
        if self._provisioners.get(address) != event.source:
            self._end_provisioner(address, failed=False)
            self._provisioners[address] = event.source
            self.send("provision_start", progress.provisioning_line(event), hook=hook)
        self.send("provision_progress", message, hook=hook | {"output": event.line})

    def _end_provisioner(self, address: Address, failed: bool) -> None:
        if source := self._provisioners.pop(address, None):
            stage = "errored" if failed else "complete"
            hook = {"resource": _resource(address), "provisioner": source}
            self.send(f"provision_{stage}", f"{address}: ({source}) Provisioning {stage}", hook=hook)

    def send(self, kind: str, text: str, level: str = "info", **fields: Any) -> None:
        now = datetime.now().astimezone().isoformat(timespec="microseconds").replace("+00:00", "Z")
        message = {"@level": level, "@message": text, "@module": "berm.ui", "@timestamp": now, **fields, "type": kind}
        self.write_line(msgspec.json.encode(message).decode())


def _resource(address: Address) -> Entry:
    return {
        "addr": address.instance,
        "module": show_module(address.module),
        "resource": address.local_name + key_suffix(address.key),
        "implied_provider": address.type.partition("_")[0],
        "resource_type": address.type,
        "resource_name": address.name,
        "resource_key": address.key,
    }


def _action(address: Address) -> Entry:
    return {name.replace("resource", "action"): value for name, value in _resource(address).items()}


def _identifier(text: str) -> Entry:
    key, _, value = text.partition("=")
    return {"id_key": key, "id_value": value} if text else {}


def _change(change: Change) -> Entry:
    action: str = "replace" if change.action in REPLACEMENTS else change.action
    if action == "no-op":
        action = "import" if change.importing else "move"
    entry: Entry = {"resource": _resource(change.address), "action": "remove" if action == "forget" else action}
    if change.previous_address:
        entry["previous_resource"] = _resource(change.previous_address)
    if change.reason:
        entry["reason"] = _REASONS.get(change.reason, change.reason)
    if change.importing:
        entry["importing"] = {"id": change.importing.id}
    return entry
