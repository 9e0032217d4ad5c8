"""One resource instance being worked on, and an existing object in the three forms that the engine needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Diagnostics, Span, error
from berm.engine.bodies import locate
from berm.engine.nodes import ResourceNode
from berm.engine.scopes import Scope
from berm.lang.frames import Frame
from berm.model.addresses import Address, ProviderAddress
from berm.model.providers import Remote
from berm.model.schemas import ResourceSchema
from berm.model.sensitive_paths import decode_sensitive_paths, encode_sensitive_paths
from berm.model.state import StoredObject
from berm.values.core import SENSITIVE, BadValue, Marked, Path, Value, traits
from berm.values.json_codec import from_json, to_json
from berm.values.marks import bare, mark_paths
from berm.values.paths import show_path

SHORTEST_MASKED = 3


class Instance(Struct, frozen=True, gc=False):
    node: ResourceNode
    scope: Scope
    address: Address
    frame: Frame
    provider: ProviderAddress

    @property
    def meta(self) -> Value | None:
        return bare(self.node.meta.evaluate(self.scope.frame)) if self.node.meta else None

    @property
    def span(self) -> Span | None:
        own = self.node.declaration.instance_span
        return (own and own(self.address.key)) or self.node.span

    def failure(self, cause: BermError) -> BermError:
        return type(cause)(*self.placed(cause.diagnostics))

    def placed(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        located = [each if each.span else replace(each, span=self._written_at(each.path)) for each in diagnostics]
        return self.scope.placed(located, str(self.address), self.span)

    def _written_at(self, path: Path) -> Span | None:
        declaration = self.node.declaration
        if declaration.part_origin and len(path) > 1 and path[0] == "parts":
            origin = declaration.part_origin(str(path[1]), path[2:])
            return origin.span if origin else None
        return locate(declaration.body, self.node.schema.block, path)

    def report(self, diagnostics: Sequence[Diagnostic], problems: Diagnostics, *involved: Value) -> None:
        if diagnostics:
            report(self.placed(diagnostics), problems, *involved)


def report(diagnostics: Sequence[Diagnostic], problems: Diagnostics, *involved: Value) -> None:
    """Keep a provider's warnings and raise its errors, without the secrets of the values that it was given."""
    diagnostics = masked(diagnostics, *involved)
    problems.extend(each for each in diagnostics if each.severity == "warning")
    if errors := [each for each in diagnostics if each.severity == "error"]:
        raise BermError(*errors)


def masked(diagnostics: Sequence[Diagnostic], *involved: Value) -> Sequence[Diagnostic]:
    """Providers quote their inputs in errors, not knowing which of them the configuration marked."""
    if not diagnostics:
        return diagnostics
    secrets = {text for value in involved for text in secret_texts(value) if len(text) >= SHORTEST_MASKED}
    quoted = {to_json(text).decode()[1:-1] for text in secrets}
    for secret in sorted(secrets | quoted, key=len, reverse=True):
        hidden = "(sensitive value)"
        diagnostics = [
            replace(each, summary=each.summary.replace(secret, hidden), detail=each.detail.replace(secret, hidden))
            for each in diagnostics
        ]
    return diagnostics


def secret_texts(value: Value, inside: bool = False) -> Iterable[str]:
    if type(value) is Marked:
        yield from secret_texts(value.value, True)
    elif isinstance(value, list | dict) and (inside or traits(value)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from secret_texts(item, inside)
    elif inside and type(value) in (str, int):
        yield str(value)


def provider_fault(
    summary: str, provider: ProviderAddress, faults: Iterable[BadValue], otherwise: str = ""
) -> BermError:
    lines = "".join(f"\n  {show_path(fault.path) or 'the object'}: {fault.message}" for fault in faults)
    cause = f"This is a bug in the provider, or else: {otherwise}" if otherwise else "This is a bug in the provider."
    return error(
        summary,
        f"{provider.source} broke the provider protocol:{lines}\n{cause}",
    )


class Live(Struct, frozen=True, gc=False):
    """An object as its provider sees it, as expressions see it (with marks), and as the state holds it."""

    remote: Remote
    value: Value
    stored: StoredObject


def with_marks(schema: ResourceSchema, value: Value, sensitive: Sequence[Path]) -> Value:
    return schema.block.with_sensitive_marks(mark_paths(value, sensitive, SENSITIVE) if sensitive else value)


def live_object(schema: ResourceSchema, remote: Remote, sensitive: Sequence[Path], like: StoredObject) -> Live:
    """`like` gives what only Berm knows of the object: its provider, dependencies and flags."""
    value = with_marks(schema, remote.value, sensitive)
    identity = remote.identity if schema.identity else None
    stored = StoredObject(
        provider=like.provider,
        attributes=to_json(remote.value, schema.block.type),
        schema_version=schema.version,
        sensitive_attributes=encode_sensitive_paths(value),
        private=remote.private,
        identity=b"" if identity is None else to_json(identity),
        identity_version=schema.identity_version,
        dependencies=like.dependencies,
        tainted=like.tainted,
        create_before_destroy=like.create_before_destroy,
        skip_destroy=like.skip_destroy,
    )
    return Live(remote, value, stored)


def decoded(schema: ResourceSchema, stored: StoredObject) -> Live:
    """An object that is known to be in the current schema. Raises `BadValue` if it is not."""
    if stored.schema_version != schema.version:
        raise BadValue("it was stored with another version of the provider's schema")
    value = from_json(stored.attributes, schema.block.type)
    identity = from_json(stored.identity, schema.identity.type) if stored.identity and schema.identity else None
    marked = with_marks(schema, value, decode_sensitive_paths(stored.sensitive_attributes))
    return Live(Remote(value, stored.private, identity), marked, stored)


def stored_value(schema: ResourceSchema, stored: StoredObject | None) -> Value:
    """For a reference to an object that is not being refreshed: unknown if it is missing or needs upgrading."""
    try:
        return decoded(schema, stored).value if stored else schema.block.type.unknown
    except BadValue:
        return schema.block.type.unknown


def display_id(value: Value) -> str:
    """For progress lines."""
    if isinstance(value, dict):
        for name in ("id", "name"):
            if type(value.get(name)) is str:
                return f"{name}={value[name]}"
    return ""
