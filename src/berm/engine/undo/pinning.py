"""What has to stay because something that depends on it does.

A change that stays holds on to every new object that it depends on, and to every update whose changed values it reads:
restoring a password while the database keeps the new one is how passwords get lost.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from berm.model.addresses import Address, ModuleInstance, module_path

ByModule = dict[ModuleInstance, list[Address]]


class Holder(Struct, frozen=True):
    address: Address
    dependencies: Sequence[str]


class Pins:
    def __init__(
        self, reads: Mapping[str, Mapping[str, list[str]]], new: Iterable[Address], updated: Mapping[Address, set[str]]
    ) -> None:
        """`updated` gives each update's changed attributes."""
        self._reads = reads
        self._changed = updated
        self._new, self._updated = _grouped(new), _grouped(updated)
        self._asked: set[tuple[str, ModuleInstance]] = set()

    def held_by(self, holder: Holder) -> Iterator[Address]:
        """Each resource's instances in a module have the same answer, which is given once."""
        address = holder.address
        if (address.declaration, address.module) in self._asked:
            return
        self._asked.add((address.declaration, address.module))
        for name in self._new.keys() & set(holder.dependencies):
            for module in _related(self._new[name], address):
                yield from self._new[name].pop(module)
        for name, attributes in self._reads.get(address.declaration, {}).items():
            for module in _related(self._updated.get(name, {}), address):
                for each in self._updated[name][module]:
                    if "" in attributes or not self._changed[each].isdisjoint(attributes):
                        yield each


def _grouped(addresses: Iterable[Address]) -> dict[str, ByModule]:
    grouped: dict[str, ByModule] = {}
    for address in addresses:
        grouped.setdefault(address.declaration, {}).setdefault(address.module, []).append(address)
    return grouped


def _related(instances: ByModule, address: Address) -> list[ModuleInstance]:
    """Different instances of one module have nothing to do with each other."""
    if instances and module_path(next(iter(instances))) == module_path(address.module):
        return [address.module] if address.module in instances else []
    return list(instances)
