"""Many creates overwrite what has their name. A delete that follows such a create would take the new object too."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from berm.diagnostics import Diagnostics
from berm.engine.instances import Live, display_id
from berm.engine.knowledge.facts import Knowledge
from berm.engine.operations import Call
from berm.engine.refresh import read_live, upgraded
from berm.engine.undo.rules import attributes_of
from berm.model.addresses import Address, ProviderAddress
from berm.model.providers import Provider
from berm.model.state import StoredObject
from berm.values.core import Value
from berm.values.equality import identity_key, same
from berm.values.marks import bare


class Takeovers:
    def __init__(self, knowledge: Knowledge, problems: Diagnostics) -> None:
        self._knowledge = knowledge
        self._problems = problems
        self._created: dict[tuple[ProviderAddress, str, str], tuple[Address, Value]] = {}
        """The last with each id."""
        self._namesakes: dict[Hashable, Address] = {}
        """Those before it, by their values."""

    def note_created(self, address: Address, provider: ProviderAddress, value: Value) -> None:
        if self._knowledge.of(provider.source, address.type).state_only:
            return
        if name := display_id(value := bare(value)):
            key = (provider, address.type, name)
            if earlier := self._created.get(key):
                self._namesakes[key, identity_key(earlier[1])] = earlier[0]
            self._created[key] = address, value

    async def heir(self, provider: Provider, delete: Call, objects: Mapping[Address, StoredObject]) -> Address | None:
        """The address that now stands for the object: its replacement's, or another that this apply created."""
        address, old = delete.address, delete.before
        assert old
        owner = old.stored.provider
        if self._knowledge.of(owner.source, address.type).state_only:
            return None
        candidates = [address.with_deposed("")] if address.deposed else []
        key = (owner, address.type, display_id(old.remote.value))
        if last := self._created.get(key):
            candidates.append(self._namesakes.get((key, identity_key(old.remote.value)), last[0]))
        for heir in dict.fromkeys(candidates):
            if heir in objects and await self._are_one_object(provider, delete, old, objects[heir]):
                return heir
        return None

    async def _are_one_object(self, provider: Provider, delete: Call, old: Live, new: StoredObject) -> bool:
        """An id alone does not tell: it can be a hash of the content, or the same for every object."""
        if old.stored.provider != new.provider or attributes_of(old.stored).get("id") != attributes_of(new).get("id"):
            return False
        schema, type_name = delete.schema, delete.address.type
        records = (old, await upgraded(provider, schema, type_name, new, self._problems))
        if same(old.remote.value, records[1].remote.value):
            return True
        one, two = [await read_live(provider, schema, type_name, each, None, self._problems) for each in records]
        return one is not None and two is not None and same(one.remote.value, two.remote.value)
