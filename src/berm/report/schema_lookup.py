"""Finds the schema of each object that a report shows, and decodes stored objects with it."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import error
from berm.model.addresses import Address, ProviderAddress
from berm.model.schemas import ResourceSchema, Schemas
from berm.model.sensitive_paths import decode_sensitive_paths
from berm.model.state import StoredObject
from berm.values.core import SENSITIVE, BadValue, Object, Value, traits
from berm.values.json_codec import from_json
from berm.values.marks import mark_paths


def schema_of(schemas: Schemas, provider: ProviderAddress, address: Address) -> ResourceSchema:
    known = schemas.get(provider.source)
    if known is None:
        detail = f'{address} belongs to {provider.source}, which is not installed. Run "berm init".'
        raise error("Missing required provider", detail)
    found = known.resource(address.mode, address.type)
    if found is None:
        raise error(
            "Unsupported resource type",
            f'The installed version of {provider.source} has no type "{address.type}", which {address} uses. '
            "Install a version that has it.",
        )
    return found


def masking_echo(address: Address, *sides: Value) -> Sequence[Value]:
    """The `output` of a `terraform_data` repeats its `input` without the marks, and so would print a secret."""
    first = sides[0]
    if address.type != "terraform_data" or type(first) is not Object or not traits(first["input"]) & SENSITIVE:
        return sides
    return [mark_paths(side, [("output",)]) if type(side) is Object else side for side in sides]


def stored_value(address: Address, stored: StoredObject, schema: ResourceSchema) -> Value:
    """With the sensitive marks of both the state and the schema."""
    upgrade = 'Run "berm apply -refresh-only" to have the provider upgrade it.'
    if stored.schema_version != schema.version or not stored.attributes:
        if stored.schema_version > schema.version:
            upgrade = "Install the newer version of the provider that wrote it."
        form = f"schema version {stored.schema_version}" if stored.attributes else "the old flat format"
        raise error(
            "Resource schema version mismatch",
            f"{address} is stored in {form}, but the installed provider uses version {schema.version}. {upgrade}",
        )
    try:
        value = from_json(stored.attributes, schema.block.type)
        if type(value) is not Object:
            raise BadValue("an object is required")
        return schema.block.with_sensitive_marks(mark_paths(value, decode_sensitive_paths(stored.sensitive_attributes)))
    except BadValue as cause:
        detail = f"{address} does not fit the installed provider's schema: {cause.message}. {upgrade}"
        raise error("Unreadable object in state", detail) from cause
