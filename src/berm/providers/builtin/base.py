"""The base of providers that run inside Berm. It implements `Provider` by refusing whatever is not overridden."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from berm.model.addresses import Mode
from berm.model.providers import Remote, Reply
from berm.model.state import StoredObject
from berm.providers.refusals import refusal
from berm.providers.schema_documents import Document
from berm.values.core import BadValue, Value


def unsupported(operation: str, type_name: str) -> Reply:
    return refusal("Operation not supported", f"The provider of {type_name} cannot {operation} it.")


class InProcessProvider:
    """Configuring and validating succeed, since Berm has already checked the values against the schema."""

    document: Document = {}
    """The schema, as in `providers schema -json`."""

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        raise BadValue(f'the provider has no function "{name}"')

    async def validate_configuration(self, config: Value) -> Reply:
        return Reply()

    async def configure(self, config: Value) -> Reply:
        return Reply()

    async def validate(self, mode: Mode, type_name: str, config: Value) -> Reply:
        return Reply()

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        return unsupported("load", type_name)

    async def move(self, type_name: str, stored_type: str, stored: StoredObject) -> Reply:
        return unsupported(f"move a {stored_type} to", type_name)

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        return unsupported("read", type_name)

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        return unsupported("plan", type_name)

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        return unsupported("change", type_name)

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        return unsupported("import", type_name)

    async def read_data(self, type_name: str, config: Value, meta: Value | None) -> Reply:
        return unsupported("read", type_name)

    async def open_ephemeral(self, type_name: str, config: Value) -> Reply:
        return unsupported("open", type_name)

    async def renew_ephemeral(self, type_name: str, private: bytes) -> Reply:
        return unsupported("renew", type_name)

    async def close_ephemeral(self, type_name: str, private: bytes) -> Reply:
        return unsupported("close", type_name)

    async def plan_action(self, type_name: str, config: Value) -> Reply:
        return unsupported("plan", type_name)

    async def invoke_action(self, type_name: str, config: Value, progress: Callable[[str], None]) -> Reply:
        return unsupported("invoke", type_name)

    def last_activity(self, type_name: str) -> str:
        return ""

    async def stop(self) -> None:
        """There is nothing to interrupt, unless a subclass says so."""

    async def close(self) -> None:
        """There is nothing to release, unless a subclass says so."""
