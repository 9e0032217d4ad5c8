"""The `Provider` protocol over a plugin process, for protocols 5 and 6 alike."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, warning
from berm.model.addresses import Mode
from berm.model.providers import ProviderLost, Remote, Reply
from berm.model.schemas import ProviderSchema, ResourceSchema
from berm.model.state import StoredObject
from berm.providers.plugin.connection import Connection, Unimplemented
from berm.providers.plugin.relay import Relay
from berm.providers.plugin.replies import read_diagnostics, read_identity, read_reply
from berm.providers.plugin.wire import Fields
from berm.providers.refusals import refusal, unknown_type, written_by_newer_provider
from berm.values.core import BadValue, Value
from berm.values.json_codec import from_json, from_plain, parse_json, to_python
from berm.values.msgpack_codec import encode
from berm.values.types import Null, Type
from berm.version import TERRAFORM_VERSION

_CLIENT = {"write_only": True}
_VALIDATIONS = {
    "managed": "ValidateResourceConfig",
    "data": "ValidateDataResourceConfig",
    "ephemeral": "ValidateEphemeralResourceConfig",
    "action": "ValidateActionConfig",
}


class PluginProvider:
    def __init__(
        self, connection: Connection | Relay, schema: ProviderSchema, capabilities: Mapping[str, int], is_utility: bool
    ) -> None:
        self._is_utility = is_utility
        self._connection = connection
        self._name = connection.process.name
        self._schema = schema
        self._capabilities = capabilities
        self._validated: dict[tuple[Mode, str, bytes], Reply | asyncio.Event] = {}
        self._no_meta = None if schema.meta() is None else {"msgpack": b"\xc0"}

    def _resource(self, mode: Mode, type_name: str) -> ResourceSchema:
        schema = self._schema.resource(mode, type_name)
        if schema is None:
            raise BermError(unknown_type(self._name, mode, type_name))
        return schema

    def _meta(self, meta: Value | None) -> Fields | None:
        if meta is None or (block := self._schema.meta()) is None:
            return self._no_meta
        return _value(meta, block.type)

    async def _ask(
        self, call: str, fields: Fields, schema: ResourceSchema | None = None, sent: Value | None = None
    ) -> Reply:
        try:
            answer = await self._connection.call(call, fields)
        except Unimplemented as failure:
            return Reply(diagnostics=failure.diagnostics)
        return self._read(call, answer, schema, sent)

    def _read(self, call: str, answer: Fields, schema: ResourceSchema | None, sent: Value | None = None) -> Reply:
        try:
            return read_reply(answer, schema, sent)
        except BadValue as failure:
            diagnostics = [*read_diagnostics(answer), self._invalid(call, failure)]
        if call == "ApplyResourceChange":  # Something was done, and the record of it cannot be read.
            raise ProviderLost(*diagnostics)
        return Reply(diagnostics=diagnostics)

    def _invalid(self, call: str, failure: BadValue) -> Diagnostic:
        return Diagnostic(
            "Provider produced an invalid object",
            f'The provider "{self._name}" answered {call} with a value that does not fit its own schema: {failure}. '
            "Report this to the provider's maintainers.",
        )

    async def validate_configuration(self, config: Value) -> Reply:
        return await self._ask("ValidateProviderConfig", {"config": _value(config, self._schema.configuration().type)})

    async def configure(self, config: Value) -> Reply:
        sent = _value(config, self._schema.configuration().type)
        return await self._ask("ConfigureProvider", {"version": TERRAFORM_VERSION, "config": sent, "client": _CLIENT})

    async def validate(self, mode: Mode, type_name: str, config: Value) -> Reply:
        sent = _value(config, self._resource(mode, type_name).block.type)
        key = (mode, type_name, sent["msgpack"])
        while (earlier := self._validated.get(key)) is not None:
            if isinstance(earlier, Reply):
                return earlier
            await earlier.wait()
        answered = self._validated[key] = asyncio.Event()
        try:
            fields = {"type": type_name, "config": sent, "client": _CLIENT if mode == "managed" else None}
            reply = self._validated[key] = await self._ask(_VALIDATIONS[mode], fields)
        except BaseException:
            del self._validated[key]
            raise
        finally:
            answered.set()
        return reply

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        schema = self._resource("managed", type_name)
        has_identity = schema.identity is not None and stored.identity not in (b"", b"null")
        if stored.schema_version > schema.version or (
            has_identity and stored.identity_version > schema.identity_version
        ):
            return written_by_newer_provider(self._name, type_name)
        reply = await self._upgrade_attributes(type_name, schema, stored)
        if reply.failed:
            return reply
        identity, diagnostics = await self._upgrade_identity(type_name, schema, stored) if has_identity else (None, [])
        return Reply(Remote(reply.remote.value, stored.private, identity), [*reply.diagnostics, *diagnostics])

    async def _upgrade_attributes(self, type_name: str, schema: ResourceSchema, stored: StoredObject) -> Reply:
        # These providers hand back an object of the current version as it is. Others may rework it.
        if self._is_utility and stored.schema_version == schema.version:
            with suppress(BadValue):  # A release can drop an attribute and keep the version.
                written = parse_json(stored.attributes)
                value = from_plain(written, schema.block.type)
                # Whatever needs converting or filling in is left to the provider, which has rules of its own.
                if to_python(value) == written:
                    return Reply(Remote(value))
        fields = {"type": type_name, "version": stored.schema_version, "stored": _stored(stored)}
        return await self._ask("UpgradeResourceState", fields, schema)

    async def _upgrade_identity(
        self, type_name: str, schema: ResourceSchema, stored: StoredObject
    ) -> tuple[Value | None, list[Diagnostic]]:
        if schema.identity is not None and stored.identity_version == schema.identity_version:
            with suppress(BadValue):  # If it does not fit after all, the provider may still make sense of it.
                return from_json(stored.identity, schema.identity.type), []
        fields = {"type": type_name, "version": stored.identity_version, "stored": {"json": stored.identity}}
        try:
            answer = await self._connection.call("UpgradeResourceIdentity", fields)
            return read_identity(answer, schema), read_diagnostics(answer)
        except BadValue as failure:
            return None, [self._invalid("UpgradeResourceIdentity", failure)]
        except Unimplemented as failure:
            return None, list(failure.diagnostics)

    async def move(self, type_name: str, stored_type: str, stored: StoredObject) -> Reply:
        if not self._capabilities.get("moves"):
            return refusal(
                "Unsupported `moved` across resource types",
                f'The provider "{self._name}" cannot turn a {stored_type} into a {type_name}. '
                "Remove the object from the state and import it as the new type.",
            )
        fields = {
            "provider": str(stored.provider.source),
            "stored_type": stored_type,
            "version": stored.schema_version,
            "stored": _stored(stored),
            "type": type_name,
            "private": stored.private,
            "identity": {"json": stored.identity} if stored.identity else None,
            "identity_version": stored.identity_version,
        }
        return await self._ask("MoveResourceState", fields, self._resource("managed", type_name))

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        schema = self._resource("managed", type_name)
        fields = self._object(type_name, schema, current.value, current, meta)
        fields["client"] = _CLIENT
        return await self._ask("ReadResource", fields, schema, current.value)

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        schema = self._resource("managed", type_name)
        declared = schema.block.type
        if type(proposed) is Null and not self._capabilities.get("plans_deletes"):
            return Reply(Remote(declared.null, prior.private, prior.identity))
        fields = self._object(type_name, schema, proposed, prior, meta)
        fields |= {"prior": _value(prior.value, declared), "config": _value(config, declared), "client": _CLIENT}
        return await self._ask(
            "PlanResourceChange", fields, schema, proposed if type(prior.value) is Null else prior.value
        )

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        schema = self._resource("managed", type_name)
        fields = self._object(type_name, schema, planned.value, planned, meta)
        fields |= {"prior": _value(prior, schema.block.type), "config": _value(config, schema.block.type)}
        return await self._ask("ApplyResourceChange", fields, schema, planned.value)

    def _object(self, type_name: str, schema: ResourceSchema, state: Value, kept: Remote, meta: Value | None) -> Fields:
        return {
            "type": type_name,
            "state": _value(state, schema.block.type),
            "private": kept.private or None,
            "identity": _identity(kept.identity, schema),
            "meta": self._meta(meta),
        }

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        schema = self._resource("managed", type_name)
        if identity is not None and schema.identity is None:
            return refusal("Import by identity is not supported", f"A {type_name} has no identity. Import it by id.")
        sought = {"id": import_id} if identity is None else {"identity": _identity(identity, schema)}
        answer = await self._connection.call("ImportResourceState", {"type": type_name, "client": _CLIENT, **sought})
        imported = answer.pop("imported", [])
        found: Fields = next((each for each in imported if each.get("type") == type_name), {})
        reply = self._read("ImportResourceState", answer | found, schema)
        if not reply.failed and type(reply.remote.value) is Null:
            return refusal(
                "Cannot import non-existent remote object",
                f'The provider "{self._name}" found no such {type_name}. Check the id, and the account and region.',
            )
        if len(imported) > 1:
            others = ", ".join(sorted({each.get("type", "") for each in imported if each is not found}))
            note = warning("Related objects were not imported", f"Import each of them by itself: {others}.")
            return replace(reply, diagnostics=[*reply.diagnostics, note])
        return reply

    def _request(self, mode: Mode, type_name: str, config: Value) -> Fields:
        sent = _value(config, self._resource(mode, type_name).block.type)
        return {"type": type_name, "config": sent, "client": _CLIENT}

    async def read_data(self, type_name: str, config: Value, meta: Value | None) -> Reply:
        fields = self._request("data", type_name, config) | {"meta": self._meta(meta)}
        return await self._ask("ReadDataSource", fields, self._resource("data", type_name))

    async def open_ephemeral(self, type_name: str, config: Value) -> Reply:
        fields = self._request("ephemeral", type_name, config)
        return await self._ask("OpenEphemeralResource", fields, self._resource("ephemeral", type_name))

    async def renew_ephemeral(self, type_name: str, private: bytes) -> Reply:
        return await self._ask("RenewEphemeralResource", {"type": type_name, "private": private or None})

    async def close_ephemeral(self, type_name: str, private: bytes) -> Reply:
        return await self._ask("CloseEphemeralResource", {"type": type_name, "private": private or None})

    async def plan_action(self, type_name: str, config: Value) -> Reply:
        return await self._ask("PlanAction", self._request("action", type_name, config))

    async def invoke_action(self, type_name: str, config: Value, progress: Callable[[str], None]) -> Reply:
        endings: list[Fields] = []

        def receive(event: Fields) -> None:
            if "progress" in event:
                progress(event["progress"].get("message", ""))
            elif "completed" in event:
                endings.append(event["completed"])

        await self._connection.stream("InvokeAction", self._request("action", type_name, config), receive)
        if not endings:
            detail = f'The provider "{self._name}" did not say how {type_name} ended. Check what it did by hand.'
            raise ProviderLost(Diagnostic("Action did not complete", detail))
        return read_reply(endings[-1])

    def last_activity(self, type_name: str) -> str:
        return self._connection.process.output.activity.latest(type_name)

    async def stop(self) -> None:
        with suppress(BermError):  # The calls that it would have stopped report a lost provider themselves.
            await self._connection.call("StopProvider", {})

    async def close(self) -> None:
        await self._connection.close()


def _value(value: Value, declared: Type) -> Fields:
    return {"msgpack": encode(value, declared)}


def _identity(identity: Value | None, schema: ResourceSchema) -> Fields | None:
    if identity is None or type(identity) is Null or schema.identity is None:
        return None
    return {"value": _value(identity, schema.identity.type)}


def _stored(stored: StoredObject) -> Fields:
    flat = [{"key": key, "value": value} for key, value in (stored.flat_attributes or {}).items()]
    return {"json": stored.attributes or None, "flat": flat}
