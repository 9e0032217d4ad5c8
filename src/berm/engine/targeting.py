"""`-target` and `-exclude`: which nodes a walk visits, and which objects it may change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from berm.engine.nodes import CallNode, Node, OutputNode, ResourceNode, TriggerNode, VariableNode
from berm.engine.program import Program, upstream
from berm.model.addresses import Address, ModuleInstance, Target, module_path, unkeyed
from berm.model.plans import PlanOptions
from berm.model.state import StoredObject
from berm.model.target_index import TargetIndex


class Selection:
    def __init__(self, program: Program, options: PlanOptions, objects: Mapping[Address, StoredObject]) -> None:
        self._program = program
        self._targets = options.targets + options.invoke
        self._excludes = options.excludes
        self._index = TargetIndex((each, each) for each in self._targets or self._excludes)
        self._whole: set[str] = set()
        """Resources that come, or go, with all their instances, because a named one is tied to them."""
        self._tied: set[Address] = set()
        """In a destroy, the objects that go, or stay, with the named ones."""
        self.is_partial = bool(self._targets or self._excludes)
        self.nodes: list[Node] = program.nodes
        if options.mode == "destroy":
            self._for_destroy(objects)
        elif self._targets:
            self._for_targets(objects)
        elif self._excludes:
            self._for_excludes()

    def includes(self, address: Address) -> bool:
        if not self.is_partial:
            return True
        tied = address.declaration in self._whole or address in self._tied
        if self._targets:
            return tied or any(_aims_at(each, address) for each in self._index.containing(address))
        return not tied and not any(self._index.containing(address))

    def _named(self, targets: Iterable[Target]) -> list[ResourceNode]:
        loose = TargetIndex(
            (Target(unkeyed(module_path(each.module)), each.mode, each.type, each.name), True) for each in targets
        )
        return [node for node in self._program.resources.values() if any(loose.containing(_address(node)))]

    def _keep(self, nodes: Iterable[Node]) -> None:
        kept = upstream(nodes)
        self.nodes = [node for node in self._program.nodes if node in kept]

    def _providers(self, objects: Mapping[Address, StoredObject]) -> list[Node]:
        """What the selected objects need if they are to be deleted."""
        needed: set[Node | None] = set()
        for address, stored in objects.items():
            if address.mode == "managed" and self.includes(address):
                node = self._program.resources.get(address.declaration)
                needed.add(node.provider if node else self._program.providers.get(stored.provider.unkeyed))
        return list(filter(None, needed))

    def _for_targets(self, objects: Mapping[Address, StoredObject]) -> None:
        named = self._named(self._targets)
        providers = self._providers(objects)
        needed = upstream([*providers, *(need for node in named for need in node.needs)])
        self._whole = {node.name for node in needed.difference(named) if type(node) is ResourceNode}
        kept = needed.union(named)
        after = [node for node in self._program.nodes if type(node) is TriggerNode and node.resource in kept]
        # An output is brought up to date only if everything that it depends on is.
        left_out = self._program.downstream(node for node in self._program.resources.values() if node not in kept)
        outputs = [node for node in self._program.nodes if _is_root_output(node) and node not in left_out]
        self._keep([*kept, *after, *(node for node in outputs if node.dependencies())])

    def _for_excludes(self) -> None:
        named = self._named(self._excludes)
        wholly = set(self._named(each for each in self._excludes if _has_no_keys(each)))
        behind = self._program.downstream(named)
        dependents = [node for node in self._program.resources.values() if not behind.isdisjoint(node.needs)]
        self._whole = {node.name for node in dependents}
        # A module whose count or for_each needs what is left out cannot be expanded.
        calls = [node for node in self._program.nodes if type(node) is CallNode and not behind.isdisjoint(node.needs)]
        left_out = self._program.downstream([*dependents, *wholly, *calls])
        self.nodes = [
            node
            for node in self._program.nodes
            if node not in left_out and (not _is_root_output(node) or node.dependencies())
        ]

    def _tied_to_named(self, objects: Mapping[Address, StoredObject]) -> set[Address]:
        """A target's dependents, or an exclusion's dependencies, but not those in other instances of its module."""
        groups: dict[str, dict[ModuleInstance, list[Address]]] = {}
        links: dict[str, set[str]] = {}
        for address, stored in objects.items():
            name = address.declaration
            groups.setdefault(name, {}).setdefault(address.module, []).append(address)
            node = self._program.resources.get(name)
            for dependency in {*stored.dependencies, *(node.dependencies() if node else ())}:
                first, then = (dependency, name) if self._targets else (name, dependency)
                links.setdefault(first, set()).add(then)
        tied: set[Address] = set()
        pending = {(each.declaration, each.module) for each in objects if self.includes(each) == bool(self._targets)}
        while pending:
            name, module = pending.pop()
            for linked in links.get(name, ()):
                untied = groups.get(linked, {})
                siblings = any(module_path(each) == module_path(module) for each in untied)
                for each in untied.keys() & {module} if siblings else list(untied):
                    tied.update(untied.pop(each))
                    pending.add((linked, each))
        return tied

    def _for_destroy(self, objects: Mapping[Address, StoredObject]) -> None:
        if self.is_partial:
            self._tied = self._tied_to_named(objects)
        guards = [
            need
            for node in self._program.resources.values()
            if node.prevent_destroy and node.prevent_destroy.references
            for need, reference in node.uses
            if reference in node.prevent_destroy.references
        ]
        guarded = [
            self._program.calls[n.config.path]
            for n in self._program.resources.values()
            if n.prevent_destroy and n.config.path
        ]
        self._keep([*self._providers(objects), *guards, *guarded, *root_variables(self._program)])


def root_variables(program: Program) -> list[Node]:
    """Those that need nothing else, so that a missing or invalid input is always reported."""
    return [node for node in program.nodes if type(node) is VariableNode and not node.config.path and not node.needs]


def _address(node: ResourceNode) -> Address:
    return Address(unkeyed(node.config.path), node.declaration.mode, node.declaration.type, node.declaration.name)


def _aims_at(target: Target, address: Address) -> bool:
    """As with the peers, only a target's last step stands for all its instances when it has no key."""
    exact = target.module if target.type else target.module[:-1]
    return address.module[: len(exact)] == exact


def _is_root_output(node: Node) -> bool:
    return type(node) is OutputNode and not node.config.path


def _has_no_keys(target: Target) -> bool:
    return target.key is None and all(key is None for _, key in target.module)
