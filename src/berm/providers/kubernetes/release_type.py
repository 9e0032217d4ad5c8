"""`k8s_release`: a chart's record, kept as Helm keeps it, so that `helm` can take the release back at any time.

It is written last, so its latest revision is the last one that was applied whole.
"""

from __future__ import annotations

import base64
from typing import Any

from berm.diagnostics import error, warning
from berm.kubernetes.client import ApiError, Json
from berm.model.providers import Remote, Reply
from berm.providers.kubernetes.objects import PRE_HOOKS, RELEASE_RECORD, counterpart, dig, is_secret, put
from berm.providers.kubernetes.previews import lacks_namespace
from berm.providers.kubernetes.records import Records, chart_of, installed_at, new_record, revision_of, secret_for
from berm.providers.kubernetes.schema import RELEASE, value_of
from berm.providers.kubernetes.session import Session
from berm.values.core import NULL, Value
from berm.values.types import Null
from berm.values.verbatim import as_plain


class ReleaseType:
    """`rendered` has `has_namespace`, `is_name_implied`, and the `record` if a revision is due. A rollback has none."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._records = session.records
        self._leaving = self._implied = ""
        """The names of a release that this plan deletes, and of one that it adds for lack of a `-stack`."""

    async def import_object(self, release_id: str) -> Reply:
        record = await self._records(release_id).latest()
        if record is None or record["info"]["status"] == "uninstalled":
            return Reply()
        value = value_of(
            RELEASE,
            id=release_id,
            chart=chart_of(record),
            revision=revision_of(record),
            server_side=record.get("apply_method") == "ssa",
        )
        return Reply(Remote(value, self._session.memo.encode(uid=installed_at(record))))

    async def read(self, current: Remote) -> Reply:
        own, found = self._session.remembered(current.private).uid, await self.import_object(current.value["id"])
        is_namesake = own and found.remote.private and self._session.remembered(found.remote.private).uid != own
        return Reply() if is_namesake else found

    async def plan(self, prior: Remote, config: Value) -> Reply:
        self._check_name(prior.value, config)
        if type(config) is Null:
            await self._session.cluster.require("delete", self._records(prior.value["id"]).place)
            return Reply(stage=PRE_HOOKS)  # As with `helm uninstall`, it outlasts the objects.
        records, is_new = self._records(config["id"]), type(prior.value) is Null
        exists = is_new and type((await self.import_object(config["id"])).remote.value) is not Null
        if exists and prior.private:
            raise error("Release record cannot be replaced", f"That would erase the history of {config['id']}.")
        if not exists and (is_new or prior.value["revision"] != config["revision"]):
            await self._check_writable(records, as_plain(config["rendered"]))
        planned = value_of(RELEASE, **{name: config[name] for name in ("id", "chart", "revision")})
        return Reply(
            Remote(planned, self._session.memo.encode() if is_new else prior.private),
            requires_replace=[("id",)],
            authoritative=True,
            existing=config["id"] if exists else "",
            stage=RELEASE_RECORD,
        )

    def _check_name(self, prior: Value, config: Value) -> None:
        """A forgotten flag must not swap the release for a new one. The two are planned in either order."""
        if type(config) is Null:
            self._leaving = prior["id"].partition("/")[2]
        elif type(prior) is Null and dig(config, "rendered", "is_name_implied") is True:
            self._implied = config["id"].partition("/")[2]
        if (was := self._leaving) and (now := self._implied):
            detail = f'This was applied as "{was}". Give -stack={was} to keep that, or -stack={now} to replace it.'
            raise error("State belongs to another release", detail)

    async def _check_writable(self, records: Records, rendered: Any) -> None:
        described = dig(rendered, "record")
        record = new_record(records, 0, described if isinstance(described, dict) else {}, self._session.began)
        try:
            await self._session.cluster.client.request(
                "POST", records.place.collection, secret_for(record), dryRun="All"
            )
        except ApiError as refusal:
            if not lacks_namespace(refusal):
                raise
            if isinstance(rendered, dict):
                self._session.promises.require_namespace(records.place.namespace, rendered["has_namespace"])

    async def apply(self, prior: Value, planned: Remote, config: Value) -> Reply:
        memo = self._session.remembered(planned.private)
        if type(planned.value) is Null:
            await self._records(prior["id"]).erase()
            return Reply(Remote(NULL))
        records, revision = self._records(config["id"]), config["revision"]
        if described := dig(as_plain(config["rendered"]), "record"):
            for each in (*described["objects"], *described["hooks"]):
                await self._take_generated(each, records.place.namespace)
            await records.add(record := new_record(records, revision, described, self._session.began))
            planned = Remote(planned.value, memo.encode(uid=installed_at(record)))
        elif type(prior) is not Null and prior["revision"] == revision:
            await records.leave_server_side()
        elif not await records.go_back_to(revision):
            detail = f"Helm's record of revision {revision} is gone. The next apply writes a new one."
            return Reply(planned, [warning("Release record not restored", detail)], authoritative=True)
        return Reply(planned, authoritative=True)

    async def _take_generated(self, rendered: Json, namespace: str) -> None:
        """A generated value stays as it is live, and `helm rollback` must not bring in one that never was."""
        manifest = rendered["manifest"]
        if not rendered["generated"]:
            return
        placed = manifest | {"metadata": {"namespace": namespace} | manifest["metadata"]}
        ref = await self._session.stored_place(placed)
        live = (ref and await self._session.cluster.read(ref)) or {}
        for path in (tuple(each["path"]) for each in rendered["generated"]):
            is_text = is_secret(manifest) and path[0] == "stringData"
            value = dig(live, *counterpart(("data", *path[1:]) if is_text else path, manifest, live))
            if value is not None:
                put(manifest, path, base64.b64decode(value).decode(errors="replace") if is_text else value)
