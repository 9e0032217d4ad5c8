"""The peers' state file, version 4. Attributes pass through as raw JSON, which keeps a large state cheap."""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BytesIO
from sys import intern
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from berm.diagnostics import BermError, error
from berm.model.address_parsing import parse_module, parse_provider_address
from berm.model.addresses import (
    BUILTIN_PROVIDER,
    OPENTOFU_REGISTRY,
    Address,
    ModuleInstance,
    ProviderAddress,
    key_order,
    show_module,
)
from berm.model.state import Intent, State, StoredObject, StoredOutput
from berm.store.comparison import canonical_json
from berm.store.passengers import Fields, Passengers, carrying, unknown_fields
from berm.values.core import BadValue, type_of
from berm.values.json_codec import from_json, to_json
from berm.values.types import type_from_json, type_to_json
from berm.version import OPENTOFU_VERSION

STATE_VERSION = 4
_DOUBTS_VERSION = 1
_ABSENT = Raw()
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_OBJECTS_PER_PART = 128
_NO_PASSENGERS = Passengers()

_Natural = Annotated[int, Meta(ge=0)]
_Name = Annotated[str, Meta(min_length=1)]


class _Instance(Struct, omit_defaults=True, gc=False, forbid_unknown_fields=True):
    index_key: _Natural | str | None = None
    status: Literal["", "tainted"] = ""
    deposed: str = ""
    provider: str = ""
    schema_version: _Natural | None = None
    attributes: Raw = _ABSENT
    attributes_flat: dict[str, str] | None = None
    sensitive_attributes: Raw = _ABSENT
    identity_schema_version: _Natural | None = None
    identity: Raw = _ABSENT
    private: bytes | None = None
    dependencies: Raw = _ABSENT
    create_before_destroy: bool = False
    skip_destroy: bool = False


class _Resource(Struct, omit_defaults=True, kw_only=True, gc=False, forbid_unknown_fields=True):
    module: str = ""
    mode: Literal["managed", "data"]
    type: _Name
    name: _Name
    each: str | None = None
    """Of Terraform 0.12. The keys say the same, and no tool writes it back."""
    provider: str = ""
    instances: list[_Instance] | None


class _Output(Struct, omit_defaults=True, forbid_unknown_fields=True):
    value: Raw
    type: Any
    sensitive: bool = False


class _Doubts(Struct):
    version: int
    doubts: Raw


class _Document(Struct, kw_only=True, forbid_unknown_fields=True):
    version: int
    terraform_version: str | None = None
    serial: _Natural = 0
    lineage: str = ""
    outputs: dict[str, _Output] | None = None
    resources: list[_Resource] | None = None
    check_results: list[Any] | None = None
    berm: _Doubts | msgspec.UnsetType = msgspec.UNSET


class _AnyInstance(_Instance, forbid_unknown_fields=False):
    pass


class _AnyResource(_Resource, kw_only=True, forbid_unknown_fields=False):
    instances: list[_AnyInstance] | None  # type: ignore[assignment]


class _AnyOutput(_Output, forbid_unknown_fields=False):
    pass


class _AnyDocument(_Document, kw_only=True, forbid_unknown_fields=False):
    """Takes unknown fields at every level. Few states have any, so only those pay for finding them."""

    outputs: dict[str, _AnyOutput] | None = None  # type: ignore[assignment]
    resources: list[_AnyResource] | None = None  # type: ignore[assignment]


class _Dependencies:
    """Keeps one copy of each name. They are transitive, so a chain of 5,000 resources has 12 million."""

    def __init__(self) -> None:
        self._decoder = msgspec.json.Decoder(tuple[str, ...] | None)
        self._last: tuple[Raw, tuple[str, ...]] = (_ABSENT, ())

    def read(self, text: Raw) -> tuple[str, ...]:
        if text and text != self._last[0]:
            self._last = (text, tuple(map(intern, self._decoder.decode(text) or ())))
        return self._last[1] if text else ()


class Stamp(Struct, frozen=True):
    """Which state this is. An encrypted state shows it too."""

    lineage: str = ""
    serial: int = 0


class _Versioned(Struct):
    version: int


def without_bom(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf")


def read_stamp(data: bytes) -> Stamp | None:
    try:
        return msgspec.json.decode(without_bom(data), type=Stamp)
    except _UNREADABLE:
        return None


def decode_state(data: bytes, name: str, passengers: Passengers | None = None) -> State:
    """`name` is what messages call the file. `passengers` is given the fields that a `State` has no place for."""
    data = without_bom(data)
    try:
        # Decoding does not look at the text inside raw attributes.
        document = _read_document(data if data.isascii() else data.decode())
    except _UNREADABLE as cause:
        raise _undecodable(data, name, cause) from None
    if document.version != STATE_VERSION:
        raise _other_version(name, document.version)
    state = State(lineage=document.lineage, serial=document.serial, check_results=document.check_results)
    dependencies = _Dependencies()
    try:
        for resource in document.resources or ():
            _add_objects(resource, state.objects, dependencies)
        state.outputs = {key: _read_output(key, output) for key, output in (document.outputs or {}).items()}
    except BermError as cause:
        raise _corrupt(name, cause.diagnostics[0].detail) from None
    if isinstance(document.berm, _Doubts):
        state.doubts = _read_doubts(document.berm, name)
    if passengers is not None and isinstance(document, _AnyDocument):
        _find_passengers(data, document, state, passengers)
    return state


def encode_state(state: State, passengers: Passengers = _NO_PASSENGERS) -> bytes:
    """Doubts, if there are any, go under one extra top-level key, which the peers ignore."""
    document = _Document(
        version=STATE_VERSION,
        # The lower of the two peers' versions, so that no tool takes the state for a newer one's.
        terraform_version=OPENTOFU_VERSION,
        serial=state.serial,
        lineage=state.lineage,
        outputs={
            key: carrying(_output(state.outputs[key]), passengers.outputs.get(key)) for key in sorted(state.outputs)
        },
        resources=[],
        check_results=state.check_results,
    )
    if state.doubts:
        document.berm = _Doubts(_DOUBTS_VERSION, Raw(msgspec.json.encode(list(state.doubts.values()))))
    head, opening, tail = _laid_out(carrying(document, passengers.document)).partition(b'\n  "resources": [')
    # A few resources at a time, so that a large state is in memory once and not three times.
    text = BytesIO()
    text.writelines((head, opening))
    for number, part in enumerate(_resources(state, passengers)):
        text.writelines((b"," * bool(number), memoryview(_laid_out([part]))[len(b"[\n  [") : -len(b"\n  ]\n]")]))
    text.writelines((b"\n  " * bool(state.objects), tail, b"\n"))
    return text.getvalue()


def _laid_out(plain: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(plain))


def _read_document(text: bytes | str) -> _Document:
    try:
        return msgspec.json.decode(text, type=_Document)
    except msgspec.ValidationError:
        return msgspec.json.decode(text, type=_AnyDocument)


def _find_passengers(data: bytes, document: _Document, state: State, passengers: Passengers) -> None:
    top = msgspec.json.decode(data, type=Fields)
    passengers.document = unknown_fields(top, _Document)
    if document.outputs:
        outputs = msgspec.json.decode(top["outputs"], type=dict[str, Fields])
        passengers.outputs = {key: unknown_fields(found, _Output) for key, found in outputs.items()}
    objects = iter(state.objects.items())
    resources = msgspec.json.decode(top["resources"], type=list[Fields]) if document.resources else []
    for resource, found in zip(document.resources or (), resources, strict=True):
        if fields := unknown_fields(found, _Resource):
            passengers.resources[resource.module, resource.mode, resource.type, resource.name] = fields
        for instance in msgspec.json.decode(found["instances"], type=list[Fields] | None) or ():
            address, stored = next(objects)
            if fields := unknown_fields(instance, _Instance):
                passengers.objects[address] = (stored.attributes, fields)


def _add_objects(resource: _Resource, objects: dict[Address, StoredObject], dependencies: _Dependencies) -> None:
    module = parse_module(resource.module)
    shared = _provider(resource.provider) if resource.provider else None
    for instance in resource.instances or ():
        address = Address(module, resource.mode, resource.type, resource.name, instance.index_key, instance.deposed)
        provider = _provider(instance.provider) if instance.provider else shared
        attributes = _present(instance.attributes)
        sensitive_attributes = _present(instance.sensitive_attributes) or b"[]"
        if address in objects:
            raise error("", f"It lists {address} twice.")
        if provider is None:
            raise error("", f"It names no provider for {address}.")
        if not attributes and instance.attributes_flat is None:
            attributes = b"{}"
        if attributes[:1] not in b"{":
            raise error("", f"The attributes of {address} are not an object.")
        if sensitive_attributes[:1] != b"[":
            raise error("", f"The sensitive_attributes of {address} are not a list.")
        try:
            needed = dependencies.read(instance.dependencies)
        except _UNREADABLE:
            raise error("", f"The dependencies of {address} are not a list of addresses.") from None
        objects[address] = StoredObject(
            provider=provider,
            attributes=attributes,
            schema_version=instance.schema_version or 0,
            sensitive_attributes=sensitive_attributes,
            private=instance.private or b"",
            identity=_present(instance.identity),
            identity_version=instance.identity_schema_version or 0,
            dependencies=needed,
            tainted=instance.status == "tainted",
            create_before_destroy=instance.create_before_destroy,
            flat_attributes=None if attributes else instance.attributes_flat,
            skip_destroy=instance.skip_destroy,
        )


def _present(raw: Raw) -> bytes:
    text = bytes(raw)
    return b"" if text == b"null" else text


def _provider(text: str) -> ProviderAddress:
    # Terraform 0.12 wrote only the type: `provider.aws.west`.
    if "[" not in text and (old := re.fullmatch(r"((?:module\.[^.]+\.)*provider)\.([^.]+)(.*)", text.replace(" ", ""))):
        source = BUILTIN_PROVIDER if old[2] == BUILTIN_PROVIDER.type else f"{OPENTOFU_REGISTRY}/-/{old[2]}"
        text = f'{old[1]}["{source}"]{old[3]}'
    return parse_provider_address(text)


def _read_output(name: str, output: _Output) -> StoredOutput:
    try:
        return StoredOutput(from_json(bytes(output.value), type_from_json(output.type)), output.sensitive)
    except (BadValue, ValueError, TypeError, RecursionError):
        raise error("", f'The value of the output "{name}" does not fit the type stored with it.') from None


def _read_doubts(stored: _Doubts, name: str) -> dict[str, Intent]:
    if stored.version != _DOUBTS_VERSION:
        raise error("Unsupported state file format", f"A newer Berm left unfinished steps in {name}. Upgrade Berm.")
    try:
        return {intent.id: intent for intent in msgspec.json.decode(stored.doubts, type=list[Intent])}
    except _UNREADABLE as cause:
        raise _corrupt(name, f'Its "berm" key is damaged: {cause}.') from None


def _resources(state: State, passengers: Passengers) -> Iterator[list[Any]]:
    """In the peers' order, and in parts."""
    grouped: dict[tuple[ModuleInstance, Any, str, str], list[tuple[Address, StoredObject]]] = {}
    for entry in state.objects.items():
        address = entry[0]
        grouped.setdefault((address.module, address.mode, address.type, address.name), []).append(entry)
    named = {(show_module(key[0]) if key[0] else "", *key[1:]): entries for key, entries in grouped.items()}
    providers: dict[ProviderAddress, str] = {}
    part, size = [], 0
    for key in sorted(named):
        part.append(carrying(_resource(*key, named[key], providers, passengers), passengers.resources.get(key)))
        if (size := size + len(named[key])) >= _OBJECTS_PER_PART:
            yield part
            part, size = [], 0
    if part:
        yield part


def _resource(
    module: str,
    mode: Literal["managed", "data"],
    type_name: str,
    name: str,
    entries: list[tuple[Address, StoredObject]],
    providers: dict[ProviderAddress, str],
    passengers: Passengers,
) -> _Resource:
    if len(entries) > 1:
        entries.sort(key=lambda entry: (key_order(entry[0].key), entry[0].deposed))
    # The format has one provider configuration for a whole resource. Only the key of a `for_each` one may vary.
    shared = entries[0][1].provider
    instances = []
    for address, stored in entries:
        instances.append(
            _Instance(
                address.key,
                "tainted" if stored.tainted else "",
                address.deposed,
                "" if shared.key is None else str(stored.provider),
                stored.schema_version,
                Raw(stored.attributes) if stored.attributes else _ABSENT,
                stored.flat_attributes,
                Raw(stored.sensitive_attributes),
                stored.identity_version if stored.identity else None,
                Raw(stored.identity) if stored.identity else _ABSENT,
                stored.private or None,
                Raw(msgspec.json.encode(stored.dependencies)) if stored.dependencies else _ABSENT,
                stored.create_before_destroy,
                stored.skip_destroy,
            )
        )
        if passengers.objects and address in passengers.objects:
            attributes, fields = passengers.objects[address]
            if canonical_json(attributes) == canonical_json(stored.attributes):
                instances[-1] = carrying(instances[-1], fields)
    if shared not in providers:
        providers[shared] = str(shared) if shared.key is None else ""
    return _Resource(
        module=module, mode=mode, type=type_name, name=name, provider=providers[shared], instances=instances
    )


def _output(output: StoredOutput) -> _Output:
    return _Output(Raw(to_json(output.value)), type_to_json(type_of(output.value)), output.sensitive)


def _undecodable(data: bytes, name: str, cause: Exception) -> BermError:
    if isinstance(cause, RecursionError):
        return _corrupt(name, "It is nested too deeply.")
    if not isinstance(cause, msgspec.ValidationError):
        offset = re.search(r"\(byte (\d+)\)", str(cause))
        line = data.count(b"\n", 0, int(offset[1]) if offset else len(data)) + 1
        return _corrupt(name, f"It is not complete JSON in UTF-8 (line {line}): {cause}.")
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
    except _UNREADABLE:
        version = STATE_VERSION
    return _corrupt(name, f"{cause}.") if version == STATE_VERSION else _other_version(name, version)


def _other_version(name: str, version: int) -> BermError:
    advice = (
        "Run `apply -refresh-only` once with Terraform or OpenTofu, which upgrades it."
        if version < STATE_VERSION
        else "A newer program wrote it. Upgrade Berm."
    )
    detail = f"{name} is a state of version {version}, and Berm reads version {STATE_VERSION}. {advice}"
    return error("Unsupported state file format", detail)


def _corrupt(name: str, problem: str) -> BermError:
    return error("Invalid state file", f"{name} is not a valid state. {problem} Repair it, or restore an earlier copy.")
