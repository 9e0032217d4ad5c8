"""A dependency graph in Graphviz's DOT language."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from berm.report.styling import printable


def render_graph(edges: Mapping[str, Collection[str]]) -> str:
    """`edges` gives, for each node, the nodes that it depends on."""
    nodes = sorted({*edges, *(target for targets in edges.values() for target in targets)})
    lines = ["digraph G {", '  rankdir = "RL";', '  node [shape = rect, fontname = "sans-serif"];']
    lines += [f"  {_quoted(node)} [label={_quoted(node)}];" for node in nodes]
    lines += [f"  {_quoted(node)} -> {_quoted(to)};" for node in nodes for to in sorted(set(edges.get(node, ())))]
    return "\n".join([*lines, "}", ""])


def _quoted(name: str) -> str:
    return '"' + printable(name).replace("\\", "\\\\").replace('"', '\\"') + '"'
