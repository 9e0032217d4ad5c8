"""Frees a StatefulSet whose rollout failed.

Its controller replaces no pod while one is not ready, even when the template that broke that pod has been taken back.
"""

from __future__ import annotations

from berm.diagnostics import BermError, Diagnostic, warning
from berm.kubernetes.client import Json
from berm.providers.kubernetes.cluster import Kind, Ref
from berm.providers.kubernetes.health import HEALTHY, Health, health_of
from berm.providers.kubernetes.objects import dig
from berm.providers.kubernetes.writer import Writer

_PODS = Kind("v1", "Pod", "pods", True)


async def delete_stuck_pods(writer: Writer, ref: Ref, before: Json, live: Json) -> list[Diagnostic]:
    """Only those that are not ready, that have the template of `before`, and that the rollout is due to replace."""
    abandoned, strategy = dig(before, "status", "updateRevision"), dig(live, "spec", "updateStrategy")
    if not (ref.id.startswith("StatefulSet.apps/") and abandoned) or dig(strategy, "type") == "OnDelete":
        return []
    # Or the controller could make the pod again from the abandoned template.
    live, _ = await writer.wait(ref, live, _observed)
    if dig(live, "status", "updateRevision") == abandoned:
        return []
    first = (dig(live, "spec", "ordinals", "start") or 0) + (dig(strategy, "rollingUpdate", "partition") or 0)
    try:
        pods, selector = Ref(_PODS, ref.namespace, "").collection, f"controller-revision-hash={abandoned}"
        for pod in (await writer.cluster.client.list(pods, labelSelector=selector))["items"]:
            metadata = pod["metadata"]
            is_own = any(each["uid"] == live["metadata"]["uid"] for each in metadata.get("ownerReferences", ()))
            if is_own and int(metadata["name"].rpartition("-")[2]) >= first and health_of(pod) is not HEALTHY:
                await writer.delete(Ref(_PODS, ref.namespace, metadata["name"]), metadata["uid"])
    except BermError as failure:
        detail = f"{ref.id} goes on only once its pods that are not ready are deleted. {failure.diagnostics[0].detail}"
        return [warning("Stuck pods not deleted", detail)]
    return []


def _observed(live: Json) -> Health:
    is_seen = (dig(live, "status", "observedGeneration") or 0) >= live["metadata"]["generation"]
    return HEALTHY if is_seen else Health("progressing", "its controller has not seen the change")
