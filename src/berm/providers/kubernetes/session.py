"""A configured provider's cluster, and what its resource types need of it."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct, field

from berm.diagnostics import error
from berm.kubernetes.client import Json
from berm.providers.kubernetes.cluster import Cluster, Kind, Ref
from berm.providers.kubernetes.conformity import Definition, definitions_from, definitions_in, drop_unknown_fields
from berm.providers.kubernetes.objects import Memo
from berm.providers.kubernetes.records import Records, now
from berm.providers.kubernetes.request import Request
from berm.providers.kubernetes.writer import Writer


class Promises:
    """The namespaces and kinds that this run has been asked for, which the cluster may not have yet."""

    def __init__(self) -> None:
        self.namespaces: set[str] = set()
        self._definitions: dict[tuple[str, str], Definition] = {}

    def note(self, manifest: Json) -> None:
        if manifest["kind"] == "Namespace":
            self.namespaces.add(manifest["metadata"]["name"])
        elif manifest["kind"] == "CustomResourceDefinition":
            self._definitions |= definitions_in(manifest.get("spec"))

    def require_namespace(self, name: str, is_in_source: bool) -> None:
        """For one that the cluster lacks."""
        if not (is_in_source or name in self.namespaces):
            raise error(
                "Unknown namespace", f'There is no namespace "{name}". Create it, or add a Namespace object for it.'
            )

    def definition(self, request: Request) -> Definition | None:
        own = request.says("definition")
        known = definitions_from(own) if own else self._definitions
        return known.get((request.manifest["apiVersion"], request.manifest["kind"]))


class Session(Struct, frozen=True):
    cluster: Cluster
    writer: Writer
    memo: Memo
    """For an object that is made now."""
    promises: Promises
    is_namespace_chosen: bool
    """The default namespace is not simply the context's."""
    began: str = field(default_factory=now)
    """A release that is installed now has this as its `first_deployed`, which its hooks need to know beforehand."""

    def records(self, release_id: str) -> Records:
        """The id begins with NAMESPACE/RELEASE."""
        namespace, name, *_ = *release_id.split("/"), ""
        return Records(self.cluster.client, namespace, name)

    async def require_planned_release(self, request: Request) -> None:
        """Before the first change, or a plan that a `helm upgrade` has overtaken would undo that upgrade."""
        if follows := request.says("follows"):
            release_id, version = follows
            records = self.records(release_id)
            await self.cluster.once(f"{release_id} at {version}", lambda: records.require_none_after(version))

    def remembered(self, private: bytes) -> Memo:
        """Raises if the object belongs to another cluster, where it would only seem to be missing."""
        memo, here = Memo.decode(private), self.memo
        if memo.cluster != here.cluster if memo.cluster and here.cluster else memo.server != here.server:
            current = "another cluster at that address" if memo.server == here.server else f"the one at {here.server}"
            detail = (
                f"This state belongs to the cluster at {memo.server}, but the context leads to {current}. Choose the "
                "right one with -context, or keep a state for each with berm workspace new."
            )
            raise error("State belongs to another cluster", detail)
        return memo

    async def planned_place(self, request: Request) -> tuple[Ref, bool]:
        """And whether the cluster serves that kind already."""
        manifest = request.manifest
        served = await self.cluster.kind(manifest["apiVersion"], manifest["kind"])
        definition = None if served else self.promises.definition(request)
        kind = served or (definition and definition.kind)
        if not kind:
            raise await self.cluster.unknown_kind(manifest["apiVersion"], manifest["kind"])
        if served:
            await self.fit(request, served)
        return self.cluster.locate(kind, manifest), bool(served)

    async def fit(self, request: Request, kind: Kind) -> None:
        if request.says("lenient"):
            request.warnings += await drop_unknown_fields(self.cluster, kind, request.manifest)

    async def stored_place(self, manifest: Json) -> Ref | None:
        """None if its kind is gone, and so is it."""
        api_version, name = manifest["apiVersion"], manifest["kind"]
        kind = await self.cluster.kind(api_version, name)
        kind = kind or await self.cluster.any_version(api_version.rpartition("/")[0], name)
        return self.cluster.locate(kind, manifest) if kind else None


def digest(*documents: Any) -> str:
    return sha256(msgspec.json.encode(documents, order="sorted")).hexdigest()
