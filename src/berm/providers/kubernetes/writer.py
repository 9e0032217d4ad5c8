"""Writes and deletes objects, and waits for the outcome."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable

from berm.diagnostics import BermError, Diagnostic, error
from berm.kubernetes.client import JSON_PATCH, ApiError, Json, Unreachable
from berm.providers.kubernetes.cluster import Cluster, Kind, Ref
from berm.providers.kubernetes.health import HEALTHY, Health, causes, health_of
from berm.providers.kubernetes.previews import lacks_another_object, server_side_apply

_NOT_UP_YET = r"failed calling webhook|conversion webhook for \S+ \S+ failed"
_DEFINITION_SECONDS = 30
_PAUSES = (0.1, 0.1, 0.2, 0.2, 0.2, 0.2, 0.5, 0.5, 0.5, 0.5, 1, 1, 1, 1, 1, 2)
_NO_SUCH_VERSION = "1"
"""As a precondition, it lets an apply create the object, and fails on any that exists."""


class Writer:
    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self.cluster = cluster
        self.stopped = False
        self.waiting_for: dict[Ref, str] = {}
        self._timeout = timeout

    async def _rounds(self, seconds: float, *, at_once: bool = True) -> AsyncIterator[None]:
        """Again after each pause, until the time is up."""
        deadline, pauses = time.monotonic() + seconds, iter(_PAUSES)
        if at_once:
            yield
        while (now := time.monotonic()) < deadline and not self.stopped:
            pause = next(pauses, _PAUSES[-1])
            # Everyone wakes on the same ticks, so that their reads become one list.
            tick = (int(now / pause) + 1) * pause
            await asyncio.sleep(min(tick, deadline) - now)
            yield

    async def served(self, manifest: Json) -> Kind:
        """A new definition takes a moment to be discovered."""
        async for _ in self._rounds(_DEFINITION_SECONDS):
            if kind := await self.cluster.kind(manifest["apiVersion"], manifest["kind"], fresh=True):
                return kind
        raise await self.cluster.unknown_kind(manifest["apiVersion"], manifest["kind"])

    async def create(self, ref: Ref, manifest: Json) -> Json:
        guarded = manifest | {"metadata": manifest["metadata"] | {"resourceVersion": _NO_SUCH_VERSION}}
        async for _ in self._rounds(self._timeout):
            try:
                return await self.apply(ref, guarded)
            except ApiError as refusal:
                if refusal.code != 409:
                    raise
            live = await self.cluster.read(ref)
            if live and not live["metadata"].get("deletionTimestamp"):
                raise error("Object already exists", f"{ref.id} was made after the plan. Plan again to adopt it.")
        raise error("Object is being deleted", f"An earlier {ref.id} is not gone yet. Check its finalizers.")

    async def apply(self, ref: Ref, manifest: Json) -> Json:
        """What it needs, such as its webhook's server, may be on its way in the same apply."""
        async for _ in self._rounds(self._timeout):
            try:
                return await server_side_apply(self.cluster, ref, manifest)
            except ApiError as refusal:
                last = refusal
            if not (lacks_another_object(last) or (last.code == 500 and re.search(_NOT_UP_YET, last.message))):
                break
        raise last

    async def reassign(self, ref: Ref, live: Json, rewrite: Callable[[Json], list[Json] | None]) -> Json:
        """Changes who owns which fields. The test keeps this from undoing a claim that was made meanwhile."""
        path = "/metadata/managedFields"
        for _ in _PAUSES:
            if (entries := rewrite(live)) is None:
                break
            patch = [
                {"op": "test", "path": path, "value": live["metadata"]["managedFields"]},
                {"op": "replace", "path": path, "value": entries},
            ]
            try:
                return await self.cluster.client.request("PATCH", ref.path, patch, JSON_PATCH)
            except ApiError as refusal:
                if refusal.code not in (409, 422):
                    raise
            live = await self.cluster.read(ref) or live
        return live

    async def wait(
        self, ref: Ref, live: Json, check: Callable[[Json], Health] = health_of
    ) -> tuple[Json, list[Diagnostic]]:
        """The object as it was last seen, and the errors if it did not become healthy."""
        is_needed = ref.kind.name == "CustomResourceDefinition"
        seconds = max(self._timeout, _DEFINITION_SECONDS) if is_needed else self._timeout
        health = check(live)
        if health is HEALTHY or not seconds:
            return live, []
        try:
            async for _ in self._rounds(seconds, at_once=False):
                try:
                    seen = await self.cluster.read(ref)
                except (Unreachable, ApiError) as lost:
                    # An API server that restarts or changes leader is no reason to roll back.
                    if isinstance(lost, ApiError) and lost.code < 500 and lost.code != 429:
                        raise
                    health = Health("progressing", lost.diagnostics[0].detail.rstrip("."))
                    continue
                if seen is None:
                    # A Job with no time to live can finish and vanish between two looks.
                    expires = "ttlSecondsAfterFinished" in live.get("spec", ())
                    health = HEALTHY if expires else Health("failed", "it was deleted")
                else:
                    live, health = seen, check(seen)
                if health.state != "progressing":
                    break
                self.waiting_for[ref] = health.message
            if health is HEALTHY:
                return live, []
            lines = [f"\n  {cause}" for cause in await causes(self.cluster.client, live)]
        except BermError as failure:
            return live, list(failure.diagnostics)
        finally:
            self.waiting_for.pop(ref, None)
        verdict = "failed" if health.state == "failed" else f"is not healthy after {seconds:g}s"
        return live, [
            Diagnostic("Object did not become healthy", f"{ref.id} {verdict}: {health.message}.{''.join(lines)}")
        ]

    async def delete(self, ref: Ref, uid: str, *, dry_run: bool = False) -> None:
        """Only the object with this `uid`: another of the same name is someone else's."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}, "dryRun": ["All"] * dry_run}
        try:
            reply = await self.cluster.client.request("DELETE", ref.path, options)
        except ApiError as refusal:
            if refusal.code == 404 or (refusal.code == 409 and "Precondition failed" in refusal.message):
                return
            raise
        # A claim stays for as long as a pod mounts it, and that pod may be replaced only later in this apply.
        if dry_run or reply.get("kind") == "Status" or ref.kind.name == "PersistentVolumeClaim" or not self._timeout:
            return
        async for _ in self._rounds(self._timeout):
            live = await self.cluster.read(ref)
            if live is None or live["metadata"]["uid"] != uid:
                return
            finalizers = ", ".join(live["metadata"].get("finalizers", ())) or "its contents"
        raise error("Object was not deleted", f"{ref.id} still waits for {finalizers} after {self._timeout:g}s.")
