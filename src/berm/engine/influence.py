"""Which resource attributes flow into a declaration, through locals, variables, outputs and data sources."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from berm.engine.linking import bound_by
from berm.engine.nodes import ModuleEndNode, Node, OutputNode, ResourceNode
from berm.lang.references import Reference

Reads = dict[str, frozenset[str]]
"""By resource, the attributes that are read; "" stands for the whole object."""


def attributes_read(readers: Iterable[Node], among: Collection[str]) -> dict[str, Reads]:
    """For each reader by name, what it reads of the managed resources named in `among`."""
    known: dict[Node, Reads] = {}
    result = {}
    for reader in readers:
        stack = [reader]
        while stack:
            node = stack[-1]
            if pending := [source for source, _ in _sources(node) if not _is_managed(source) and source not in known]:
                stack += pending
            else:
                known[stack.pop()] = _reads(node, known, among)
        result[reader.name] = known[reader]
    return result


def _sources(node: Node) -> list[tuple[Node, Reference | None]]:
    if type(node) is ModuleEndNode:
        return [(need, None) for need in node.needs if type(need) is OutputNode]
    return [(used, reference) for used, reference in node.uses if used is not node]


def _is_managed(node: Node) -> bool:
    return type(node) is ResourceNode and node.mode == "managed"


def _reads(node: Node, known: dict[Node, Reads], among: Collection[str]) -> Reads:
    found: Reads = {}
    for source, reference in _sources(node):
        more = {} if _is_managed(source) else known[source]
        if type(source) is ResourceNode and reference and source.name in among:
            path = reference.path[1:] if bound_by(source.repeat) else reference.path
            more = {source.name: frozenset([str(path[0]) if path else reference.attribute])}
        for name, attributes in more.items():
            found[name] = found.get(name, attributes) | attributes
    return found
