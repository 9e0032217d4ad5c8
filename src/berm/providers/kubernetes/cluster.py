"""One cluster: which it is, which kinds it serves, and its objects, read in as few requests as possible."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from berm.diagnostics import BermError, did_you_mean, error
from berm.kubernetes.client import ApiError, Client, Json, api_path, path_of

_WORTH_LISTING = 4


class Kind(Struct, frozen=True):
    api_version: str
    name: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class Ref(Struct, frozen=True):
    """Where an object is, or would be."""

    kind: Kind
    namespace: str
    name: str

    @property
    def id(self) -> str:
        """`Deployment.apps/NAMESPACE/NAME`, or `Namespace/NAME`: the same in every API version."""
        qualified = f"{self.kind.name}.{self.kind.group}".rstrip(".")
        return "/".join(filter(None, (qualified, self.namespace, self.name)))

    @property
    def collection(self) -> str:
        return path_of(self.kind.api_version, self.kind.plural, self.namespace)

    @property
    def path(self) -> str:
        return path_of(self.kind.api_version, self.kind.plural, self.namespace, self.name)


class Cluster:
    def __init__(self, client: Client, namespace: str = "") -> None:
        self.client = client
        self.namespace = namespace or client.access.namespace
        """For objects that name none."""
        self._answers: dict[Hashable, asyncio.Future[Any]] = {}
        self._batches: dict[str, tuple[set[Ref], asyncio.Future[dict[str, Json | None]]]] = {}

    def once(self, key: Hashable, ask: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        """All who ask with one key share one answer, unless it is a failure, which is not kept."""
        known = self._answers.get(key)
        if known is None or (known.done() and (known.cancelled() or known.exception())):
            known = self._answers[key] = asyncio.ensure_future(ask())
        return known if known.done() else asyncio.shield(known)

    async def uid(self) -> str:
        """Tells it from any other cluster, whatever its address. Empty if this user may not see that."""

        async def ask() -> str:
            found = await self.client.request_unless((403, 404), "GET", "/api/v1/namespaces/kube-system")
            return found["metadata"]["uid"] if found else ""

        return await self.once("uid", ask)

    async def kinds(self, api_version: str) -> dict[str, Kind]:
        async def ask() -> dict[str, Kind]:
            listed = await self.client.find(api_path(api_version)) or {}
            return {
                each["kind"]: Kind(api_version, each["kind"], each["name"], each["namespaced"])
                for each in listed.get("resources", ())
                if "/" not in each["name"]
            }

        return await self.once(("kinds", api_version), ask)

    async def kind(self, api_version: str, name: str, *, fresh: bool = False) -> Kind | None:
        """With `fresh`, an earlier answer that lacked the kind is not trusted."""
        found = (await self.kinds(api_version)).get(name)
        if found is None and fresh:
            self._answers.pop(("kinds", api_version), None)
            return await self.kind(api_version, name)
        return found

    async def any_version(self, group: str, name: str, *, fresh: bool = False) -> Kind | None:
        """The kind in the most preferred version that serves it."""
        versions = ["v1"]
        if group:
            described = await self.once(("group", group), lambda: self.client.find(f"/apis/{quote(group, safe='')}"))
            if fresh and not described:
                self._answers.pop(("group", group), None)
                return await self.any_version(group, name)
            versions = [each["groupVersion"] for each in (described or {}).get("versions", ())]
        for version in versions:
            if found := await self.kind(version, name, fresh=fresh):
                return found
        return None

    async def unknown_kind(self, api_version: str, name: str) -> BermError:
        other = await self.any_version(api_version.rpartition("/")[0], name)
        hint = f" It has it in {other.api_version}." if other else did_you_mean(name, await self.kinds(api_version))
        advice = hint or " Check the spelling, or add its CustomResourceDefinition."
        return error("Unknown kind", f"The cluster has no kind {name} in {api_version}.{advice}")

    async def api_versions(self) -> list[str]:
        """Each group version, and each kind as `apps/v1/Deployment`. A group whose server is down lists no kinds."""

        async def with_kinds(version: str) -> list[str]:
            with suppress(ApiError):
                return [version, *(f"{version}/{name}" for name in await self.kinds(version))]
            return [version]

        groups = (await self.client.request("GET", "/apis"))["groups"]
        versions = ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]
        return [name for names in await asyncio.gather(*map(with_kinds, versions)) for name in names]

    def locate(self, kind: Kind, manifest: Json) -> Ref:
        metadata = manifest["metadata"]
        return Ref(kind, (metadata.get("namespace") or self.namespace) if kind.namespaced else "", metadata["name"])

    async def require(self, verb: str, ref: Ref) -> None:
        """For what no dry run can check."""
        wanted = {"verb": verb, "group": ref.kind.group, "resource": ref.kind.plural, "namespace": ref.namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = await self.once(
            (verb, ref.collection), lambda: self.client.request("POST", path, {"spec": {"resourceAttributes": wanted}})
        )
        if not review["status"]["allowed"]:
            where = f' in the namespace "{ref.namespace}"' if ref.namespace else ""
            raise ApiError(403, {"message": f"This user cannot {verb} {ref.kind.plural}{where}"})

    async def read(self, ref: Ref) -> Json | None:
        """As it is now, and shared with other callers. Reads of one collection that come together become one list."""
        collection = ref.collection
        if collection not in self._batches:
            self._batches[collection] = (set(), asyncio.ensure_future(self._read_batch(collection)))
        wanted, found = self._batches[collection]
        wanted.add(ref)
        return (await asyncio.shield(found)).get(ref.name)

    async def _read_batch(self, collection: str) -> dict[str, Json | None]:
        await asyncio.sleep(0)
        wanted = list(self._batches.pop(collection)[0])
        if len(wanted) >= _WORTH_LISTING:
            try:
                return {item["metadata"]["name"]: item for item in (await self.client.list(collection))["items"]}
            except ApiError as refusal:
                if refusal.code not in (403, 404, 405):
                    raise
        found = await asyncio.gather(*(self.client.find(ref.path) for ref in wanted))
        return {ref.name: each for ref, each in zip(wanted, found, strict=True)}
