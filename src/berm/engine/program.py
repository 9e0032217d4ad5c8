"""A configuration compiled: its nodes in dependency order, with cycles refused and `create_before_destroy` spread."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec import Struct, field

from berm.diagnostics import BermError, Diagnostic, error
from berm.engine.nodes import CallNode, Names, Node, ProviderNode, Provisioning, ResourceNode
from berm.model.addresses import ModulePath, ProviderAddress, Target
from berm.model.declarations import Configuration, Removed
from berm.model.target_index import TargetIndex
from berm.values.core import Value


class Removal(Struct, frozen=True):
    declaration: Removed
    target: Target
    """From the root, with no keys."""
    provisioners: tuple[Provisioning, ...]


class Program(Struct, kw_only=True):
    configuration: Configuration
    nodes: list[Node] = []
    resources: dict[str, ResourceNode] = {}
    """By `Address.declaration`."""
    calls: dict[ModulePath, CallNode] = {}
    providers: dict[ProviderAddress, ProviderNode] = {}
    constants: dict[ModulePath, dict[str, Value]] = {}
    """For each module, the values that need no node: paths, and variables left at their defaults."""
    names: dict[ModulePath, Names] = {}
    removals: TargetIndex[Removal] = field(default_factory=TargetIndex)
    warnings: list[Diagnostic] = []

    def put_in_order(self) -> None:
        self.nodes = _sorted(self.nodes)
        inherits: set[Node] = set()
        for node in reversed(self.nodes):
            if type(node) is ResourceNode and node.mode == "managed":
                node.create_before_destroy = node in inherits or bool(node.declaration.create_before_destroy)
                if node.create_before_destroy:
                    inherits.add(node)
            if node in inherits:
                inherits.update(node.needs)

    def downstream(self, seeds: Iterable[Node]) -> set[Node]:
        """The seeds and all that needs them."""
        found = set(seeds)
        if found:
            for node in self.nodes:
                if not found.isdisjoint(node.needs):
                    found.add(node)
        return found

    def edges(self) -> dict[str, list[str]]:
        """Between resources only: each with the nearest ones that it needs."""

        def is_resource(node: Node) -> bool:
            return type(node) is ResourceNode

        return {
            name: sorted(need.name for need in upstream(node.needs, stop=is_resource) if is_resource(need))
            for name, node in self.resources.items()
        }


def upstream(seeds: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> set[Node]:
    """The seeds and all that they need, not looking behind a node for which `stop` is true."""
    found = set(seeds)
    stack = list(found)
    while stack:
        node = stack.pop()
        if stop is None or not stop(node):
            fresh = [need for need in node.needs if need not in found]
            found.update(fresh)
            stack += fresh
    return found


def _sorted(nodes: list[Node]) -> list[Node]:
    ordered: list[Node] = []
    finished: dict[Node, bool] = {}
    cycles: list[Diagnostic] = []
    for root in nodes:
        if root in finished:
            continue
        finished[root] = False
        stack = [(root, iter(root.needs))]
        while stack:
            node, needs = stack[-1]
            for need in needs:
                if need not in finished:
                    finished[need] = False
                    stack.append((need, iter(need.needs)))
                    break
                if not finished[need] and len(cycles) < _MAX_CYCLES:
                    path = [each for each, _ in stack]
                    cycles += _cycle(path[path.index(need) :]).diagnostics
            else:
                finished[node] = True
                ordered.append(node)
                stack.pop()
    if cycles:
        raise BermError(*cycles)
    return ordered


_MAX_CYCLES = 10


def _cycle(path: list[Node]) -> BermError:
    lines, spans = [], []
    for node, need in zip(path, [*path[1:], path[0]], strict=True):
        span = next((reference.node.span for used, reference in node.uses if used is need), node.span)
        spans.append(span)
        lines.append(f"\n  {node.name} needs {need.name}" + (f" ({span})" if span else ""))
    summary = "Cycle: " + ", ".join(node.name for node in path[:8]) + (", ..." if len(path) > 8 else "")
    detail = "Nothing here can be worked out first:" + "".join(lines) + "\nRemove one of these references."
    return error(summary, detail, next(filter(None, spans), None))
