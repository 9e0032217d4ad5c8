"""Finds the fleet's states, and lists what is deployed. Nothing from a state is ever cached."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.fleet.folders import read_bytes
from berm.fleet.kinds import without_keys
from berm.fleet.records import SECRET, Gap, Plain, Resource, Steps, Use, leaves, masked
from berm.fleet.scanning import Fleet
from berm.model.addresses import Address
from berm.model.sensitive_paths import decode_sensitive_paths
from berm.model.state import State, StoredObject
from berm.store.statefile import decode_state, without_bom
from berm.values.core import BadValue

MAX_STATE_BYTES = 256 << 20
ENCRYPTED = "It is encrypted"
_SHORTEST_ID = 8
"""Shorter ids, such as "main" or "0", equal other values by chance."""
_DATA_HOLDERS = {
    "kubernetes_secret": ("data", "binary_data"),
    "kubernetes_secret_v1": ("data", "binary_data"),
    "aws_ssm_parameter": ("value",),
    "azurerm_key_vault_secret": ("value",),
    "random_password": ("result",),
    "local_sensitive_file": ("content", "content_base64"),
    "vault_generic_secret": ("data", "data_json"),
    "terraform_remote_state": ("outputs",),
}
"""Older states mark only what the configuration called sensitive, and these names give nothing away."""


class Envelope(Struct):
    terraform_version: str | None = None
    encrypted_data: str | None = None


class FoundState(Struct, frozen=True):
    file: str
    state: State
    written_by: str = ""


def local_states(fleet: Fleet, gaps: list[Gap], suffixes: tuple[str, ...] = (".tfstate",)) -> Iterator[FoundState]:
    for path in (entry.path for listing in fleet.listings for entry in listing.entries):
        if not path.lower().endswith(suffixes):
            continue
        content = read_bytes(path, MAX_STATE_BYTES)
        try:
            if isinstance(content, str):
                raise error(content)
            envelope = _envelope(content)
            if envelope.encrypted_data:
                raise error(ENCRYPTED)
            if content.strip():
                yield FoundState(path, decode_state(content, path), envelope.terraform_version or "")
        except BermError as failure:
            gaps.append(Gap.of(path, failure))


def deployed(fleet: Fleet, environment: Mapping[str, str] | None = None) -> tuple[list[Resource], list[Gap]]:
    """With an `environment`, remote and encrypted states are opened as `berm state list` would open them."""
    gaps = list(fleet.unseen)
    states = list(local_states(fleet, gaps))
    closed = [gap for gap in gaps if gap.reason == ENCRYPTED and gap.file.endswith("/terraform.tfstate")]
    closed += [
        Gap(fact.file, fact.line, "unfollowed", f"The state is in the {fact.name} backend")
        for reading in fleet.readings.values()
        for fact in reading.facts
        if fact.kind == "backend" and fact.name != "local"
    ]
    gaps = [gap for gap in gaps if gap not in closed]
    for gap in {os.path.dirname(gap.file): gap for gap in closed}.values():
        if environment is None:
            gaps.append(msgspec.structs.replace(gap, reason=f"{gap.reason}; -run opens it"))
            continue
        from berm.workspace.workspace import Workspace

        try:
            with Workspace(os.path.dirname(gap.file), environment=environment) as workspace:
                states.append(FoundState(gap.file, workspace.state()))
        except BermError as failure:
            gaps.append(Gap(gap.file, gap.line, "unreadable", failure.diagnostics[0].summary))
    return [resource for found in states for resource in _resources(found, gaps)], sorted(gaps)


def secret_places(state: State) -> list[str]:
    """Such as `random_password.db.result`."""
    places = [f"output.{name}" for name, output in state.outputs.items() if output.sensitive]
    for address, stored in state.objects.items():
        found = {path[0] for path, value in leaves(_attributes(address, stored)) if value is SECRET}
        places += [f"{address}.{name}" for name in sorted(found, key=str)]
    return places


def _envelope(content: bytes) -> Envelope:
    try:
        return msgspec.json.decode(without_bom(content), type=Envelope)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return Envelope()


def _resources(found: FoundState, gaps: list[Gap]) -> Iterator[Resource]:
    values = {}
    for address, stored in found.state.objects.items():
        try:
            values[address] = _attributes(address, stored)
        except BermError as failure:
            gaps.append(Gap.of(found.file, failure))
    owners: dict[str, Address] = {}
    # An attachment or a policy often has the id of what it configures, whose type has the shorter name.
    for address in sorted(values, key=lambda each: (each.mode != "managed", len(each.type))):
        for identity in map(values[address].get, ("arn", "id", "key_id", "self_link")):
            if type(identity) is str and len(identity) >= _SHORTEST_ID:
                owners.setdefault(identity, address)
    types = {without_keys(address.instance): _type(address) for address in values}
    for address, attributes in values.items():
        named = {
            (".".join(step for step in path if isinstance(step, str)), without_keys(owners[value].instance))
            for path, value in leaves(attributes)
            if type(value) is str and owners.get(value, address) != address
        }
        dependencies = {*found.state.objects[address].dependencies} - {target for _, target in named}
        named |= {("dependencies", target) for target in dependencies}
        resource = Resource(
            format="state",
            type=_type(address),
            name=address.name,
            address=str(address),
            file=found.file,
            line=0,
            scope=found.file,
        )
        try:
            yield resource.holding([attributes], [Use(0, name, to, types.get(to, "")) for name, to in named])
        except OverflowError:
            gaps.append(Gap(found.file, 0, "unreadable", f"{address} holds too large a number"))


def _type(address: Address) -> str:
    return address.type if address.mode == "managed" else f"data.{address.type}"


def _attributes(address: Address, stored: StoredObject) -> dict[str, Plain]:
    try:
        attributes = msgspec.json.decode(stored.attributes, type=dict[str, Plain]) if stored.attributes else {}
        paths = decode_sensitive_paths(stored.sensitive_attributes)
    except (BadValue, msgspec.DecodeError):
        raise error(f"The attributes of {address} are malformed") from None
    attributes = attributes or dict(stored.flat_attributes or {})
    for path in (*paths, *((name,) for name in _DATA_HOLDERS.get(address.type, ()))):
        attributes = _hidden(attributes, path) if path else dict.fromkeys(attributes, SECRET)
    return masked(attributes)


def _hidden(value: Plain, path: Steps) -> Plain:
    if value in (None, "", [], {}):
        return value
    if path and type(value) is dict:
        return value | {path[0]: _hidden(value[path[0]], path[1:])} if path[0] in value else value
    # A step into a set names no position, and a list cannot be told from a set here.
    if path and type(value) is list:
        return [_hidden(item, path[1:]) for item in value]
    return SECRET
