"""`k8s_object`: any object, planned by a dry run and written by server-side apply."""

from __future__ import annotations

from contextlib import suppress

from berm.diagnostics import BermError, Diagnostic, error, warning
from berm.kubernetes.client import ApiError, Json
from berm.model.providers import Remote, Reply
from berm.providers.kubernetes.cluster import Ref
from berm.providers.kubernetes.conformity import check_against
from berm.providers.kubernetes.health import HEALTHY, awaits_image, health_of
from berm.providers.kubernetes.objects import USED_BY_PODS, dig, stage_of, view_of, whole_manifest
from berm.providers.kubernetes.ownership import is_ours, previous_manager
from berm.providers.kubernetes.previews import (
    immutable_fields,
    lacks_another_object,
    lacks_namespace,
    overlaid,
    preview,
)
from berm.providers.kubernetes.request import Request
from berm.providers.kubernetes.schema import object_value
from berm.providers.kubernetes.session import Session, digest
from berm.providers.kubernetes.stateful_sets import delete_stuck_pods
from berm.providers.kubernetes.succession import APPLIERS, Legacy, without_predecessors
from berm.values.core import NULL, Path, Value, is_wholly_known
from berm.values.paths import at
from berm.values.types import Null

_RELEASE = ("metadata", "annotations", "meta.helm.sh/release-name")


class ObjectType:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._cluster = session.cluster
        self._writer = session.writer
        self._refreshed: dict[Ref, Json] = {}
        """What the last read found, until a plan has used it."""
        self._adopting: dict[str, Ref] = {}
        self._deleted: dict[Ref, Value] = {}
        """By this apply. A replacement with unknown values is planned again after its delete."""

    async def import_object(self, object_id: str) -> Reply:
        ref = self._adopting.get(object_id) or await self._parsed(object_id)
        live = ref and await self._existing(ref)
        if not ref or not live:
            return Reply()
        manager = None if is_ours(live) else previous_manager(live)
        value = object_value(ref.id, view_of(live, ref), managed_by=manager, unfinished=health_of(live) is not HEALTHY)
        return Reply(Remote(value, self._session.memo.encode(uid=live["metadata"]["uid"])))

    async def _parsed(self, object_id: str) -> Ref | None:
        qualified, *place = object_id.split("/")
        name, _, group = qualified.partition(".")
        kind = await self._cluster.any_version(group, name, fresh=True)
        if kind and (len(place) != 1 + kind.namespaced or not all(place)):
            raise error("Invalid import id", f"Write {qualified}{'/NAMESPACE' * kind.namespaced}/NAME.")
        return Ref(kind, place[0] if kind.namespaced else "", place[-1]) if kind else None

    async def _existing(self, ref: Ref) -> Json | None:
        live = await self._cluster.read(ref)
        return None if live is None or live["metadata"].get("deletionTimestamp") else live

    async def read(self, current: Remote) -> Reply:
        memo, value = self._session.remembered(current.private), current.value
        ref = await self._session.stored_place(value["manifest"])
        live = ref and await self._existing(ref)
        if not ref or not live or (live["metadata"]["uid"] != memo.uid and not is_ours(live)):
            return Reply()  # A namesake that someone else made is not this object.
        self._refreshed[ref] = live
        unfinished = value["unfinished"] is True and health_of(live) is not HEALTHY
        kept = {name: value[name] for name in ("keep", "managed_by")}
        fresh = object_value(ref.id, view_of(live, ref), unfinished=unfinished, **kept)
        return Reply(Remote(fresh, memo.encode(uid=live["metadata"]["uid"])))

    async def plan(self, prior: Remote, config: Value) -> Reply:
        if type(config) is Null:
            return await self._plan_delete(prior)
        request = Request.of(config)
        self._session.promises.note(request.manifest)
        ref, is_served = await self._session.planned_place(request)
        existing, forcing = "", list[Path]()
        if type(prior.value) is Null:
            await self._inherit(request, ref, prior.private)
            view, existing = await self._plan_create(request, ref, is_served, is_replacing=bool(prior.private))
        elif ref.id != prior.value["id"]:
            self._check_namespace(prior, ref)
            view, forcing = request.to_send(ref, None), [("id",)]
        else:
            view, forcing = await self._plan_update(request, ref, is_served, prior, is_wholly_known(config["manifest"]))
        is_forced = bool(forcing) and ref.id == prior.value["id"]
        planned = object_value(ref.id, request.foreseeable(view), keep=config["keep"] is True)
        if forcing:
            await self._check_deletable(prior)
            # The server may blame a field in which only its own defaults differ.
            differing = [path for path in forcing if at(prior.value, path) != at(planned, path)]
            forcing = differing or [("manifest",), ("secret",)]
        return Reply(
            Remote(planned, self._session.memo.encode(is_forced=is_forced)),
            request.warnings,
            forcing,
            authoritative=True,
            existing=existing,
            stage=stage_of(view),
        )

    async def _inherit(self, request: Request, ref: Ref, private: bytes) -> None:
        """A replacement that nobody asked for keeps the generated values, since data may be locked with them."""
        if ref in self._deleted:
            request.keep_generated(whole_manifest(self._deleted[ref]))
        elif private and self._session.remembered(private).is_forced:
            request.keep_generated(await self._cluster.read(ref) or {})

    def _check_namespace(self, prior: Remote, ref: Ref) -> None:
        """A forgotten flag, or a context that was switched to another namespace, must not move everything."""
        was, now = self._session.remembered(prior.private).namespace, self._cluster.namespace
        is_moved = at(prior.value, ("manifest", "metadata", "namespace")) == was != now == ref.namespace
        if is_moved and not self._session.is_namespace_chosen:
            detail = f'This was applied in "{was}". Give -namespace={was} to stay there, or -namespace={now} to move.'
            raise error("State belongs to another namespace", detail)

    async def _plan_create(self, request: Request, ref: Ref, is_served: bool, is_replacing: bool) -> tuple[Json, str]:
        manifest = request.to_send(ref, None)
        if not is_served:
            self._conforms(request)
            await self._cluster.require("create", ref)
            return manifest, ""
        live = await self._cluster.read(ref)
        if live and not is_replacing and not live["metadata"].get("deletionTimestamp"):
            self._check_adoptable(request, ref, live)
            self._adopting[ref.id] = ref
            return manifest, ref.id
        if live:
            await self._cluster.require("create", ref)
            with suppress(ApiError):
                return await preview(
                    self._cluster, ref, manifest, None, request.warnings, Ref(ref.kind, ref.namespace, "berm-preview")
                ), ""
            return manifest, ""
        try:
            return await preview(self._cluster, ref, manifest, None, request.warnings), ""
        except ApiError as refusal:
            if lacks_namespace(refusal):
                return await self._preview_elsewhere(request, ref, manifest), ""
            if not await self._is_premature(request, refusal):
                raise
            return manifest, ""

    async def _preview_elsewhere(self, request: Request, ref: Ref, manifest: Json) -> Json:
        self._session.promises.require_namespace(ref.namespace, request.says("has_namespace"))
        try:
            return await preview(
                self._cluster, ref, manifest, None, request.warnings, Ref(ref.kind, "default", ref.name)
            )
        except ApiError as refusal:
            if refusal.code in (400, 422) and not await self._is_premature(request, refusal):
                raise
            return manifest

    async def _is_premature(self, request: Request, refusal: ApiError) -> bool:
        """Whether the server refuses only because it has not had the rest of this apply."""
        definition = self._session.promises.definition(request)
        if definition is None or refusal.code not in (400, 422, 500):
            return lacks_another_object(refusal)
        kind = definition.kind
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind.plural}.{kind.group}"
        versions = dig(await self._cluster.once(path, lambda: self._cluster.client.find(path)), "spec", "versions")
        schemas = [dig(each, "schema", "openAPIV3Schema") for each in versions or ()]
        if _without_prose(definition.schema) in map(_without_prose, schemas):
            return False
        self._conforms(request)
        return True

    def _conforms(self, request: Request) -> None:
        if definition := self._session.promises.definition(request):
            check_against(definition, request.manifest)

    def _check_adoptable(self, request: Request, ref: Ref, live: Json) -> None:
        owner = next((each for each in live["metadata"].get("ownerReferences", ()) if each.get("controller")), None)
        if owner:
            detail = f"{ref.id} exists, and {owner['kind']} {owner['name']} controls it. Rename this one."
            raise error("Object belongs to someone else", detail)
        release = dig(live, *_RELEASE)
        if release and release != dig(request.manifest, *_RELEASE):
            detail = (
                f'{ref.id} exists, and is part of the Helm release "{release}". To take the release over, run its '
                f"chart with -stack={release}, or with release_name in a module block."
            )
            raise error("Object belongs to someone else", detail)
        if is_ours(live) and request.rendered is not None:
            detail = "Berm applied this object before, under another address or from another state."
            request.warnings.append(warning("Object may have another owner", f"{detail} Only one may manage it."))

    async def _plan_update(
        self, request: Request, ref: Ref, is_served: bool, prior: Remote, is_known: bool
    ) -> tuple[Json, list[Path]]:
        current = whole_manifest(prior.value)
        live = (self._refreshed.pop(ref, None) or await self._cluster.read(ref)) if is_served else None
        manifest = request.to_send(ref, live)
        if not is_served:
            self._conforms(request)
            return overlaid(current, manifest), []
        if is_known and self._session.remembered(prior.private).digest == digest(manifest, current):
            return current, []
        try:
            legacy = _legacy(request, prior.value, live) if live else None
            return await preview(self._cluster, ref, manifest, live, request.warnings, legacy=legacy), []
        except ApiError as refusal:
            fields = immutable_fields(refusal)
            if not fields and not await self._is_premature(request, refusal):
                raise
        is_secret = isinstance(prior.value["secret"], dict)
        paths: list[Path] = [("secret",) if is_secret and path == ("data",) else ("manifest", *path) for path in fields]
        return overlaid(current, manifest), paths

    async def _plan_delete(self, prior: Remote) -> Reply:
        keep = prior.value["keep"] is True
        if not keep:
            await self._check_deletable(prior)
        manifest = prior.value["manifest"]
        return Reply(stage=stage_of(manifest), put_off=manifest["kind"] in USED_BY_PODS, forget=keep)

    async def _check_deletable(self, prior: Remote) -> None:
        if ref := await self._session.stored_place(prior.value["manifest"]):
            await self._writer.delete(ref, self._session.remembered(prior.private).uid, dry_run=True)

    async def apply(self, prior: Value, planned: Remote, config: Value) -> Reply:
        memo = self._session.remembered(planned.private)
        if type(planned.value) is Null:
            if prior["keep"] is not True and (ref := await self._session.stored_place(prior["manifest"])):
                await self._writer.delete(ref, memo.uid)
                self._deleted[ref] = prior
            return Reply(Remote(NULL))
        request = Request.of(config)
        await self._session.require_planned_release(request)
        ref = self._cluster.locate(await self._writer.served(request.manifest), planned.value["manifest"])
        await self._session.fit(request, ref.kind)
        problems: list[Diagnostic] = []
        if type(prior) is Null:
            request.keep_generated(whole_manifest(planned.value))
            manifest = request.to_send(ref, None)
            live = await self._writer.create(ref, manifest)
        else:
            if (before := await self._existing(ref)) is None:
                raise error("Object no longer exists", f"{ref.id} was deleted after the plan. Plan again.")
            manifest = request.to_send(ref, before)
            if legacy := _legacy(request, prior, before):
                await self._writer.reassign(ref, before, legacy.inherited)
            live = await self._writer.apply(ref, manifest)
            if request.rendered is None or prior["unfinished"] is True:
                problems += await delete_stuck_pods(self._writer, ref, before, live)
        try:
            if type(prior) is not Null and type(prior["managed_by"]) is str:
                live = await self._writer.reassign(ref, live, without_predecessors)
        except BermError as failure:
            problems += failure.diagnostics
        live, unhealthy = await self._writer.wait(ref, live)
        # What a rollback puts back may not have been healthy in the first place.
        problems += [warning(e.summary, e.detail) for e in unhealthy] if request.rendered is None else unhealthy
        if awaits_image(live):
            detail = f"{ref.id} has no image until an OpenShift image trigger sets one, so Berm did not wait for it."
            problems.append(warning("Object has no image yet", detail))
        view = view_of(live, ref)
        value = object_value(ref.id, view, keep=config["keep"] is True, unfinished=bool(unhealthy))
        private = memo.encode(uid=live["metadata"]["uid"], digest=digest(manifest, view))
        return Reply(Remote(value, private), problems, authoritative=True)


def _legacy(request: Request, prior: Value, live: Json) -> Legacy | None:
    """After the takeover, a `kubectl apply` is a change by hand, but a `helm upgrade` is a revision of the release."""
    managers = APPLIERS if type(prior["managed_by"]) is str else ("helm",)
    return Legacy.of(live, request.manifest, () if request.rendered is None else managers)


def _without_prose(schema: object) -> object:
    if isinstance(schema, dict):
        return {k: _without_prose(v) for k, v in schema.items() if k != "description" or isinstance(v, dict)}
    return list(map(_without_prose, schema)) if isinstance(schema, list) else schema
