"""What a Job does: one round for one object, whose outcome it writes into that object's status."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from berm.diagnostics import BermError, Diagnostic
from berm.kubernetes.client import JSON_PATCH, path_of
from berm.model.addresses import Address
from berm.operator import removal
from berm.operator.api import Api, Document
from berm.operator.conditions import LONGEST_MESSAGE
from berm.operator.inputs import RESOURCE_NAME, Inputs
from berm.operator.objects import APPROVE, STATE_LABEL, Identity, Managed, Report
from berm.reconcile.gate import Policy
from berm.reconcile.log import Log
from berm.reconcile.records import Memory, Records
from berm.reconcile.rounds import Outcome, Reconciler
from berm.reconcile.sources import Source
from berm.report.schema_lookup import schema_of, stored_value
from berm.values.core import SENSITIVE, is_null, traits
from berm.values.json_codec import to_plain
from berm.workspace.backend_settings import BackendSettings
from berm.workspace.directory import Directory
from berm.workspace.options import Interface, Options
from berm.workspace.storage import Storage
from berm.workspace.workspace import Workspace

_LARGEST_OUTPUT = 32_000


class Run:
    def __init__(self, identity: Identity, home: Path, environment: Mapping[str, str], log: Log) -> None:
        self._api = Api(environment)
        self._owner = msgspec.convert(self._api.request("GET", identity.path), Managed)
        self._home = home
        self._environment = environment
        self._log = log
        self._backend = {"secret_suffix": identity.slug, "namespace": identity.namespace, **self._api.connection}
        self._backend["labels"] = {STATE_LABEL: identity.slug}
        self._reconciler: Reconciler | None = None

    def interrupt(self) -> bool:
        return self._reconciler is not None and self._reconciler.interrupt()

    def perform(self, run_id: str) -> bool:
        """False if it failed."""
        status: Document = {}
        try:
            inputs = Inputs(self._api, self._owner, self._environment)
            result, message = self._remove(inputs) if self._owner.is_deleting else self._reconcile(inputs, status)
        except BermError as failure:
            self._log.outcome(Outcome(diagnostics=list(failure.diagnostics)))
            result, message = "failed", _told(list(failure.diagnostics))
        status["lastRun"] = Report(id=run_id, result=result, message=message[:LONGEST_MESSAGE])
        patch = [{"op": "test", "path": "/metadata/uid", "value": self._owner.metadata.uid}]
        patch += [{"op": "add", "path": f"/status/{name}", "value": value} for name, value in status.items()]
        self._api.request("PATCH", f"{self._owner.identity.path}/status", patch, JSON_PATCH)
        return result not in ("failed", "rolled back")

    def _reconcile(self, inputs: Inputs, status: Document) -> tuple[str, str]:
        with self._state(inputs):
            reconciler, _ = self._prepare(inputs)
        outcome = reconciler.round()
        self._log.outcome(outcome)
        status |= {"pendingPlan": outcome.pending, "drifted": outcome.drifted[:100]}
        if outcome.result in ("in sync", "applied"):
            status["appliedRevision"] = outcome.revision
            with reconciler.reopen() as workspace:
                status["outputs"] = self._outputs(workspace)
        if outcome.pending:
            return outcome.result, f"{outcome.message} To approve it, set the annotation {APPROVE}={outcome.pending.id}"
        return outcome.result, _told(outcome.diagnostics) if outcome.failed else outcome.message

    def _remove(self, inputs: Inputs) -> tuple[str, str]:
        kept: list[Address] = []
        with self._state(inputs) as storage:
            if not removal.tracks_nothing(storage):
                reconciler, source = self._prepare(inputs)
                with reconciler.open(source.fetch()) as workspace:
                    kept = removal.destroy(workspace, self._owner.spec.deletion_policy == "KeepPets")
            if kept:
                Records(storage).drop(Memory)
                names = ", ".join(map(str, kept))
                message = f"Kept with their state, which an object of this name would take up again: {names}."
            else:
                removal.erase_state(storage)
                message = "Everything was deleted."
        self._log.say(message)
        return "deleted", message

    @contextmanager
    def _state(self, inputs: Inputs) -> Iterator[Storage]:
        """Reached without the source, and with no lock left from an earlier run."""
        directory = Directory(self._home, inputs.environment, Options(), Interface())
        with closing(Storage(directory, BackendSettings("kubernetes", self._backend))) as storage:
            holder = storage.store.lock_holder()
            if holder and self._is_ended_run(holder.who.rpartition("@")[2]):
                storage.store.force_unlock(holder.id)
            yield storage

    def _is_ended_run(self, host: str) -> bool:
        """A pod's host name is its own name, which is its Job's with a suffix."""
        identity = self._owner.identity
        if host.rpartition("-")[0] != identity.slug:
            return False
        pod = self._api.find(path_of("v1", "pods", identity.namespace, host))
        return pod is None or pod["status"]["phase"] in ("Succeeded", "Failed")

    def _prepare(self, inputs: Inputs) -> tuple[Reconciler, Source]:
        spec, metadata = self._owner.spec, self._owner.metadata
        source = inputs.source(self._home / "source")
        options = Options(
            variables=inputs.variables,
            settings={"backend": {"type": "kubernetes", **self._backend}, "secrets": "plaintext"},
            selections={"namespace": metadata.namespace, "stack": metadata.name},
        )
        policy = Policy(
            reverts_drift=spec.drift == "Revert",
            is_manual=spec.approval == "Manual",
            approved=metadata.annotations.get(APPROVE, ""),
        )
        interface = Interface(listener=self._log.event)
        self._reconciler = Reconciler(source, self._home, options, inputs.environment, policy, interface)
        return self._reconciler, source

    def _outputs(self, workspace: Workspace) -> dict[str, Any]:
        """A cloud resource's outputs are its attributes. Nothing sensitive is published, and nothing very large."""
        state = workspace.engine_state()
        values = {name: output.value for name, output in state.outputs.items() if not output.sensitive}
        address = Address((), "managed", self._owner.spec.type, RESOURCE_NAME)
        if stored := state.objects.get(address):
            attributes = stored_value(address, stored, schema_of(workspace.schemas(), stored.provider, address))
            values = {
                name: each for name, each in attributes.items() if not (traits(each) & SENSITIVE or is_null(each))
            }
        plain = {name: to_plain(value) for name, value in values.items()}
        return {name: value for name, value in plain.items() if len(msgspec.json.encode(value)) <= _LARGEST_OUTPUT}


def _told(diagnostics: list[Diagnostic]) -> str:
    """Errors first, and no line of the source."""
    ordered = sorted(diagnostics, key=lambda each: each.severity != "error")
    return "\n".join(f"{each.address}: {each}" if each.address else str(each) for each in ordered)
