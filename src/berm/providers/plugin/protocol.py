"""The calls and messages of plugin protocols 5 and 6, in the notation of `wire.Message`.

Fields have Berm's names, which are the same wherever they mean the same, so that one piece of code reads every reply.
"""

from __future__ import annotations

from functools import cache

from berm.providers.plugin.wire import Message

VERSIONS = (5, 6)

_PARTS = {
    "Value": "msgpack=1:bytes json=2:bytes",
    "Identity": "value=1:Value",
    "Stored": "json=1:bytes flat=2:*Pair",
    "Pair": "key=1:text value=2:text",
    "Entry": "name=1:text body=2:bytes",
    "Diagnostic": "severity=1:int summary=2:text detail=3:text path=4:Path",
    "Path": "steps=1:*Step",
    "Step": "attribute=1:text key=2:text index=3:int",
    "Time": "seconds=1:int nanoseconds=2:int",
    "Imported": "type=1:text state=2:Value private=3:bytes identity=4:Identity",
    "FunctionError": "text=1:text argument=2:int",
    "Progress": "message=1:text",
    "Completed": "diagnostics=1:*Diagnostic",
    "Printed": "text=2:bytes",
    "Client": "write_only=2:int",
    "Server": "plans_deletes=1:int schema_optional=2:int moves=3:int",
    # The parts of a schema, with the names that `providers schema -json` gives them.
    "Schema": "version=1:int block=2:bytes",
    "Action": "schema=1:Schema",
    "Block": "attributes=2:*Attribute block_types=3:*BlockType description=4:text description_kind=5:int "
    "deprecated=6:int deprecation_message=7:text",
    "BlockType": "name=1:text block=2:bytes nesting_mode=3:int min_items=4:int max_items=5:int",
    "NestedType": "attributes=1:*Attribute nesting_mode=3:int",
    "IdentitySchema": "version=1:int attributes=2:*IdentityAttribute",
    "IdentityAttribute": "name=1:text type=2:bytes required_for_import=3:int optional_for_import=4:int "
    "description=5:text",
    "Function": "parameters=1:*Parameter variadic_parameter=2:Parameter returns=3:Returns summary=4:text "
    "description=5:text deprecation_message=7:text",
    "Parameter": "name=1:text type=2:bytes is_nullable=3:int allows_unknown=4:int description=5:text",
    "Returns": "type=1:bytes",
}
_ATTRIBUTE = (
    "name=1:text type=2:bytes description=3:text required=4:int optional=5:int computed=6:int sensitive=7:int "
    "description_kind=8:int deprecated=9:int "
)
_ATTRIBUTE_ENDINGS = {
    5: "write_only=10:int deprecation_message=11:text",
    6: "nested_type=10:NestedType write_only=11:int deprecation_message=12:text",
}

_CONFIG = "type=1:text config=2:Value"
_CHECKED = "diagnostics=1:*Diagnostic"
_CALLS = {
    "GetProviderSchema": (
        "",
        "provider=1:bytes resource_schemas=2:*Entry data_source_schemas=3:*Entry diagnostics=4:*Diagnostic "
        "provider_meta=5:bytes server=6:Server functions=7:*Entry ephemeral_resource_schemas=8:*Entry "
        "list_resource_schemas=9:*Entry state_store_schemas=10:*Entry action_schemas=11:*Entry",
    ),
    "GetResourceIdentitySchemas": ("", "resource_identity_schemas=1:*Entry diagnostics=2:*Diagnostic"),
    "ValidateProviderConfig": ("config=1:Value", "diagnostics=2:*Diagnostic"),
    "ConfigureProvider": ("version=1:text config=2:Value client=3:Client", _CHECKED),
    "ValidateResourceConfig": (f"{_CONFIG} client=3:Client", _CHECKED),
    "ValidateDataResourceConfig": (_CONFIG, _CHECKED),
    "ValidateEphemeralResourceConfig": (_CONFIG, _CHECKED),
    "ValidateActionConfig": (_CONFIG, _CHECKED),
    "UpgradeResourceState": ("type=1:text version=2:int stored=3:Stored", "state=1:Value diagnostics=2:*Diagnostic"),
    "UpgradeResourceIdentity": (
        "type=1:text version=2:int stored=3:Stored",
        "identity=1:Identity diagnostics=2:*Diagnostic",
    ),
    "MoveResourceState": (
        "provider=1:text stored_type=2:text version=3:int stored=4:Stored type=5:text private=6:bytes "
        "identity=7:Stored identity_version=8:int",
        "state=1:Value diagnostics=2:*Diagnostic private=3:bytes identity=4:Identity",
    ),
    "ReadResource": (
        "type=1:text state=2:Value private=3:bytes meta=4:Value client=5:Client identity=6:Identity",
        "state=1:Value diagnostics=2:*Diagnostic private=3:bytes deferred=4:bytes identity=5:Identity",
    ),
    "PlanResourceChange": (
        "type=1:text prior=2:Value state=3:Value config=4:Value private=5:bytes meta=6:Value client=7:Client "
        "identity=8:Identity",
        "state=1:Value requires_replace=2:*Path private=3:bytes diagnostics=4:*Diagnostic legacy=5:int "
        "deferred=6:bytes identity=7:Identity",
    ),
    "ApplyResourceChange": (
        "type=1:text prior=2:Value state=3:Value config=4:Value private=5:bytes meta=6:Value identity=7:Identity",
        "state=1:Value private=2:bytes diagnostics=3:*Diagnostic legacy=4:int identity=5:Identity",
    ),
    "ImportResourceState": (
        "type=1:text id=2:text client=3:Client identity=4:Identity",
        "imported=1:*Imported diagnostics=2:*Diagnostic deferred=3:bytes",
    ),
    "ReadDataSource": (
        f"{_CONFIG} meta=3:Value client=4:Client",
        "state=1:Value diagnostics=2:*Diagnostic deferred=3:bytes",
    ),
    "OpenEphemeralResource": (
        f"{_CONFIG} client=3:Client",
        f"{_CHECKED} renew_at=2:Time state=3:Value private=4:bytes deferred=5:bytes",
    ),
    "RenewEphemeralResource": ("type=1:text private=2:bytes", f"{_CHECKED} renew_at=2:Time private=3:bytes"),
    "CloseEphemeralResource": ("type=1:text private=2:bytes", _CHECKED),
    "PlanAction": (f"{_CONFIG} client=3:Client", f"{_CHECKED} deferred=2:bytes"),
    "InvokeAction": (f"{_CONFIG} client=3:Client", "progress=1:Progress completed=2:Completed"),
    "CallFunction": ("name=1:text arguments=2:*Value", "result=1:Value error=2:FunctionError"),
    "StopProvider": ("", ""),
}
_NAMES_IN_5 = {
    "GetProviderSchema": "GetSchema",
    "ValidateProviderConfig": "PrepareProviderConfig",
    "ConfigureProvider": "Configure",
    "ValidateResourceConfig": "ValidateResourceTypeConfig",
    "ValidateDataResourceConfig": "ValidateDataSourceConfig",
    "StopProvider": "Stop",
}


@cache
def messages(version: int) -> dict[str, Message]:
    known: dict[str, Message] = {}
    for name, description in (_PARTS | {"Attribute": _ATTRIBUTE + _ATTRIBUTE_ENDINGS[version]}).items():
        known[name] = Message(description, known)
    return known


@cache
def describe_call(version: int, name: str) -> tuple[str, Message, Message]:
    """The gRPC method, the request and the reply of a call, given its name in protocol 6."""
    request, reply = (Message(description, messages(version)) for description in _CALLS[name])
    return f"/tfplugin{version}.Provider/{_NAMES_IN_5.get(name, name) if version == 5 else name}", request, reply
