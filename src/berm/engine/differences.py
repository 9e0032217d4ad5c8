"""Which parts of an object a change touches, in words free of secrets, and which parts of the source set them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from berm.hcl import ast
from berm.lang.explain import describe
from berm.lang.references import Reference
from berm.model.plans import Change
from berm.values.core import MARKS, NULL, Path, Value, is_null, is_unknown, traits
from berm.values.equality import same
from berm.values.marks import bare
from berm.values.paths import at


def part_at(value: Value, path: Path) -> Value:
    found = at(value, path)
    return NULL if found is None else found


def differs(change: Change, path: Path) -> bool:
    before, after = part_at(bare(change.before), path), part_at(bare(change.after), path)
    return not (same(before, after) or (is_null(before) and is_null(after)))


def is_secret(change: Change, path: Path) -> bool:
    """If any part of the attribute is."""
    return any(traits(part_at(side, path[:1])) & MARKS for side in (change.before, change.after))


def difference(change: Change, path: Path, secret: bool) -> str:
    sides = [part_at(bare(side), path) for side in (change.before, change.after)]
    if secret or is_secret(change, path):
        return "changes (sensitive value)"
    if any(isinstance(side, list | dict) for side in sides):
        return "changes"
    before, after = (
        "(known after apply)" if is_unknown(side) else describe(side).removeprefix("is ") for side in sides
    )
    return f"goes from {before} to {after}"


def narrowed(change: Change, path: Path, written: Sequence[ast.Node]) -> Iterator[tuple[Path, Sequence[ast.Node]]]:
    """Of a map that is written out, only the entries that change."""
    entries = _entries(written[0]) if len(written) == 1 else None
    before, after = part_at(change.before, path), part_at(change.after, path)
    if entries is None or not isinstance(before, dict) or not isinstance(after, dict):
        yield path, written
        return
    for key in sorted({*before, *after}):
        if differs(change, (*path, key)):
            yield from narrowed(change, (*path, key), [entries[key]] if key in entries else [])


def _entries(node: ast.Node) -> dict[str, ast.Expression] | None:
    if type(node) is ast.ObjectConstructor:
        entries = {str(key.value): value for key, value in node.items if type(key) is ast.Literal}
        return entries if len(entries) == len(node.items) else None
    return None


def item_at(expression: ast.Expression, path: Path) -> ast.Expression:
    """The part of an object that is written out which the path leads to, or else the nearest around it."""
    item = (_entries(expression) or {}).get(str(path[0])) if path else None
    return item_at(item, path[1:]) if item else expression


def references_within(references: Iterable[Reference], parts: Sequence[ast.Node]) -> list[Reference]:
    def holds(part: ast.Node, mention: ast.Node) -> bool:
        end = part.body.span.end if isinstance(part, ast.Block) else part.end
        return mention.source is part.source and part.start <= mention.start < end

    return [each for each in references if any(holds(part, each.node) for part in parts)]
