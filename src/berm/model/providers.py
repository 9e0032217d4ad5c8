"""All that the engine knows of a provider. Values that cross this boundary carry no marks."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostic
from berm.model.addresses import Mode, ProviderSource
from berm.model.plans import Part
from berm.model.schemas import ProviderSchema
from berm.model.state import StoredObject
from berm.values.core import NULL, Path, Value


class ProviderLost(BermError):
    """The provider crashed or the call was cut off, so nobody knows what the call did."""


class Remote(Struct, frozen=True, gc=False):
    """An object as a provider sees it. `value` is null when there is none."""

    value: Value = NULL
    private: bytes = b""
    identity: Value | None = None


class Reply(Struct, frozen=True, gc=False):
    """Errors come back as diagnostics, not exceptions, because a failed call can still return an object."""

    remote: Remote = Remote()
    diagnostics: Sequence[Diagnostic] = ()
    requires_replace: Sequence[Path] = ()
    legacy: bool = False
    """The provider uses the legacy SDK, whose inconsistencies are tolerated."""
    renew_at: float | None = None
    """When to renew an ephemeral resource, in seconds since the epoch."""
    authoritative: bool = False
    """The values are the remote system's own answer, as from a dry run, so they need not repeat the configuration.
    Apply is then held to the planned configuration instead, and an object that comes with an error is not tainted."""
    stage: int = 0
    """Planning: among one module's instances, lower stages are written first and deleted last. 0 is unordered."""
    put_off: bool = False
    """Planning a delete: other objects may use it until they are updated, and no create can collide with it."""
    forget: bool = False
    """Planning a delete: the object is to stay, and only leave the state."""
    parts: Sequence[Part] = ()
    unchecked: Sequence[tuple[str, str]] = ()
    """From `read`: each part (empty for the whole object) that could not be checked for drift, and why."""
    existing: str = ""
    """From the `plan` of a create: the import id of an object that is there already, and is to be adopted instead."""

    @property
    def failed(self) -> bool:
        return bool(self.diagnostics) and any(item.severity == "error" for item in self.diagnostics)


class Provider(Protocol):
    """One configuration of a provider. Any call may raise `ProviderLost`. `meta` is the `provider_meta` value."""

    async def validate_configuration(self, config: Value) -> Reply: ...
    async def configure(self, config: Value) -> Reply: ...

    async def validate(self, mode: Mode, type_name: str, config: Value) -> Reply:
        """Needs no `configure` first."""

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        """The stored object, identity included, in the current schema."""

    async def move(self, type_name: str, stored_type: str, stored: StoredObject) -> Reply:
        """The stored object of another type, as this type."""

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply: ...

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        """With a null `proposed`, plans a delete; a provider that does not ask for that call is not troubled."""

    async def apply(
        self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None
    ) -> Reply: ...

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        """By identity if one is given. The result still needs a `read`."""

    async def read_data(self, type_name: str, config: Value, meta: Value | None) -> Reply: ...
    async def open_ephemeral(self, type_name: str, config: Value) -> Reply: ...
    async def renew_ephemeral(self, type_name: str, private: bytes) -> Reply: ...
    async def close_ephemeral(self, type_name: str, private: bytes) -> Reply: ...
    async def plan_action(self, type_name: str, config: Value) -> Reply: ...
    async def invoke_action(self, type_name: str, config: Value, progress: Callable[[str], None]) -> Reply: ...

    def last_activity(self, type_name: str) -> str:
        """The latest retry or wait that the provider reported for this type, free of secrets, or nothing."""

    async def stop(self) -> None:
        """Ask running calls to end early."""

    async def close(self) -> None: ...


Watch: TypeAlias = Callable[[], Awaitable[None]]
"""Returns once an object may have drifted, or raises `BermError`. It outlives its provider, and runs on any loop."""


@runtime_checkable
class Watching(Protocol):
    """A configured provider whose platform tells of changes, so that drift need not wait for the next poll."""

    async def watch(self, objects: Sequence[tuple[str, StoredObject]]) -> Watch | None:
        """For its objects, each with its type, as they were last seen. None if it can watch none of them."""


class Providers(Protocol):
    """The providers installed for one workspace. Raises `BermError` for one that is missing."""

    async def schema(self, source: ProviderSource) -> ProviderSchema: ...

    async def start(self, source: ProviderSource) -> Provider:
        """A new, unconfigured provider, which the caller closes. Needs `schema` to have been awaited."""

    def call_function(self, source: ProviderSource, name: str, arguments: Sequence[Value]) -> Value:
        """Blocks, since expressions are evaluated synchronously. Raises `BadValue`, with the argument as its path."""
