"""Helm's records of one release: a Secret for each revision, which holds it as compressed JSON."""

from __future__ import annotations

import asyncio
import base64
import re
import time
import zlib

import msgspec

from berm.diagnostics import BermError, error
from berm.kubernetes.client import Client, Json
from berm.providers.kubernetes.cluster import Kind, Ref

_SECRETS = Kind("v1", "Secret", "secrets", True)
_KEPT_REVISIONS = 20
_INSTALLED = "Install complete"
_GZIP = 31


class Records:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.place = Ref(_SECRETS, namespace, name)
        self._client = client

    async def latest(self) -> Json | None:
        return max(await self._unsuperseded(), key=lambda record: record["version"], default=None)

    async def require_none_after(self, version: int) -> None:
        if (record := await self.latest()) and record["version"] > version:
            raise self._changed()

    def _changed(self) -> BermError:
        return error("Release has changed", f"{self.place.name} got another revision after the plan. Plan again.")

    async def add(self, record: Json) -> None:
        """The record gets the `first_deployed` of those before it."""
        earlier = sorted(await self._unsuperseded(), key=lambda each: each["version"])
        if earlier:
            record["info"]["first_deployed"] = earlier[-1]["info"].get("first_deployed")
        is_next = all(each["version"] < record["version"] for each in earlier)
        if not (
            is_next and await self._client.request_unless((409,), "POST", self.place.collection, secret_for(record))
        ):
            raise self._changed()
        for each in earlier:
            if each["info"]["status"] == "deployed":
                each["info"]["status"] = "superseded"
                await self._client.request("PUT", self._path(each["version"]), secret_for(each))
        await self.erase(up_to=record["version"] - _KEPT_REVISIONS)

    async def go_back_to(self, revision: int) -> bool:
        """By a new revision that repeats it, as `helm rollback` does. False if it is not there."""
        found, latest = await asyncio.gather(self._client.find(self._path(revision)), self.latest())
        if found and latest:
            record = _decoded(found)
            record.pop("apply_method", None)
            record["version"] = latest["version"] + 1
            record["info"] |= {"status": "deployed", "description": f"Rollback to {revision}", "last_deployed": now()}
            await self.add(record)
        return bool(found and latest)

    async def leave_server_side(self) -> None:
        if (record := await self.latest()) and record.pop("apply_method", None):
            await self._client.request("PUT", self._path(record["version"]), secret_for(record))

    async def erase(self, up_to: float = float("inf")) -> None:
        if up_to > 0:
            listed = await self._client.list(self.place.collection, names_only=True, labelSelector=self._selector)
            labels = [each["metadata"]["labels"].get("version", "") for each in listed["items"]]
            paths = [self._path(int(each)) for each in labels if each.isdecimal() and int(each) <= up_to]
            await asyncio.gather(*(self._client.request_unless((404,), "DELETE", path) for path in paths))

    @property
    def _selector(self) -> str:
        return f"owner=helm,name={self.place.name}"

    async def _unsuperseded(self) -> list[Json]:
        listed = await self._client.list(self.place.collection, labelSelector=f"{self._selector},status!=superseded")
        return list(map(_decoded, listed["items"]))

    def _path(self, version: int) -> str:
        return Ref(_SECRETS, self.place.namespace, _secret_name(self.place.name, version)).path


def chart_of(record: Json) -> str:
    metadata = record["chart"]["metadata"]
    return f"{metadata.get('name')}-{metadata.get('version')}"


def installed_at(record: Json) -> str:
    """All revisions share it, so it tells a release from a namesake that was installed later."""
    return str(record["info"].get("first_deployed") or "")


def revision_of(record: Json) -> int:
    """The one that its objects were rendered as."""
    repeated = re.fullmatch(r"Rollback to (\d{1,9})", record["info"].get("description", ""))
    return int(repeated[1]) if repeated and record["info"]["status"] == "deployed" else record["version"]


def summary_of(record: Json) -> Json:
    """What a source needs to tell whether a new revision is due."""
    hooks = "".join(f"\n---\n# Source: {each.get('path')}\n{each['manifest']}" for each in record.get("hooks") or ())
    return {
        "version": record["version"],
        "revision": revision_of(record),
        "status": record["info"]["status"],
        "was_install": revision_of(record) == 1 or record["info"].get("description") == _INSTALLED,
        "is_helms": bool(record["chart"].get("templates")),
        "chart": chart_of(record),
        "manifest": record.get("manifest", "") + hooks,
    }


def new_record(records: Records, version: int, described: Json, began: str) -> Json:
    """With no `apply_method`, Helm 4 patches as Helm 3 does, and so has no conflict with Berm over any field."""
    description = _INSTALLED if described.get("event") == "install" else "Upgrade complete"
    return {
        "name": records.place.name,
        "namespace": records.place.namespace,
        "version": version,
        "info": {"status": "deployed", "description": description, "first_deployed": began, "last_deployed": now()},
        "chart": described.get("chart"),
        "config": described.get("config"),
        "manifest": "".join(f"---\n# Source: {each['path']}\n{_text(each)}" for each in described.get("objects", ())),
        "hooks": [
            {name: each[name] for name in ("path", "events", "weight", "delete_policies")}
            | {"name": each["manifest"]["metadata"]["name"], "kind": each["manifest"]["kind"], "manifest": _text(each)}
            for each in described.get("hooks", ())
        ],
    }


def secret_for(record: Json) -> Json:
    name, version = record["name"], record["version"]
    packed = base64.b64encode(zlib.compress(msgspec.json.encode(record), wbits=_GZIP))
    labels = {"owner": "helm", "name": name, "status": record["info"]["status"], "version": str(version)}
    metadata = {"name": _secret_name(name, version), "labels": labels}
    return {"metadata": metadata, "type": "helm.sh/release.v1", "data": {"release": packed}}


def _decoded(secret: Json) -> Json:
    try:
        packed = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        record = msgspec.json.decode(zlib.decompressobj(_GZIP).decompress(packed, 1 << 28), type=dict)
        summary_of(record)
    except (KeyError, TypeError, AttributeError, ValueError, zlib.error, msgspec.DecodeError, RecursionError):
        raise error("Invalid release record", f"The Secret {secret['metadata']['name']} cannot be read.") from None
    return record


def _text(rendered: Json) -> str:
    """JSON is YAML, and leaves no doubt about which scalars are text."""
    return msgspec.json.format(msgspec.json.encode(rendered["manifest"])).decode() + "\n"


def _secret_name(release: str, version: int) -> str:
    return f"sh.helm.release.v1.{release}.v{version}"


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
