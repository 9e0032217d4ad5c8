"""Finds which of many targets contain an object, without trying each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from berm.model.addresses import Address, ModuleInstance, Target

T = TypeVar("T")


class TargetIndex(Generic[T]):
    def __init__(self, entries: Iterable[tuple[Target, T]] = ()) -> None:
        self._values: dict[Target, T] = {}
        self._modules: set[ModuleInstance] = set()
        """Those that a target names or leads through."""
        for target, value in entries:
            self.add(target, value)

    def add(self, target: Target, value: T) -> None:
        """A target keeps its first value."""
        self._values.setdefault(target, value)
        self._modules.update(target.module[: depth + 1] for depth in range(len(target.module)))

    def containing(self, address: Address) -> Iterator[T]:
        """The value of each target whose `contains` is true of the address."""
        if self._values:
            yield from (self._values[each] for each in self._candidates(address) if each in self._values)

    def _candidates(self, address: Address) -> Iterator[Target]:
        modules: list[ModuleInstance] = [()]
        yield Target(())
        for name, key in address.module:
            longer = ((*module, (name, each)) for module in modules for each in {key, None})
            modules = [module for module in longer if module in self._modules]
            yield from map(Target, modules)
        for module in modules:
            yield from (Target(module, address.mode, address.type, address.name, key) for key in {address.key, None})
