"""A Helm release's hooks, as resources that stand before and after its objects.

`k8s_hooks` run when they are created or updated, which cannot be undone. `k8s_delete_hooks` run when they are deleted.
They are a type apart so that rolling back a takeover takes them out of the state, along with the release.
"""

from __future__ import annotations

import asyncio

from berm.diagnostics import BermError, Diagnostic, error
from berm.kubernetes.client import Json
from berm.model.providers import Remote, Reply
from berm.providers.kubernetes.cluster import Ref
from berm.providers.kubernetes.health import hook_health
from berm.providers.kubernetes.objects import POST_HOOKS, PRE_HOOKS
from berm.providers.kubernetes.ownership import is_ours
from berm.providers.kubernetes.records import installed_at
from berm.providers.kubernetes.request import Request, with_unknowns
from berm.providers.kubernetes.schema import DELETE_HOOKS, HOOKS, value_of
from berm.providers.kubernetes.session import Session
from berm.values.core import NULL, Object, Path, Value
from berm.values.types import STRING, Null, Unknown
from berm.values.verbatim import as_plain

_NEVER_DELETED = ("CustomResourceDefinition", "Namespace", "PersistentVolumeClaim", "PersistentVolume")
"""No plan shows a hook's delete, so none may lose data."""


class HooksType:
    """`rendered` has the release's `event`, which is empty if it has no new revision, some of its objects as
    `witnesses`, and for each hook, `each`, as an object's `rendered`.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    async def import_object(self, hooks_id: str) -> Reply:
        """Never found, so hooks that a crash cut off count as not run."""
        return Reply()

    async def read(self, current: Remote) -> Reply:
        return Reply(current)

    async def plan(self, prior: Remote, config: Value) -> Reply:
        if type(config) is Null:
            return Reply()
        before, phase = prior.value, _phase(config)
        stage = PRE_HOOKS if phase == "pre" else POST_HOOKS
        rendered = as_plain(config["rendered"]) or {}
        event, is_new = rendered.get("event"), type(before) is Null
        if event in (None, "") and not is_new:
            return Reply(prior, authoritative=True, stage=stage)
        if event == "install" and phase == "post":
            event = config["event"]
        elif event == "install":
            is_past_install = not is_new and before["event"] != "install"
            event = await self._first_event(rendered["witnesses"], is_past_install)
        for _, request in _due(config, f"{phase}-{'upgrade' if type(event) is Unknown else event}"):
            await self._session.cluster.require("create", (await self._session.planned_place(request))[0])
        revision = 1 if is_new else before["revision"] + 1
        event = "adopt" if event in (None, "") else event
        planned = value_of(HOOKS, id=config["id"], hooks=_foreseeable(config), event=event, revision=revision)
        return Reply(Remote(planned, self._session.memo.encode()), authoritative=True, stage=stage)

    async def _first_event(self, witnesses: list[Json], is_past_install: bool) -> str:
        """Objects with no release record may have come from `helm template`, by way of kubectl or Argo CD."""
        found = await _live(self._session, witnesses)
        return "adopt" if found and (is_past_install or not any(map(is_ours, found))) else "install"

    async def apply(self, prior: Value, planned: Remote, config: Value) -> Reply:
        self._session.remembered(planned.private)
        if type(planned.value) is Null:
            return Reply(Remote(NULL))
        value = Object(planned.value | {"hooks": config["hooks"]})
        problems = await _run(self._session, _due(config, f"{_phase(value)}-{value['event']}"))
        return Reply(Remote(value, planned.private), problems, authoritative=True)


class DeleteHooksType:
    """`rendered` is as for `HooksType`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def import_object(self, hooks_id: str) -> Reply:
        """Importing them is what keeps a module that was only renamed from running them."""
        return Reply(await self._stored(hooks_id, []))

    async def _stored(self, hooks_id: str, hooks: Value) -> Remote:
        record = await self._session.records(hooks_id).latest()
        installed = installed_at(record) if record else self._session.began
        return Remote(
            value_of(DELETE_HOOKS, id=hooks_id, hooks=hooks, installed=installed), self._session.memo.encode()
        )

    async def read(self, current: Remote) -> Reply:
        """They must not run on a namesake that someone else installed."""
        record = await self._session.records(current.value["id"]).latest()
        return Reply() if record and installed_at(record) != current.value["installed"] else Reply(current)

    async def plan(self, prior: Remote, config: Value) -> Reply:
        # Deletes go from the last stage to the first.
        stage = POST_HOOKS if _phase(prior.value if type(config) is Null else config) == "pre-delete" else PRE_HOOKS
        if type(config) is Null:
            return Reply(stage=stage)
        rendered = as_plain(config["rendered"]) or {}
        event, is_new = rendered.get("event"), type(prior.value) is Null
        if is_new and prior.private:
            raise error("Delete hooks cannot be replaced", "They would run, on a release that stays.")
        if event == "" and not is_new and prior.value["hooks"]:
            return Reply(prior, authoritative=True, stage=stage)
        installed = STRING.unknown if is_new or event == "install" else prior.value["installed"]
        value = value_of(DELETE_HOOKS, id=config["id"], hooks=_foreseeable(config), installed=installed)
        planned = Remote(value, self._session.memo.encode())
        exists = is_new and rendered and (event != "install" or await _live(self._session, rendered["witnesses"]))
        return Reply(planned, authoritative=True, existing=config["id"] if exists else "", stage=stage)

    async def apply(self, prior: Value, planned: Remote, config: Value) -> Reply:
        self._session.remembered(planned.private)
        if type(planned.value) is Null:
            return Reply(Remote(NULL), await _run(self._session, _due(prior, _phase(prior))))
        return Reply(await self._stored(config["id"], config["hooks"]), authoritative=True)


async def _live(session: Session, witnesses: list[Json]) -> list[Json]:
    refs = filter(None, await asyncio.gather(*map(session.stored_place, witnesses)))
    return list(filter(None, await asyncio.gather(*map(session.cluster.read, refs))))


async def _run(session: Session, due: list[tuple[list[str], Request]]) -> list[Diagnostic]:
    """One at a time. As in Helm, those that succeeded are cleaned up only at the end: later ones may need them."""
    writer, problems = session.writer, list[Diagnostic]()
    spent: list[tuple[Ref, str]] = []
    try:
        for policy, request in due:
            await session.require_planned_release(request)
            ref = writer.cluster.locate(await writer.served(request.manifest), request.manifest)
            earlier = await writer.cluster.read(ref)
            manifest = request.to_send(ref, earlier)
            if earlier and "before-hook-creation" in policy and ref.kind.name not in _NEVER_DELETED:
                await writer.delete(ref, earlier["metadata"]["uid"])
            live = await (writer.apply if ref.kind.name in _NEVER_DELETED else writer.create)(ref, manifest)
            live, problems = await writer.wait(ref, live, hook_health)
            if ("hook-failed" if problems else "hook-succeeded") in policy and ref.kind.name not in _NEVER_DELETED:
                spent.append((ref, live["metadata"]["uid"]))
            if problems:
                break
        for ref, uid in reversed(spent):
            await writer.delete(ref, uid)
    except BermError as failure:
        problems += failure.diagnostics
    return problems


def _phase(value: Value) -> str:
    return value["id"].rpartition("/")[2]


def _foreseeable(config: Value) -> Value:
    """The hooks, with unknowns for what comes out differently in each rendering."""
    said = (as_plain(config["rendered"]) or {}).get("each") or ()
    generated = [(index, each["generated"]) for index, each in enumerate(said) if isinstance(each["generated"], list)]
    paths: list[Path] = [(index, "manifest", *one["path"]) for index, listed in generated for one in listed]
    return with_unknowns(config["hooks"], paths)


def _due(value: Value, event: str) -> list[tuple[list[str], Request]]:
    hooks = as_plain(value["hooks"])
    rendered = (as_plain(value["rendered"]) or {}).get("each") or [{}] * len(hooks)
    for hook in hooks:  # A destroy need not be given the namespace again.
        hook["manifest"]["metadata"].setdefault("namespace", value["id"].partition("/")[0])
    return [
        (hook["delete_policy"], Request.checked(hook["manifest"], said))
        for hook, said in zip(hooks, rendered, strict=True)
        if event in hook["events"]
    ]
