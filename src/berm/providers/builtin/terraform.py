"""The provider terraform.io/builtin/terraform: `terraform_data`, `terraform_remote_state` and three functions."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence

from berm.diagnostics import BermError
from berm.model.addresses import Mode
from berm.model.host import Host
from berm.model.providers import Remote, Reply
from berm.model.state import StoredObject
from berm.providers.builtin.base import InProcessProvider
from berm.providers.refusals import refusal, written_by_newer_provider
from berm.providers.schema_documents import Document
from berm.values.core import NULL, BadValue, Object, Value, type_of
from berm.values.equality import same
from berm.values.json_codec import from_json
from berm.values.types import DYNAMIC, STRING, Null, Unknown, map_of, object_of

_DATA = object_of({"id": STRING, "input": DYNAMIC, "output": DYNAMIC, "triggers_replace": DYNAMIC})
_NULL_RESOURCE = object_of({"id": STRING, "triggers": map_of(STRING)})
_NEW_ID = Unknown(STRING, not_null=True)


def _schema(**attributes: tuple[str, str, str]) -> Document:
    described = {
        name: {"type": of, "description": description, "description_kind": "plain", role: True}
        for name, (of, role, description) in attributes.items()
    }
    return {"version": 0, "block": {"attributes": described, "description_kind": "plain"}}


def _function(summary: str, parameter: str, takes: str, returns: str) -> Document:
    return {"summary": summary, "return_type": returns, "parameters": [{"name": parameter, "type": takes}]}


class TerraformProvider(InProcessProvider):
    document = {
        "provider": {"version": 0, "block": {"description_kind": "plain"}},
        "resource_schemas": {
            "terraform_data": _schema(
                id=("string", "computed", "A random identifier, new with each replacement."),
                input=("dynamic", "optional", "Any value, to be kept in the state."),
                output=("dynamic", "computed", "The input, known once it has been applied."),
                triggers_replace=("dynamic", "optional", "A change to this value replaces the object."),
            )
        },
        "data_source_schemas": {
            "terraform_remote_state": _schema(
                backend=("string", "required", "The type of backend that holds the state."),
                config=("dynamic", "optional", "That backend's settings."),
                defaults=("dynamic", "optional", "Values for outputs that the state lacks."),
                outputs=("dynamic", "computed", "The state's root outputs."),
                workspace=("string", "optional", "The workspace to read."),
            )
        },
        "functions": {
            "decode_tfvars": _function("Read the text of a .tfvars file as an object", "src", "string", "dynamic"),
            "encode_expr": _function("Write a value as an expression", "value", "dynamic", "string"),
            "encode_tfvars": _function("Write an object as the text of a .tfvars file", "value", "dynamic", "string"),
        },
    }

    def __init__(self, host: Host) -> None:
        self._read_outputs = host.read_outputs

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        if name not in self.document["functions"]:
            return super().call_function(name, arguments)
        from berm.lang.functions import tfvars

        try:
            return getattr(tfvars, name)(*arguments)
        except BadValue as failure:
            raise BadValue(str(failure), (0,)) from None

    async def validate(self, mode: Mode, type_name: str, config: Value) -> Reply:
        if mode == "data":
            for name in ("config", "defaults"):
                if type_of(config[name]).kind not in ("object", "map", "dynamic") and type(config[name]) is not Null:
                    return refusal(f"Invalid {name} value", f'"{name}" must be an object or a map.', name)
        for name in ("id", "output") if mode == "managed" else ("outputs",):
            if type(config[name]) is not Null:
                return refusal(f'"{name}" attribute is read-only', "Its provider sets it. Remove this argument.", name)
        return Reply()

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        if stored.schema_version:
            return written_by_newer_provider("terraform", type_name)
        try:
            return Reply(Remote(from_json(stored.attributes, _DATA)))
        except BadValue as failure:
            return refusal("Invalid resource in state", f"The stored {type_name} cannot be read: {failure}.")

    async def move(self, type_name: str, stored_type: str, stored: StoredObject) -> Reply:
        source = stored.provider.source
        if (source.namespace, source.type, stored_type) != ("hashicorp", "null", "null_resource"):
            return await super().move(type_name, stored_type, stored)
        try:
            old = from_json(stored.attributes, _NULL_RESOURCE)
        except BadValue as failure:
            return refusal("Invalid resource in state", f"The stored {stored_type} cannot be read: {failure}.")
        return _holding_nothing(old["id"], NULL if type(old["triggers"]) is Null else Object(old["triggers"]))

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        return Reply(current)

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        if type(proposed) is Null:
            return Reply(Remote(_DATA.null))
        given, before = proposed["input"], prior.value
        pending = type_of(given).unknown
        exists = type(before) is not Null
        if not exists or not same(before["triggers_replace"], proposed["triggers_replace"]):
            planned = Object(proposed, id=_NEW_ID, output=given if type(given) is Null else pending)
            return Reply(Remote(planned), requires_replace=[("triggers_replace",)] if exists else ())
        return Reply(Remote(proposed if same(before["input"], given) else Object(proposed, output=pending)))

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        if type(planned.value) is Null:
            return Reply(Remote(_DATA.null))
        result = Object(planned.value)
        if type(result["output"]) is Unknown:
            result["output"] = result["input"]
        if type(result["id"]) is Unknown:
            result["id"] = "-".join([os.urandom(size).hex() for size in (4, 2, 2, 2, 6)])
        return Reply(Remote(result))

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        if identity is not None:
            return await super().import_object(type_name, import_id, identity)
        return _holding_nothing(import_id, NULL)

    async def read_data(self, type_name: str, config: Value, meta: Value | None) -> Reply:
        settings = config["config"] if isinstance(config["config"], dict) else Object()
        workspace = "default" if type(config["workspace"]) is Null else config["workspace"]
        try:
            found = await asyncio.to_thread(self._read_outputs, config["backend"], settings, workspace)
        except BermError as failure:
            return Reply(diagnostics=failure.diagnostics)
        outputs = Object(config["defaults"] if isinstance(config["defaults"], dict) else ())
        outputs.update(found)
        return Reply(Remote(Object(config, outputs=outputs)))


def _holding_nothing(identifier: Value, triggers: Value) -> Reply:
    return Reply(Remote(Object(id=identifier, input=NULL, output=NULL, triggers_replace=triggers)))
