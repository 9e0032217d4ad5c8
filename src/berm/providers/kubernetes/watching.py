"""Waits until an object is no longer what the state says. Changes to its status, or by a controller, do not count."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from berm.kubernetes.access import Access
from berm.kubernetes.client import Client, Json
from berm.providers.kubernetes.cluster import Ref
from berm.providers.kubernetes.objects import view_of
from berm.providers.kubernetes.schema import object_value
from berm.values.core import Value
from berm.values.equality import same

_RELIST_SECONDS = 1


async def until_changed(access: Access, expected: Mapping[Ref, Value]) -> None:
    """One watch for each collection. It lists first, so a change made before it began is not missed."""
    collections: dict[str, dict[str, tuple[Ref, Value]]] = {}
    for ref, value in expected.items():
        collections.setdefault(ref.collection, {})[ref.name] = (ref, value)
    client = Client(access)
    watches = [asyncio.create_task(_watch(client, path, objects)) for path, objects in collections.items()]
    try:
        await next(asyncio.as_completed(watches))
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
        await client.close()


async def _watch(client: Client, path: str, objects: Mapping[str, tuple[Ref, Value]]) -> None:
    only: Json = {"fieldSelector": f"metadata.name={next(iter(objects))}"} if len(objects) == 1 else {}
    while True:
        listed = await client.list(path, **only)
        found = {item["metadata"]["name"]: item for item in listed["items"]}
        if any(name not in found or _differs(found[name], *known) for name, known in objects.items()):
            return
        async for event, live in client.watch(path, listed["metadata"]["resourceVersion"], **only):
            known = objects.get(live["metadata"].get("name", ""))
            if known and (event == "DELETED" or _differs(live, *known)):
                return
        await asyncio.sleep(_RELIST_SECONDS)


def _differs(live: Json, ref: Ref, expected: Value) -> bool:
    value = object_value(ref.id, view_of(live, ref))
    return not all(same(value[name], expected[name]) for name in ("manifest", "secret"))
