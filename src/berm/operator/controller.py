"""Takes each object one step further, judging only by what the API server holds.

Every write names the version that it was decided on, so a decision made on a stale copy is refused and made again.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from berm.diagnostics import BermError
from berm.engine.execution import now
from berm.kubernetes.client import MERGE_PATCH, ApiError, path_of
from berm.operator.api import Api, Document
from berm.operator.cluster import Cluster
from berm.operator.conditions import Phase, conditions_for, phase_after
from berm.operator.jobs import Job, job_for
from berm.operator.objects import APPROVE, FINALIZER, REQUEST, Identity, Managed, Schedule, api_version_of, seconds
from berm.reconcile.pacing import pause

_FIRST_RETRY_SECONDS = 15
_REFUSAL_PAUSE_SECONDS = 30
_LONGEST_EVENT = 1000


class Controller:
    def __init__(self, api: Api, cluster: Cluster, image: str, max_runs: int, say: Callable[[str], None]) -> None:
        """`max_runs` holds for each namespace, so that no tenant can keep another waiting."""
        self.finished = Counter[str]()
        self._api = api
        self._cluster = cluster
        self._image = image
        self._max_runs = max_runs
        self._say = say
        self._objects: dict[Identity, Managed] = {}
        self._dependents: dict[Identity, list[Identity]] = {}
        self._running = Counter[str]()
        self._paused_until: dict[Identity, float] = {}

    def sweep(self, may_act: Callable[[], bool]) -> None:
        cluster = self._cluster
        self._objects = {item.identity: item for item in cluster.objects()}
        self._dependents = defaultdict(list)
        for identity, item in self._objects.items():
            for reference in item.references():
                self._dependents[item.target(reference)].append(identity)
        self._running = Counter(
            {name: sum(not job.ending for job in jobs.items()) for name, jobs in cluster.jobs.items()}
        )
        self._paused_until = {key: until for key, until in self._paused_until.items() if until > time.monotonic()}
        # Those that have waited longest get the free places.
        for item in sorted(self._objects.values(), key=lambda item: item.status.schedule.next_run):
            if not may_act():
                return
            if item.metadata.namespace in cluster.jobs and item.identity not in self._paused_until:
                try:
                    self._advance(item)
                except ApiError as refusal:
                    self._note_refusal(item, refusal)

    def _advance(self, item: Managed) -> None:
        namespace = item.metadata.namespace
        jobs, place = self._cluster.jobs[namespace], self._cluster.namespaces.get("", namespace)
        job = jobs.get(namespace, item.identity.slug)
        if item.is_deleting and FINALIZER not in item.metadata.finalizers:
            return
        if item.is_deleting and place and place.metadata.deletion_timestamp:
            # No Job can start here any more, and the state goes with the namespace.
            self._release(item, None)
        elif jobs.failure:
            advice = f'Apply "berm operator manifests -tenant={namespace}".'
            self._hold(item, Phase("Stalled", "NamespaceNotEnabled", f"{advice} {jobs.failure}"))
        elif not jobs.is_current or (job and (job.metadata.deletion_timestamp or not job.is_done_for(item))):
            return
        elif FINALIZER not in item.metadata.finalizers:
            self._patch(item, "", {"metadata": {"finalizers": [*item.metadata.finalizers, FINALIZER]}})
        elif job and job.belongs_to(item) and job.run_id != item.status.schedule.settled_run:
            self._settle(item, job)
        elif obstacle := self._obstacle(item):
            self._hold(item, obstacle)
        elif item.is_deleting and (item.spec.deletion_policy == "Orphan" or self._is_cleaned_up(item)):
            self._release(item, job)
        else:
            self._start_if_due(item, job)

    def _is_cleaned_up(self, item: Managed) -> bool:
        report = item.status.last_run
        return report.result == "deleted" and report.id == item.status.schedule.settled_run

    def _obstacle(self, item: Managed) -> Phase | None:
        identity = item.identity
        if item.spec.suspend:
            return Phase("Stalled", "Suspended", "spec.suspend is set, so nothing runs.", keeps_ready=True)
        upstream = self._upstream(item)
        if item.is_deleting:
            # The members of a cycle would wait for one another for ever.
            if holders := sorted({each for each in self._dependents.get(identity, ()) if each not in upstream}):
                message = f"It is deleted once these no longer depend on it: {', '.join(map(str, holders))}."
                return Phase("Stalled", "InUse", message, keeps_ready=True)
            return None
        if identity in upstream:
            return Phase("Stalled", "DependencyCycle", "It depends on itself, directly or through others.")
        for target in map(item.target, item.references()):
            if not (found := self._objects.get(target)) or not found.is_ready:
                message = f"{target} {'is not ready' if found else 'does not exist'}."
                return Phase("Reconciling", "DependencyNotReady", message)
        return None

    def _upstream(self, item: Managed) -> set[Identity]:
        seen: set[Identity] = set()
        waiting = [item]
        while waiting:
            current = waiting.pop()
            new = set(map(current.target, current.references())) - seen
            seen |= new
            waiting += [self._objects[each] for each in new if each in self._objects]
        return seen

    def _trigger(self, item: Managed) -> str:
        """Changes when something calls for a run at once."""
        metadata = item.metadata
        used = [
            found.status.outputs.get(each.output.partition(".")[0])
            for each in item.references()
            if (found := self._objects.get(item.target(each)))
        ]
        asked = [metadata.annotations.get(name) for name in (APPROVE, REQUEST)]
        causes = [metadata.uid, metadata.generation, item.is_deleting, asked, used]
        return sha256(msgspec.json.encode(causes, order="sorted")).hexdigest()[:16]

    def _start_if_due(self, item: Managed, last_job: Job | None) -> None:
        namespace, schedule, trigger = item.metadata.namespace, item.status.schedule, self._trigger(item)
        if trigger != schedule.trigger:
            reason = "Deleting" if item.is_deleting else "Progressing"
            if self._show(item, Phase("Reconciling", reason, f"The Job {item.identity.slug} does the work.")):
                return
        elif now() < schedule.next_run:
            return
        if self._running[namespace] >= self._max_runs:
            return
        self._running[namespace] += 1
        if last_job:
            self._delete(last_job)
        else:
            job = self._api.request("POST", path_of("batch/v1", "jobs", namespace), job_for(item, trigger, self._image))
            self._cluster.jobs[namespace].note(job)

    def _settle(self, item: Managed, job: Job) -> None:
        report = item.status.last_run
        result, message = report.result, report.message
        if report.id != job.run_id and (ending := job.ending):
            result = "failed"
            message = f"The Job {job.metadata.name} ended without a report; see its log. {ending.message}"
        failures = item.status.schedule.failures + 1 if result == "failed" else 0
        interval = seconds(item.spec.interval)
        wait = pause(min(interval, _FIRST_RETRY_SECONDS) if failures else interval, failures)
        next_run = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + wait))
        schedule = Schedule(settled_run=job.run_id, trigger=job.trigger, next_run=next_run, failures=failures)
        phase = phase_after(result, message)
        is_news = result == "applied" or not any(
            (each.reason, each.message) == (phase.reason, phase.message) for each in item.status.conditions
        )
        if job.trigger == self._trigger(item):
            self._show(item, phase, schedule)
        else:
            self._patch(item, "/status", {"status": {"schedule": schedule}})
        self.finished[phase.reason] += 1
        if is_news:
            self._announce(item, phase)

    def _release(self, item: Managed, job: Job | None) -> None:
        if job:
            self._delete(job)
        self._patch(item, "", {"metadata": {"finalizers": [f for f in item.metadata.finalizers if f != FINALIZER]}})

    def _delete(self, job: Job) -> None:
        """In the foreground, so that its name is free only when its pod is gone."""
        path = path_of("batch/v1", "jobs", job.metadata.namespace, job.metadata.name)
        options = {"propagationPolicy": "Foreground", "preconditions": {"uid": job.metadata.uid}}
        reply = self._api.request_unless((404, 409), "DELETE", path, options)
        if reply and reply.get("kind") == "Job":
            self._cluster.jobs[job.metadata.namespace].note(reply)

    def _hold(self, item: Managed, obstacle: Phase) -> None:
        """Forgetting the trigger brings a run as soon as the way is clear."""
        self._show(item, obstacle, replace(item.status.schedule, trigger=""))

    def _show(self, item: Managed, phase: Phase, schedule: Schedule | None = None) -> bool:
        """False if the status says so already."""
        status, generation = item.status, item.metadata.generation
        conditions, schedule = conditions_for(phase, status.conditions), schedule or status.schedule
        if (conditions, generation, schedule) == (status.conditions, status.observed_generation, status.schedule):
            return False
        written = {"conditions": conditions, "observedGeneration": generation, "schedule": schedule}
        self._patch(item, "/status", {"status": written})
        return True

    def _patch(self, item: Managed, subresource: str, patch: Document) -> None:
        patch.setdefault("metadata", {})["resourceVersion"] = item.metadata.resource_version
        reply = self._api.request("PATCH", item.identity.path + subresource, patch, MERGE_PATCH)
        is_gone = item.is_deleting and patch["metadata"].get("finalizers") == []
        self._cluster.kinds[item.kind].note(reply, is_gone=is_gone)
        self._cluster.changed.set()

    def _note_refusal(self, item: Managed, refusal: ApiError) -> None:
        """A conflict, or an object that is gone, only means that the mirror is behind."""
        if refusal.code not in (404, 409):
            self._paused_until[item.identity] = time.monotonic() + _REFUSAL_PAUSE_SECONDS
            self._announce(item, Phase("Stalled", "Refused", str(refusal)))

    def _announce(self, item: Managed, phase: Phase) -> None:
        metadata = item.metadata
        headline = phase.message.partition("\n")[0]
        self._say(f"{item.identity}: {phase.reason}. {headline}".strip())
        subject = {"apiVersion": api_version_of(item.kind), "kind": item.kind, "uid": metadata.uid}
        event = {
            "metadata": {"generateName": f"{item.identity.slug}-"},
            "involvedObject": subject | {"namespace": metadata.namespace, "name": metadata.name},
            "type": "Normal" if phase.kind == "Ready" or phase.reason == "Deleted" else "Warning",
            "reason": phase.reason,
            "message": phase.message[:_LONGEST_EVENT],
            "source": {"component": "berm-operator"},
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        }
        with suppress(BermError):
            self._api.request("POST", path_of("v1", "events", metadata.namespace), event)
