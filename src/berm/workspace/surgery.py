"""Finding and editing objects in a state, with no provider. An edit that raises leaves the `State` as it was."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from berm.diagnostics import BermError, did_you_mean, error
from berm.install.hosts import twin
from berm.model.addresses import Address, ProviderSource, Target
from berm.model.state import State, StoredObject
from berm.model.target_index import TargetIndex
from berm.values.json_codec import parse_json


def matching(state: State, targets: Sequence[Target]) -> list[Address]:
    """The objects that any target names, deposed ones included, in order. With no targets, all of them."""
    index = TargetIndex((each, each) for each in targets)
    naming = {address: list(index.containing(address)) for address in state.objects}
    used = set().union(*naming.values())
    if missing := next((each for each in targets if each not in used), None):
        raise absent(state, missing)
    found = [address for address, named in naming.items() if named or not targets]
    return sorted(found, key=Address.sort_key)


def absent(state: State, name: Target | Address) -> BermError:
    hint = did_you_mean(str(name), {address.instance for address in state.objects})
    return error("No such object in the state", f"The state has no {name}.{hint or ' See: berm state list'}")


def remove(state: State, targets: Sequence[Target]) -> list[Address]:
    removed = matching(state, targets)
    for address in removed:
        del state.objects[address]
    return removed


def set_tainted(state: State, address: Address, tainted: bool) -> None:
    if address.mode != "managed":
        raise error("Invalid resource address", f"Only managed resources can be tainted, and {address} is not one.")
    stored = state.objects.get(address)
    if stored is None:
        raise absent(state, address)
    if not tainted and not stored.tainted:
        raise error("Resource instance is not tainted", f"{address} is not tainted, so there is nothing to undo.")
    state.objects[address] = replace(stored, tainted=tainted)


def using_provider(state: State, source: ProviderSource) -> list[Address]:
    """Under the other public registry's name, if none has exactly this one."""
    for name in (source, twin(source)):
        if found := [address for address, stored in state.objects.items() if stored.provider.source == name]:
            return sorted(found, key=Address.sort_key)
    return []


def set_provider(state: State, addresses: Iterable[Address], source: ProviderSource) -> None:
    for address in addresses:
        stored = state.objects[address]
        state.objects[address] = replace(stored, provider=replace(stored.provider, source=source))


def move(state: State, source: Target, destination: Target, into: State) -> dict[Address, Address]:
    """`into` is `state`, or another state. Returns the new address of each object."""
    moves = _resource_moves(state, source, destination) if source.type else _module_moves(state, source, destination)
    if not moves:
        raise absent(state, source)
    staying = into.objects.keys() - moves.keys() if into is state and source != destination else into.objects.keys()
    whole = not source.type or (destination.key is None and any(new.key is not None for new in moves.values()))
    arriving = {new.with_deposed("") for new in moves.values()}
    for address in staying:
        if address.with_deposed("") in arriving or (whole and _names(destination, address)):
            raise error("Invalid target address", f"Cannot move to {destination}: the state already has {address}.")
    moved = {new: state.objects.pop(old) for old, new in moves.items()}
    into.objects.update(moved)
    if into is state:
        _follow_dependencies(state, moves)
    return dict(sorted(moves.items(), key=lambda pair: pair[0].sort_key()))


def _names(target: Target, address: Address) -> bool:
    """Unlike in `Target.contains`, a module with no key is only the instance with no key."""
    return address.resource == target.address if target.type else address.module[: len(target.module)] == target.module


def _module_moves(state: State, source: Target, destination: Target) -> dict[Address, Address]:
    if destination.type:
        raise error("Invalid target address", f"{source} is a module, so it cannot move to the resource {destination}.")
    depth = len(source.module)
    moves = {old: old.module[depth:] for old in state.objects if _names(source, old)}
    if moves or destination.module[-1][1] is not None:
        return {old: replace(old, module=destination.module + rest) for old, rest in moves.items()}
    # A call with count or for_each moves with all its instances.
    *parent, (name, _) = destination.module
    return {
        old: replace(old, module=(*parent, (name, old.module[depth - 1][1]), *old.module[depth:]))
        for old in state.objects
        if old.module[: depth - 1] == source.module[:-1] and source.contains(old)
    }


def _resource_moves(state: State, source: Target, destination: Target) -> dict[Address, Address]:
    if not destination.type:
        destination = replace(source, module=destination.module)
    if (source.mode, source.type) != (destination.mode, destination.type):
        detail = f"{source} cannot become {destination}: both must be of one type. A moved block can change types."
        raise error("Invalid state move request", detail)
    new = destination.address
    found = [old for old in state.objects if old.resource == source.address.resource]
    if source.key is None and destination.key is None:
        return {old: replace(new, key=old.key, deposed=old.deposed) for old in found}
    return {old: new.with_deposed(old.deposed) for old in found if old.key == source.key}


def _follow_dependencies(state: State, moves: dict[Address, Address]) -> None:
    """Keep the order of deletes: what depended on a moved resource now depends on it under its new name."""
    renamed = {old.declaration: new.declaration for old, new in moves.items() if old.declaration != new.declaration}
    gone = renamed.keys() - {address.declaration for address in state.objects}
    for address, stored in state.objects.items():
        if not renamed.keys().isdisjoint(stored.dependencies):
            names = {*stored.dependencies} - gone | {renamed[name] for name in stored.dependencies if name in renamed}
            state.objects[address] = replace(stored, dependencies=tuple(sorted(names - {address.declaration})))


def existing(state: State) -> State:
    if not state.lineage:
        raise error("No state file was found!", "Nothing has been applied here. Check the directory and the workspace.")
    return state


def id_of(stored: StoredObject) -> object:
    attributes = parse_json(stored.attributes) if stored.attributes else stored.flat_attributes
    return attributes.get("id") if isinstance(attributes, dict) else None
