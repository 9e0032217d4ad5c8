"""What an expression refers to: how a traversal such as `aws_vpc.main[0].id` splits into a name and a path."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from berm.diagnostics import error
from berm.hcl.ast import Expression, GetAttr, Index, Literal, Variable
from berm.values.core import Path

INSTANCE_KEYS = frozenset({"count.index", "each.key", "each.value", "self"})
"""The names whose value differs between the instances of one declaration."""

_NAME_LENGTHS = {"self": 1, "data": 3, "ephemeral": 3, "action": 3, "resource": 3}


class Reference(Struct, frozen=True, gc=False):
    key: str
    """`var.x`, `local.x`, `aws_vpc.main`, `data.aws_ami.base`, `path.module`, `count.index`, `self`, `module.m`.

    A reference to one output of a module is `module.m.out`, or `module.m[].out` after a literal instance key. Its
    value still has the shape of the whole module, but needs only that output.
    """
    path: Path
    """The literal steps after the name."""
    node: Expression
    attribute: str = ""
    """The attribute taken after a computed key, as in `aws_subnet.a[count.index].id`."""


def literal_steps(steps: Sequence[GetAttr | Index]) -> Path:
    """The attribute names and literal keys at the start of a traversal."""
    path: list[str | int] = []
    for step in steps:
        if isinstance(step, GetAttr):
            path.append(step.name)
        elif type(step.key) is Literal and type(step.key.value) in (str, int):
            path.append(step.key.value)  # type: ignore[arg-type]
        else:
            break
    return tuple(path)


def split(root: Variable, steps: Sequence[GetAttr | Index]) -> tuple[Reference, int]:
    """The reference, and how many of the steps belong to its name."""
    used = _NAME_LENGTHS.get(root.name, 2) - 1
    if used == len(steps) == 1 and type(only := steps[0]) is GetAttr:  # Most are like `var.name`.
        return Reference(f"{root.name}.{only.name}", (), only), 1
    path = literal_steps(steps)
    node = steps[len(path) - 1] if path else root
    if len(path) < used or not all(type(step) is GetAttr for step in steps[:used]):
        example = {"var": "var.NAME", "local": "local.NAME", "module": "module.NAME", "each": "each.key"}.get(
            root.name, f"{root.name}{'.TYPE' * (used - 1)}.NAME"
        )
        raise error("Invalid reference", f'"{root.name}" cannot be used like this. Write {example}.', node.span)
    names = [root.name, *map(str, path[:used])]
    key = ".".join(names[1:] if root.name == "resource" else names)
    if root.name == "module" and len(path) > 1:
        if type(steps[1]) is GetAttr:
            key = f"{key}.{path[1]}"
        elif len(path) > 2 and type(steps[2]) is GetAttr:
            key = f"{key}[].{path[2]}"
    after_key = steps[used + 1] if len(path) == used and len(steps) > used + 1 else None
    return Reference(key, path[used:], node, after_key.name if isinstance(after_key, GetAttr) else ""), used
