"""`moved` blocks, and the moves implied by adding or removing `count`, applied to a state before planning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from berm.diagnostics import Diagnostics, Span
from berm.engine.nodes import Repeat
from berm.engine.program import Program
from berm.engine.scopes import Scope
from berm.model.addresses import Address, InstanceKey, ModuleInstance, ModulePath, Target, module_path, show_module
from berm.model.state import StoredObject


class Statement(Struct, frozen=True, eq=False):
    module: ModulePath
    source: Target
    destination: Target
    span: Span

    @property
    def is_whole(self) -> bool:
        """With no key on either end, every instance moves and keeps its key."""
        return _last_key(self.source) is None and _last_key(self.destination) is None

    def moved(self, address: Address) -> Address:
        """Where it takes an object that its source names."""
        depth, destination = len(self.module), self.destination
        outer, arrival = address.module[:depth], destination.module
        if self.source.type:
            key = address.key if self.is_whole else destination.key
            return Address(outer + arrival, address.mode, destination.type, destination.name, key, address.deposed)
        end = depth + len(self.source.module)
        if self.is_whole:
            arrival = (*arrival[:-1], (arrival[-1][0], address.module[end - 1][1]))
        module = outer + arrival + address.module[end:]
        return Address(module, address.mode, address.type, address.name, address.key, address.deposed)


Sources: TypeAlias = dict[ModulePath, dict[tuple[Target, bool], Statement]]
"""By the module that declares them, then by their source and whether they are whole."""


def _last_key(target: Target) -> InstanceKey:
    return target.key if target.type else target.module[-1][1]


def statements(program: Program, problems: Diagnostics) -> list[Statement]:
    found = []
    for config in program.configuration.walk():
        own = [Statement(config.path, each.source, each.destination, each.span) for each in config.module.moves]
        _check_together(own, problems)
        found += own
    return found


def check_across_modules(
    declared: list[Statement], scopes: Mapping[ModulePath, list[Scope]], problems: Diagnostics
) -> None:
    """Whether a module's statements and its caller's name the same object depends on which instances there are."""

    def within(scope: Scope, end: Target) -> Target:
        return replace(end, module=scope.address + end.module)

    if len({each.module for each in declared}) > 1:
        placed = [
            Statement((), within(scope, each.source), within(scope, each.destination), each.span)
            for each in declared
            for scope in scopes.get(each.module, ())
        ]
        _check_together(placed, problems)


def _check_together(together: list[Statement], problems: Diagnostics) -> None:
    """Their addresses must all start at the same module."""
    by_source: dict[tuple[Target, bool], Statement] = {}
    by_destination: dict[tuple[Target, bool], Statement] = {}
    for each in together:
        for index, end in ((by_source, each.source), (by_destination, each.destination)):
            other = index.setdefault((end, each.is_whole), each)
            if (other.source, other.destination) != (each.source, each.destination):
                detail = f"The moved block at {other.span} also names {end}. Remove one of the two."
                problems.error("Ambiguous move statements", detail, each.span)
        if each.source == each.destination:
            problems.error("Redundant move statement", "This moves an object to its own address.", each.span)
    arriving = {each.destination: each for each in together if each.source != each.destination}
    try:
        TopologicalSorter({each: [arriving[each.source]] for each in together if each.source in arriving}).prepare()
    except CycleError as cycle:
        places = ", ".join(str(each.span) for each in cycle.args[1][1:])
        problems.error("Cyclic dependency in move statements", f"These form a loop: {places}.", cycle.args[1][0].span)


def apply_moves(
    program: Program, declared: list[Statement], objects: dict[Address, StoredObject], problems: Diagnostics
) -> dict[Address, Address]:
    """Changes `objects`. Gives each moved object's earlier address, by its new one."""
    sources: Sources = {}
    for each in declared:
        sources.setdefault(each.module, {}).setdefault((each.source, each.is_whole), each)
    mentioned = {
        _declaration(each.module, end)
        for each in declared
        for end in (each.source, each.destination)
        if not each.is_whole
    }
    wanted: dict[Address, tuple[int, Address]] = {}
    for address in objects:
        hops, destination = _followed(address, sources) if sources else (0, address)
        if destination.key in (None, 0) or destination.module:
            destination = _implied(program, destination, mentioned)
        if destination != address:
            wanted[address] = (hops, destination)
    earlier: dict[Address, Address] = {}
    # Of two objects bound for one address, the one further along the chain gets it.
    pending = sorted(wanted, key=lambda address: wanted[address][0])
    while free := [address for address in pending if wanted[address][1] not in objects]:
        for address in free:
            if (destination := wanted[address][1]) not in objects:
                objects[destination], earlier[destination] = objects.pop(address), address
        gone = set(earlier.values())
        pending = [address for address in pending if address not in gone]
    for address in pending:
        if wanted[address][0]:
            detail = (
                f"{address} cannot move to {wanted[address][1]}, where there already is an object, so it is left over."
            )
            problems.warn("Unresolved resource instance address changes", detail)
    return earlier


def _followed(address: Address, sources: Sources) -> tuple[int, Address]:
    used: set[Statement] = set()
    while each := next((each for each in _naming(address, sources) if each not in used), None):
        used.add(each)
        address = each.moved(address)
    return len(used), address


def _naming(address: Address, sources: Sources) -> Iterator[Statement]:
    """The narrowest first: an instance may leave a resource, and that a module, which is itself being renamed."""
    module, path = address.module, module_path(address.module)
    declaring = [(depth, sources[path[:depth]]) for depth in range(len(module) + 1) if path[:depth] in sources]
    for key, is_whole in ((address.key, False), (None, True)):
        for depth, own in declaring:
            if each := own.get((Target(module[depth:], address.mode, address.type, address.name, key), is_whole)):
                yield each
    for last in reversed(range(len(module))):
        for key, is_whole in ((module[last][1], False), (None, True)):
            for depth, own in declaring:
                each = own.get((Target((*module[depth:last], (path[last], key))), is_whole))
                if each and depth <= last and not _already_inside(each, address):
                    yield each


def _already_inside(statement: Statement, address: Address) -> bool:
    """Moving `module.a` to `module.a.module.b` must leave alone what has arrived."""
    arrival = statement.destination.module
    start = len(statement.module)
    nested = not statement.source.type and len(arrival) > len(statement.source.module)
    return nested and module_path(address.module[start : start + len(arrival)]) == module_path(arrival)


def _declaration(module: ModulePath, end: Target) -> str:
    prefix = "".join(f"module.{name}." for name in (*module, *module_path(end.module)))
    return prefix + end.address.local_name if end.type else prefix


def _implied(program: Program, address: Address, mentioned: set[str]) -> Address:
    def implied_key(key: InstanceKey, repeat: Repeat | None) -> InstanceKey:
        kind = repeat.kind if repeat else "enabled"
        return 0 if key is None and kind == "count" else None if key == 0 and kind == "enabled" else key

    module, key, path = list(address.module), address.key, module_path(address.module)
    for depth, (name, own) in enumerate(address.module):
        call = program.calls.get(path[: depth + 1])
        # OpenTofu moves a module unasked too, where Terraform would destroy it.
        if call and f"{call.name}." not in mentioned:
            module[depth] = (name, implied_key(own, call.repeat))
    declaration = address.declaration
    if address.mode == "managed" and declaration in program.resources and declaration not in mentioned:
        key = implied_key(key, program.resources[declaration].repeat)
    return Address(tuple(module), address.mode, address.type, address.name, key, address.deposed)


def still_declared(
    declared: list[Statement], scopes: Mapping[ModulePath, list[Scope]], scope_at: Mapping[ModuleInstance, Scope]
) -> Iterator[tuple[Statement, str]]:
    """Statements whose source the configuration still has."""
    for each in declared:
        source = each.source
        for scope in scopes.get(each.module, ()):
            module = scope.address + source.module
            if source.type:
                owner = scope_at.get(module)
                name = source.address.local_name
                exists = owner is not None and (
                    name in owner.config.module.resources
                    if each.is_whole
                    else source.key in owner.instances.get(name, ())
                )
            else:
                owner = scope_at.get(module[:-1])
                exists = (
                    owner is not None and module[-1][0] in owner.config.children
                    if each.is_whole
                    else module in scope_at
                )
                exists = exists and each.destination.module[: len(source.module)] != source.module
            if exists:
                yield each, ".".join(filter(None, [show_module(scope.address), str(source)]))
                break
