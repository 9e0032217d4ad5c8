"""One resource type with every kind of attribute and block, and plans of it."""

from berm.diagnostics import SourceFile, Span
from berm.model.address_parsing import parse_address
from berm.model.addresses import ProviderAddress, ProviderSource
from berm.model.plans import Change, Plan, PlanOptions
from berm.model.state import State
from berm.providers.schema_documents import DocumentSchema
from berm.values.core import Object
from berm.values.json_codec import from_plain


def optional(kind, **flags):
    return {"type": kind, "optional": True, **flags}


_RULE = {"attributes": {"port": optional("number"), "note": optional("string")}}
_LOGIN = {"attributes": {"user": optional("string"), "password": optional("string", sensitive=True)}}
_THING = {
    "attributes": {
        "id": optional("string", computed=True),
        "arn": {"type": "string", "computed": True},
        "text": optional("string"),
        "token": optional("string", sensitive=True),
        "key_wo": optional("string", write_only=True),
        "list": optional(["list", "string"]),
        "set": optional(["set", "string"]),
        "map": optional(["map", "string"]),
        "routes": {"nested_type": {"nesting_mode": "set", **_RULE}, "optional": True},
    },
    "block_types": {
        "rule": {"nesting_mode": "set", "block": _RULE},
        "step": {"nesting_mode": "list", "block": _RULE},
        "zone": {"nesting_mode": "map", "block": _RULE},
        "login": {"nesting_mode": "set", "block": _LOGIN},
    },
}
PROVIDER = ProviderAddress(ProviderSource("example.com", "test", "test"))
SCHEMAS = {
    PROVIDER.source: DocumentSchema(
        {"resource_schemas": {"test_thing": {"block": _THING}}, "action_schemas": {"test_ping": {"block": _RULE}}}
    )
}
BLOCK = SCHEMAS[PROVIDER.source].resource("managed", "test_thing").block
SPAN = Span(SourceFile("main.tf", '\nresource "test_thing" "a" {}\n'), 1, 26)


def thing(ready=None, **plain):
    """`ready` holds attributes that are values already, such as unknown or marked ones."""
    decoded = from_plain(plain, BLOCK.type)
    return BLOCK.with_sensitive_marks(Object(BLOCK.empty | {name: decoded[name] for name in plain} | (ready or {})))


def change(action, before=None, after=None, address="test_thing.a", deposed="", **fields):
    return Change(
        address=parse_address(address).with_deposed(deposed),
        provider=PROVIDER,
        action=action,
        before=before or BLOCK.type.null,
        after=after or BLOCK.type.null,
        **fields,
    )


def plan(*changes, mode="normal", **fields):
    fields = {"base": State(), "prior": State()} | fields
    return Plan(options=PlanOptions(mode=mode), timestamp="2025-01-01T00:00:00Z", changes=list(changes), **fields)
