"""Reads the data files in this folder, each named for its provider, and adds what `berm.toml` says.

A type that is listed nowhere gets the cautious answers: its creates are never deleted by an undo.
"""

from __future__ import annotations

import os
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from berm.model.addresses import ProviderSource
from berm.model.settings import Settings

_PUBLISHERS = ("hashicorp", "opentofu", "builtin", "cyrilgdn")
_FILES = {"google-beta": "google"}


class Facts(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pet: bool = False
    """It holds data."""
    pet_switch: str = ""
    """An attribute that is true in those objects of the type that hold data."""
    configures_pet: bool = False
    named: bool = False
    """Its `id` is a name that only one object can have, and it is created whole or not at all."""
    unique_by: tuple[str, ...] = ()
    """Attributes that no two objects can all have in common, where `id` is not known until the create."""
    fresh: bool = False
    """Its create makes a new object or fails: it never takes over an existing one."""
    state_only: bool = False
    """It exists nowhere but in the state."""
    self_completing: bool = False
    """Its platform finishes a create by itself, so one that was cut off is not tainted."""
    overwrite_switches: tuple[str, ...] = ()
    """Arguments that, when true, make the create of a `fresh` type overwrite after all."""
    lookup: tuple[str, ...] = ()
    """Import ids with `{attribute}` fields. The first whose attributes are all set finds the object beforehand."""
    local_path: str = ""
    """The attribute that names the local file which the create writes."""
    hangs_on: tuple[str, ...] = ()
    """Attributes that hold the id, name or ARN of an object without which this one cannot exist."""
    one_way: tuple[str, ...] = ()
    """Arguments whose change cannot be taken back."""
    file_backed: dict[str, tuple[str, ...]] = {}
    """Arguments that name a local file, each with the attributes whose change sends it again; none means any."""
    mirrors: tuple[str, ...] = ()
    """Optional, computed attributes that reflect the resources which hang on it, and are then left to those."""
    harmless: tuple[str, ...] = ()
    """Attributes, with dots for nesting, that the schema calls sensitive though they hold no secret."""

    def about(self, *objects: object) -> Facts:
        """For one object, given its values before or after a change."""
        is_pet = self.pet_switch and any(
            isinstance(each, dict) and each.get(self.pet_switch) is True for each in objects
        )
        return replace(self, pet=True) if is_pet else self


class DataFile(Struct, frozen=True, forbid_unknown_fields=True):
    pets: frozenset[str] = frozenset()
    configure_pets: frozenset[str] = frozenset()
    fresh: frozenset[str] = frozenset()
    state_only: frozenset[str] = frozenset()
    types: dict[str, Facts] = {}
    context: dict[str, tuple[str, str]] = {}
    """For a lookup's `{_name}` field: the data source and attribute that give it, if the object has no `name` set."""
    lookup_suffix: str = ""
    """Added to a lookup's id when its fields are set, so that it looks where the object will be made."""


@cache
def data_file(provider_type: str) -> DataFile:
    try:
        with open(
            os.path.join(os.path.dirname(__file__), f"{_FILES.get(provider_type, provider_type)}.toml"), "rb"
        ) as file:
            return msgspec.toml.decode(file.read(), type=DataFile)
    except FileNotFoundError:
        return DataFile()


class Knowledge:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[tuple[ProviderSource, str], Facts] = {}

    def of(self, source: ProviderSource, type_name: str) -> Facts:
        facts = self._known.get((source, type_name))
        if facts is None:
            facts = self._known[source, type_name] = self._extended(_published(source, type_name), type_name)
        return facts

    def _extended(self, facts: Facts, type_name: str) -> Facts:
        own = self._settings.types.get(type_name)
        if own is None:
            return facts
        return replace(
            facts,
            pet=facts.pet if own.pet is None else own.pet,
            fresh=facts.fresh if own.fresh is None else own.fresh,
            state_only=facts.state_only if own.state_only is None else own.state_only,
            overwrite_switches=facts.overwrite_switches + own.overwrite_switches,
            lookup=own.lookup + facts.lookup,
            hangs_on=facts.hangs_on + own.hangs_on,
            one_way=facts.one_way + own.one_way,
            file_backed=facts.file_backed | dict.fromkeys(own.file_backed, ()),
            harmless=facts.harmless + own.harmless,
        )


def _published(source: ProviderSource, type_name: str) -> Facts:
    data = data_file(source.type)
    # Anyone's build of a provider holds the same data, but only the known builds are trusted to undo.
    trusted = source.namespace in _PUBLISHERS
    return replace(
        data.types.get(type_name, Facts()),
        pet=type_name in data.pets,
        configures_pet=type_name in data.configure_pets,
        fresh=trusted and type_name in data.fresh,
        state_only=trusted and type_name in data.state_only,
    )
