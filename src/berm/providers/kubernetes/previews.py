"""Asks the server what an apply would make of a manifest, and reads its refusals."""

from __future__ import annotations

import re
from typing import Any

from berm.diagnostics import Diagnostic, warning
from berm.kubernetes.client import APPLY_PATCH, MERGE_PATCH, ApiError, Json
from berm.providers.kubernetes.cluster import Cluster, Ref
from berm.providers.kubernetes.objects import addressed, counterpart, dig, put, view_of
from berm.providers.kubernetes.ownership import MANAGER
from berm.providers.kubernetes.request import unknown_paths, with_unknowns
from berm.providers.kubernetes.succession import Legacy
from berm.values.core import Path
from berm.values.types import STRING
from berm.values.verbatim import as_plain

# A message quotes the rejected value first, so only its end, or the start of one that quotes nothing, can be trusted.
_IMMUTABLE = (
    r"(is immutable( once set)?|may not change once set|cannot change roleRef)\.?\Z"
    r"|\AForbidden: (field is immutable|spec is immutable|spec\.\w+ is immutable|pod updates may not change"
    r"|updates to statefulset spec for fields other than|updates to \w+ are forbidden|may not be changed in an update)"
)
_LACKS_ANOTHER = (
    r"error looking up service account|no PriorityClass with name|RuntimeClass \S+ not found"
    r"|roles\.rbac\.authorization\.k8s\.io \S+ not found"
)


async def server_side_apply(cluster: Cluster, ref: Ref, manifest: Json, **query: Any) -> Json:
    return await cluster.client.request(
        "PATCH", ref.path, manifest, APPLY_PATCH, fieldManager=MANAGER, force="true", fieldValidation="Strict", **query
    )


def lacks_another_object(refusal: ApiError) -> bool:
    """The same apply may well make it."""
    return refusal.code in (403, 404) and bool(re.search(_LACKS_ANOTHER, refusal.message))


def lacks_namespace(refusal: ApiError) -> bool:
    return refusal.code == 404 and refusal.details.get("kind") == "namespaces"


def immutable_fields(refusal: ApiError) -> list[Path]:
    """Empty unless they are all that is wrong."""
    if refusal.code != 422 or not all(re.search(_IMMUTABLE, each.get("message", "")) for each in refusal.causes):
        return []
    return [tuple(each.get("field", "").partition("[")[0].split(".")) for each in refusal.causes]


async def preview(
    cluster: Cluster,
    ref: Ref,
    manifest: Json,
    live: Json | None,
    notes: list[Diagnostic],
    stand_in: Ref | None = None,
    legacy: Legacy | None = None,
) -> Json:
    """The view of the result. `notes` gets the server's warnings. Raises `ApiError`.

    `stand_in` is another place to try a new object in. Unknown values are tried with what is live, or else with a
    made-up text.
    """
    unknown, tried = list(unknown_paths(manifest)), manifest
    if unknown:
        tried = as_plain(manifest)
        for path in unknown:
            current = dig(live, *counterpart(path, manifest, live)) if live else None
            put(tried, path, "dW5rbm93bgAA" if current is None else current)
    try:
        said: list[str] = []
        query: Json = {"dryRun": "All", "fieldManager": MANAGER, "fieldValidation": "Strict"}
        if stand_in:
            result = await cluster.client.request("POST", stand_in.collection, addressed(tried, stand_in), **query)
        elif legacy and live:
            await _check_form(cluster, ref, tried)
            patch = legacy.patch(live, tried)
            result = await cluster.client.request("PATCH", ref.path, patch, MERGE_PATCH, warnings=said, **query)
        else:
            result = await server_side_apply(cluster, ref, tried, dryRun="All", warnings=said)
        notes += [warning("Kubernetes warns about this object", f"{text.rstrip('.')}.") for text in said]
    except ApiError as refusal:
        if not unknown or refusal.code not in (400, 422, 500) or immutable_fields(refusal):
            raise
        return overlaid(view_of(live, ref), manifest) if live else manifest
    view = view_of(result, ref)
    view = with_unknowns(view, [counterpart(path, manifest, view) for path in unknown])
    if ref.id.startswith("Service/"):
        for path in _allocated(view):
            if dig(manifest, *path) is None and dig(live, *path) is None:
                put(view, path, STRING.unknown if dig(manifest, "spec", "clusterIP") != "None" else dig(view, *path))
    return view


async def _check_form(cluster: Cluster, ref: Ref, manifest: Json) -> None:
    """An apply is stricter than a patch, as about a key that is in a list twice. Its result may well be invalid."""
    try:
        await server_side_apply(cluster, ref, manifest, dryRun="All")
    except ApiError as refusal:
        if refusal.code != 422:
            raise


def _allocated(service: Json) -> list[Path]:
    ports = [("spec", "ports", index, "nodePort") for index in range(len(dig(service, "spec", "ports") or ()))]
    return [("spec", "clusterIP"), ("spec", "clusterIPs"), ("spec", "healthCheckNodePort"), *ports]


def overlaid(current: Any, manifest: Any) -> Any:
    """The best guess at an update that the server cannot be asked about."""
    if isinstance(current, dict) and isinstance(manifest, dict):
        return current | {key: overlaid(current.get(key), item) for key, item in manifest.items()}
    if isinstance(current, list) and isinstance(manifest, list) and len(current) == len(manifest):
        return list(map(overlaid, current, manifest))
    return manifest
