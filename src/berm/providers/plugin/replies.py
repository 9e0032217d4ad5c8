"""Turning a plugin's messages into the model's values and diagnostics."""

from __future__ import annotations

from berm.diagnostics import Diagnostic
from berm.model.providers import Remote, Reply
from berm.model.schemas import ResourceSchema
from berm.providers.plugin.wire import Fields
from berm.values.core import NULL, Path, Value
from berm.values.json_codec import from_json
from berm.values.msgpack_codec import decode
from berm.values.types import Null, Type

_WARNING = 2
_DEFERRED = Diagnostic(
    "Provider deferred the change",
    "The provider put off its answer, although Berm did not offer that. Report this to the provider's maintainers.",
)


def read_reply(fields: Fields, schema: ResourceSchema | None = None, sent: Value | None = None) -> Reply:
    """`schema` is given when the call returns an object, and `sent` is what it may well equal. Raises `BadValue`."""
    value, identity = NULL, None
    if schema is not None:
        value = read_value(fields.get("state"), schema.block.type, sent)
        identity = read_identity(fields, schema)
    renewal = fields.get("renew_at")
    return Reply(
        Remote(value, fields.get("private", b""), identity),
        read_diagnostics(fields) if "diagnostics" in fields or "deferred" in fields else (),
        list(map(_path, fields["requires_replace"])) if "requires_replace" in fields else (),
        bool(fields.get("legacy")),
        None if renewal is None else renewal.get("seconds", 0) + renewal.get("nanoseconds", 0) / 1e9,
    )


def read_value(fields: Fields | None, declared: Type, sent: Value | None = None) -> Value:
    if fields and (data := fields.get("msgpack")):
        return decode(data, declared, sent)
    return from_json(fields["json"], declared) if fields and fields.get("json") else declared.null


def read_identity(fields: Fields, schema: ResourceSchema) -> Value | None:
    if schema.identity is None or "identity" not in fields:
        return None
    identity = read_value(fields["identity"].get("value"), schema.identity.type)
    return None if type(identity) is Null else identity


def read_diagnostics(fields: Fields) -> list[Diagnostic]:
    found = [
        Diagnostic(
            item.get("summary", ""),
            item.get("detail", ""),
            severity="warning" if item.get("severity") == _WARNING else "error",
            path=_path(item.get("path", {})),
        )
        for item in fields.get("diagnostics", ())
    ]
    return [*found, _DEFERRED] if "deferred" in fields else found


def _path(fields: Fields) -> Path:
    steps = []
    for step in fields.get("steps", ()):
        if not step:
            break  # A set's element, which the protocol cannot name.
        steps.append(step.popitem()[1])
    return tuple(steps)
