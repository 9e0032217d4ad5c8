"""What a package has installed: its instances with their parameters, and each object as it was last applied.

A plan applies only some templates, and renders them for its own steps, so the package alone cannot say what ought to
exist. This record does. It is an object in the state, so it is locked, encrypted, migrated and destroyed with the rest.
"""

from __future__ import annotations

import msgspec
from msgspec import Struct

from berm.diagnostics import error
from berm.model.addresses import BUILTIN_PROVIDER, Address, ProviderAddress
from berm.model.sensitive_paths import encode_sensitive_paths
from berm.model.state import State, StoredObject
from berm.sources.runbooks.objects import Placed
from berm.values.core import SENSITIVE, Object
from berm.values.marks import mark

ADDRESS = Address((), "managed", "terraform_data", "package")
FORMAT_VERSION = 1


class Instance(Struct, frozen=True, kw_only=True):
    """As of its last plan that finished."""

    package: str
    version: str
    digest: str
    values: dict[str, str]
    immutable: list[str]
    attempted: list[str] = []
    """Parameters that a plan which did not finish may have applied with other values."""


class Inventory(Struct, kw_only=True):
    version: int = FORMAT_VERSION
    name: str = ""
    namespace: str = ""
    instances: dict[str, Instance] = {}
    objects: dict[str, Placed] = {}


class _Input(Struct):
    value: str
    type: str = "string"


class _Attributes(Struct):
    input: _Input
    id: str = "package"
    output: None = None
    triggers_replace: None = None


def read_inventory(state: State) -> Inventory:
    stored = state.objects.get(ADDRESS)
    if stored is None:
        return Inventory()
    try:
        text = msgspec.json.decode(stored.attributes, type=_Attributes).input.value
        inventory = msgspec.json.decode(text, type=Inventory)
        if inventory.version == FORMAT_VERSION:
            return inventory
    except msgspec.DecodeError:
        pass
    detail = f"{ADDRESS} in the state is damaged, or a newer Berm wrote it. Upgrade Berm, or restore the state."
    raise error("Unreadable package record", detail)


def put_inventory(state: State, inventory: Inventory) -> None:
    state.objects[ADDRESS] = StoredObject(
        provider=ProviderAddress(BUILTIN_PROVIDER),
        attributes=msgspec.json.encode(_Attributes(_Input(msgspec.json.encode(inventory, order="sorted").decode()))),
        sensitive_attributes=encode_sensitive_paths(Object(input=mark("", SENSITIVE))),
    )
