"""The provider's entrance: connects to the cluster, and hands each call to its resource type."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any

import msgspec

from berm.diagnostics import BermError, Diagnostic, error, warning
from berm.kubernetes.client import Client, Unreachable
from berm.kubernetes.kubeconfig import find_access
from berm.model.addresses import Mode
from berm.model.host import Host
from berm.model.providers import ProviderLost, Remote, Reply, Watch
from berm.model.state import StoredObject
from berm.providers.builtin.base import InProcessProvider
from berm.providers.kubernetes.cluster import Cluster
from berm.providers.kubernetes.conformity import check_against, check_in
from berm.providers.kubernetes.hooks_type import DeleteHooksType, HooksType
from berm.providers.kubernetes.object_type import ObjectType
from berm.providers.kubernetes.objects import Memo
from berm.providers.kubernetes.records import Records, summary_of
from berm.providers.kubernetes.release_type import ReleaseType
from berm.providers.kubernetes.request import Request
from berm.providers.kubernetes.schema import (
    CLUSTER,
    DELETE_HOOKS,
    DOCUMENT,
    HOOKS,
    OBJECT,
    RELEASE,
    object_value,
    value_of,
)
from berm.providers.kubernetes.session import Promises, Session
from berm.providers.kubernetes.writer import Writer
from berm.providers.refusals import refusal, written_by_newer_provider
from berm.values.core import List, Value, is_wholly_known
from berm.values.types import STRING, Null, Unknown

_MOST_REQUESTS = 64
"""An API server queues what it cannot take at once, and by default admits 600 requests."""
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d+\.?\d*|\.\d+)(ms|s|m|h)"


class KubernetesProvider(InProcessProvider):
    document = DOCUMENT

    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings: dict[str, str] = dict(host.selections)
        self._is_configured = False
        self._promises = Promises()
        self._client: Client | None = None
        self._session: Session | None = None
        self._types: dict[str, ObjectType | HooksType | DeleteHooksType | ReleaseType] = {}
        self._validating: asyncio.Future[Reply] | None = None

    async def validate_configuration(self, config: Value) -> Reply:
        self._settings |= {name: item for name, item in config.items() if type(item) is str}
        return Reply()

    async def configure(self, config: Value) -> Reply:
        """With unknown settings there is no cluster yet, and the sources defer their objects."""
        self._is_configured = True
        await self.validate_configuration(config)
        return await _answer(self._connect()) if is_wholly_known(config) else Reply()

    async def _connect(self) -> Reply:
        host, settings = self._host, self._settings
        timeout = _seconds(settings.get("timeout", "5m"))
        access = find_access(host.root, host.environment, settings.get("config_path", ""), settings.get("context", ""))
        await self.close()
        self._client = Client(access, host.parallelism or _MOST_REQUESTS)
        cluster = Cluster(self._client, settings.get("namespace", ""))
        memo = Memo.new(await cluster.uid(), access.server, cluster.namespace)
        writer, is_chosen = Writer(cluster, timeout), bool(settings.get("namespace"))
        session = self._session = Session(cluster, writer, memo, self._promises, is_chosen)
        self._types = {
            OBJECT: ObjectType(session),
            HOOKS: HooksType(session),
            DELETE_HOOKS: DeleteHooksType(session),
            RELEASE: ReleaseType(session),
        }
        return Reply()

    def _connected(self) -> Session:
        if self._session is None:
            detail = "The provider's settings depend on values known only after apply. Apply those first, with -target."
            raise error("Kubernetes cluster is not known yet", detail)
        return self._session

    def _type(self, type_name: str) -> Any:
        self._connected()
        return self._types[type_name]

    async def validate(self, mode: Mode, type_name: str, config: Value) -> Reply:
        """A plan has the server's dry run, which checks more."""
        if type_name == OBJECT and type(config["rendered"]) is Null:
            # Only a rollback leaves that out, and it is spared the checks of ownership and health.
            detail = "Put the manifest in a file, and name its directory as the source of a module."
            return refusal(f"A {OBJECT} cannot be written directly", detail)
        if self._is_configured or type_name != OBJECT or type(config["manifest"]) is Unknown:
            return Reply()
        return await _answer(self._validate(config))

    async def _validate(self, config: Value) -> Reply:
        request = Request.of(config)
        manifest = request.manifest
        self._promises.note(manifest)
        if definition := self._promises.definition(request):
            check_against(definition, manifest)
            return Reply()
        is_first = self._validating is None
        self._validating = self._validating or asyncio.ensure_future(_answer(self._connect()))
        if failures := (await self._validating).diagnostics:
            detail = f"Only objects whose definitions are in the source were checked. {failures[0].detail}"
            return Reply(diagnostics=[warning("No cluster to check against", detail)] * is_first)
        session = self._connected()
        await check_in(session.cluster, (await session.planned_place(request))[0].kind, manifest)
        return Reply(diagnostics=request.warnings)

    async def open_ephemeral(self, type_name: str, config: Value) -> Reply:
        return await _answer(self._describe(config))

    async def _describe(self, config: Value) -> Reply:
        if self._session is None:
            return Reply(Remote(value_of(CLUSTER)))
        cluster = self._session.cluster
        release, namespace = (
            each if type(each) is str else "" for each in (config["release"], config["release_namespace"])
        )
        record = await Records(cluster.client, namespace or cluster.namespace, release).latest() if release else None
        value = value_of(
            CLUSTER,
            record=record and summary_of(record),
            version=(await cluster.once("version", lambda: cluster.client.request("GET", "/version")))["gitVersion"],
            api_versions=List(await cluster.api_versions() if config["discover"] is True else (), STRING),
            namespace=cluster.namespace,
            config_path=self._settings.get("config_path", ""),
            context=cluster.client.access.context,
        )
        return Reply(Remote(value))

    async def close_ephemeral(self, type_name: str, private: bytes) -> Reply:
        return Reply()

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        if stored.schema_version:
            return written_by_newer_provider("k8s", type_name)
        try:
            self._connected().remembered(stored.private)
            return Reply(Remote(_stored_value(type_name, msgspec.json.decode(stored.attributes))))
        except BermError as failure:
            return Reply(diagnostics=failure.diagnostics)
        except (msgspec.DecodeError, KeyError, TypeError, AttributeError):
            return refusal("Invalid resource in state", f"The stored {type_name} cannot be read.")

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        if identity is not None:
            return await super().import_object(type_name, import_id, identity)
        return await _answer(self._type(type_name).import_object(import_id))

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        return await _answer(self._type(type_name).read(current))

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        return await _answer(self._type(type_name).plan(prior, config))

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        try:
            return await self._type(type_name).apply(prior, planned, config)
        except Unreachable as lost:
            raise ProviderLost(*lost.diagnostics) from None
        except BermError as failure:
            return Reply(diagnostics=failure.diagnostics)

    def last_activity(self, type_name: str) -> str:
        waits = self._session.writer.waiting_for if self._session else {}
        return "; ".join(f"{ref.id}: {message}" for ref, message in list(waits.items())[:2])

    async def watch(self, objects: Sequence[tuple[str, StoredObject]]) -> Watch | None:
        from berm.providers.kubernetes.watching import until_changed

        if self._session is None:
            return None
        values = [_stored_value(OBJECT, msgspec.json.decode(each.attributes)) for of, each in objects if of == OBJECT]
        expected = {ref: value for value in values if (ref := await self._session.stored_place(value["manifest"]))}
        return partial(until_changed, self._session.cluster.client.access, expected) if expected else None

    async def stop(self) -> None:
        if self._session:
            self._session.writer.stopped = True

    async def close(self) -> None:
        if self._client:
            await self._client.close()


async def _answer(call: Awaitable[Reply]) -> Reply:
    try:
        return await call
    except BermError as failure:
        return Reply(diagnostics=list[Diagnostic](failure.diagnostics))


def _stored_value(type_name: str, stored: dict[str, Any]) -> Value:
    """Not by way of the JSON codec, which would normalize the text of a ConfigMap."""
    if type_name in (HOOKS, DELETE_HOOKS):
        return value_of(type_name, **stored | {"hooks": stored["hooks"]["value"]})
    if type_name == RELEASE:
        return value_of(RELEASE, **stored)
    view = stored["manifest"]["value"]
    if stored["secret"]:
        view["data"] = {key: entry["value"] for key, entry in stored["secret"].items()}
    return object_value(stored["id"], view, **{name: stored[name] for name in ("keep", "managed_by", "unfinished")})


def _seconds(text: str) -> float:
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise error("Invalid timeout", f'"{text}" is not a duration such as 30s or 10m.')
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, text))
