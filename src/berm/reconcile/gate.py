"""Decides whether a plan may be applied with nobody watching, and remembers what that takes.

An approval names one plan. Its id covers the configuration, the variables, the changes and the number of applies so
far, so it cannot approve another plan, nor the same one twice. Secrets count too. The id is logged, so it is keyed
with random bytes that are protected like the state, and gives no way to test a guess.
"""

from __future__ import annotations

import os
from contextlib import suppress
from hashlib import scrypt, sha256
from itertools import takewhile
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError
from berm.engine.history import newest_first
from berm.model.plans import Change, Part, Plan
from berm.reconcile.drift import name_of
from berm.reconcile.records import FORMAT_VERSION, Approval, Memory, Pending, Records, Step
from berm.reconcile.sources import Checkout
from berm.report.differences import Difference, differences, masked_plain
from berm.report.summary import is_shown, summarize
from berm.values.json_codec import to_plain
from berm.values.paths import show_path
from berm.workspace.approval import pets_lost
from berm.workspace.workspace import Workspace

Hold: TypeAlias = Literal["data loss", "deletes everything", "rolled back", "drift", "manual"]
EXPLANATIONS: dict[str, str] = {
    "data loss": "It deletes or replaces objects that hold data.",
    "deletes everything": "It deletes everything that the state tracks.",
    "rolled back": "This configuration was applied before, and rolled back.",
    "drift": "Drift is only reported.",
    "manual": "Every change needs approval.",
}
_REMEMBERED_ROLLBACKS = 100
_KEY_NOTE = "approval-key"
_LISTED_STEPS = 200
_LISTED_ATTRIBUTES = 20


class Policy(Struct, frozen=True, kw_only=True):
    reverts_drift: bool = True
    is_manual: bool = False
    approved: str = ""
    """A plan's id, for callers that keep approvals elsewhere."""


class Gate:
    """For one round. Make and use it under the state's lock."""

    def __init__(self, workspace: Workspace, records: Records, checkout: Checkout, policy: Policy) -> None:
        self._store = workspace.storage.store
        self._records = records
        self._policy = policy
        self._stored = records.get(Memory)
        self.memory = msgspec.structs.replace(self._stored) if self._stored else Memory()
        self._fingerprint = _fingerprint(workspace, checkout)
        self.revision = checkout.revision or self._fingerprint
        self.is_new = self._fingerprint != self.memory.applied
        self._has_begun = False

    def admits(self, plan: Plan) -> bool:
        """If not, `memory.pending` says why."""
        memory = self.memory
        if not self._has_begun:
            self._note_rollbacks()
        if plan.has_changes and (hold := self._hold(plan)):
            pending = self._pending(plan, hold)
            approval = self._records.get(Approval)
            if pending.id not in (self._policy.approved, approval and approval.plan):
                memory.pending = pending
                self._save()
                return False
        if not self._has_begun:
            memory.attempted, memory.attempted_after = self._fingerprint, max(self._store.history_ids(), default="")
            memory.rolled_back = [each for each in memory.rolled_back if each != self._fingerprint]
        memory.attempts += 1
        memory.pending, self._has_begun = None, True
        self._save()
        return True

    def succeeded(self) -> None:
        self.memory.applied, self.memory.applied_revision, self.memory.pending = self._fingerprint, self.revision, None
        self._save()

    def _hold(self, plan: Plan) -> Hold | None:
        managed = [change for change in plan.changes if change.address.mode == "managed"]
        if any(map(pets_lost, managed)):
            return "data loss"
        if managed and not plan.deferred and all(change.action == "delete" for change in managed):
            return "deletes everything"
        if self._fingerprint in self.memory.rolled_back:
            return "rolled back"
        if self._policy.is_manual:
            return "manual"
        return None if self.is_new or self._has_begun or self._policy.reverts_drift else "drift"

    def _note_rollbacks(self) -> None:
        """The history is the witness, so a rollback counts even if a person made it, or a crash followed it."""
        memory = self.memory
        if memory.attempted and memory.attempted not in memory.rolled_back:
            since = takewhile(lambda run: run.id > memory.attempted_after, newest_first(self._store))
            if any(run.kind == "rollback" or run.status.endswith("rolled back") for run in since):
                memory.rolled_back = [*memory.rolled_back, memory.attempted][-_REMEMBERED_ROLLBACKS:]

    def _pending(self, plan: Plan, hold: Hold) -> Pending:
        changes: list[tuple[str, Change | Part]] = []
        for change in filter(is_shown, plan.changes):
            changes.append((str(change.address), change))
            changes += [(name_of(change.address, part.name), part) for part in change.parts]
        described = [
            # The masked form tells an unknown from null, and the other has the secrets.
            [name, change.action, [(at.path, masked_plain(at.after), to_plain(at.after)) for at in _changed(change)]]
            for name, change in changes
        ]
        outputs = {name: to_plain(each.after) for name, each in plan.outputs.items() if each.action != "no-op"}
        variables = {name: to_plain(value) for name, value in plan.variables.items()}
        moment = [self._fingerprint, plan.base.lineage, plan.base.serial, self.memory.attempts]
        identity = self._keyed_digest([moment, described, outputs, variables])
        steps = sorted((_step(*each) for each in changes), key=lambda step: not step.pet)
        summary = f"{plan.outline.headline if plan.outline else ''} {summarize(plan).line('plan')}".strip()
        return Pending(identity, self.revision, hold, summary, steps[:_LISTED_STEPS])

    def _keyed_digest(self, plain: Any) -> str:
        """Slow to compute, since with no state key the random bytes are stored in the clear."""
        key = None
        with suppress(BermError):  # The state's key may have been replaced. New bytes only give the plan a new id.
            key = self._store.read_note(_KEY_NOTE)
        if not key:
            key = msgspec.json.encode({"version": FORMAT_VERSION, "key": os.urandom(32)})
            self._store.write_note(_KEY_NOTE, key)
        return scrypt(_digest(plain).encode(), salt=key, n=1 << 14, r=8, p=1, dklen=8).hex()

    def _save(self) -> None:
        if self.memory != self._stored:
            self._records.put(self.memory)
            self._stored = msgspec.structs.replace(self.memory)


def _changed(change: Change | Part) -> list[Difference]:
    return [] if change.action in ("delete", "forget") else list(differences(change.before, change.after))


def _step(name: str, change: Change | Part) -> Step:
    paths = [each.path for each in _changed(change)] if change.action == "update" else change.replace_paths
    return Step(name, change.action, list(map(show_path, paths[:_LISTED_ATTRIBUTES])), change.pet)


def _fingerprint(workspace: Workspace, checkout: Checkout) -> str:
    """A commit that changes only other folders leaves this as it is. Secret variables are left out."""
    directory = workspace.directory
    declared = directory.module.variables
    variables = {
        name: masked_plain(value)
        for name, value in directory.variables.items()
        if not (declared[name].sensitive or declared[name].ephemeral)
    }
    texts = sorted(sha256(each.text.encode()).hexdigest() for each in workspace.configuration.files.values())
    return _digest([checkout.digest, texts, variables])[:16]


def _digest(plain: Any) -> str:
    return sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()
