"""Writes the difference between two values in the layout of a plan, hiding what stays the same."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest
from typing import TypeAlias

from berm.model.schemas import Block, Nested
from berm.report.alignment import align
from berm.report.styling import counted
from berm.report.value_text import (
    INDENT,
    KNOWN_AFTER_APPLY,
    Shape,
    ValueWriter,
    block_header,
    embedded_json,
    hides_nulls,
    is_map,
    key_labels,
    masked,
    nested_blocks,
    part_shape,
    text_lines,
    written_block_types,
)
from berm.values.core import Marked, Path, Set, Value, is_null, type_of
from berm.values.equality import identity_key, same
from berm.values.marks import bare
from berm.values.types import DYNAMIC, Null, Unknown

Forced: TypeAlias = dict[str | int | None, "Forced"]
"""The paths that force replacement, as a tree. The key None says that a path ends here."""
_Pair: TypeAlias = tuple[Value | None, Value | None, str | int]
"""What was at a key or index and what will be. None is absence."""

_NOTHING: Forced = {}
_HERE: Forced = {None: {}}
_IDENTIFYING = frozenset({"id", "name", "tags"})
"""Shown even when unchanged, so that the reader knows which object this is."""


def forced_tree(paths: Iterable[Path]) -> Forced:
    root: Forced = {}
    for path in paths:
        node = root
        for step in (*path, None):
            node = node.setdefault(step, {})
    return root


def sign_of(before: Value | None, after: Value | None) -> str:
    if before is None or after is None:
        return "+" if before is None else "-"
    return " " if same(before, after) or (is_null(before) and is_null(after)) else "~"


class DiffWriter:
    def __init__(self, whole: ValueWriter, *, show_unchanged: bool = False, exact: bool = False) -> None:
        """Unless `exact`, a block's attribute that goes between empty and null has not changed."""
        self._whole = whole
        self._show_unchanged = show_unchanged
        self._exact = exact
        colors = whole.colors
        self._arrow = f" {colors.yellow}->{colors.reset} "
        self._forces = f" {colors.red}# forces replacement{colors.reset}"

    def block(self, before: Value, after: Value, pad: str, schema: Block, forced: Forced) -> tuple[str, bool]:
        """A block from its opening brace, and whether it shows any change."""
        whole = self._whole
        if type(before) is Marked or type(after) is Marked:
            return whole.masked_block(pad, self._note(forced)), not same(before, after)
        if type(after) is Unknown:
            return whole.block(before, "-", pad, schema, self._note(forced)) + self._arrow + KNOWN_AFTER_APPLY, True
        pairs: list[_Pair] = []
        for name, _ in whole.layout(schema):
            old, new = before[name], after[name]
            if old is new and type(old) is Null:
                continue
            old, new = _present(old), _present(new)
            if not self._exact and name not in forced and (old is None or old == ""):
                old, new = None, None if new == "" else new
            if old is not None or new is not None:
                pairs.append((old, new, name))
        rows, changed = self._entries(pairs, pad + INDENT, schema, forced)
        hidden = 0
        for name in written_block_types(schema, before, after):
            nested, gap = schema.blocks[name], "\n" if pairs else ""
            for sign, text in self._blocks(name, nested, before[name], after[name], pad + INDENT, forced):
                if text:
                    if gap:
                        rows[-1] += gap
                    rows.append(whole.signs[sign] + text)
                    gap = ""
                changed |= sign != " "
                hidden += not text
        if hidden and rows:
            rows[-1] += "\n"
        rows += self._hidden(hidden, "block")
        return whole.enclosed("{", rows, "}", pad, self._note(None in forced)), changed

    def value(self, before: Value | None, after: Value | None, pad: str, shape: Shape, forced: Forced) -> str:
        """What follows the sign and name of a value that changes."""
        return self._either(before, after, sign_of(before, after), pad, shape, forced, self._whole.to_null)

    def _blocks(
        self, name: str, nested: Nested, before: Value, after: Value, pad: str, within: Forced
    ) -> Iterator[tuple[str, str]]:
        """The sign and text of each block of one type. A hidden block has no text."""
        old, new = nested_blocks(nested, before), nested_blocks(nested, after)
        forced = within.get(name, _NOTHING)
        if nested.nesting == "set":
            pairs = _set_pairs(list(old.values()), list(new.values()))
        else:
            pairs = [(old.get(key), new.get(key), key) for key in sorted(old | new, key=_key_order)]
        for first, second, key in pairs:
            if nested.nesting in ("single", "group"):
                inner = forced
            else:
                inner = forced.get(key, _NOTHING) if nested.nesting != "set" else _NOTHING
                if None in forced or (forced and nested.nesting == "set"):
                    inner = inner | _HERE
            sign, text = sign_of(first, second), ""
            if sign == "~":
                text, changed = self.block(first, second, pad, nested.block, inner)
                if not changed:
                    sign, text = " ", ""
            if sign in "+-" or (sign == " " and self._show_unchanged):
                note = self._note(inner and sign != " ")
                text = self._whole.block(first if second is None else second, sign, pad, nested.block, note)
            yield sign, text and f"{block_header(name, key)} {text}"

    def _entries(self, pairs: list[_Pair], pad: str, shape: Shape, forced: Forced) -> tuple[list[str], bool]:
        whole, rows, hidden, changed = self._whole, [], 0, False
        labels = key_labels([str(key) for _, _, key in pairs], shape)
        removed = whole.to_null if isinstance(shape, Block) or is_map(shape) else ""
        for (before, after, key), label in zip(pairs, labels.values(), strict=True):
            sign = sign_of(before, after)
            if sign != " ":
                changed = True
            elif not (self._show_unchanged or key in forced or (key in _IDENTIFYING and not is_map(shape))):
                hidden += 1
                continue
            if sign == "~" and (type(before) is Marked) != (type(after) is Marked):
                rows += self._sensitivity_warning(before, after)
            text = self._either(before, after, sign, pad, part_shape(shape, key), forced.get(key, _NOTHING), removed)
            rows.append(f"{whole.signs[sign]}{label} = {text}")
        return rows + self._hidden(hidden, "element" if is_map(shape) else "attribute"), changed

    def _either(
        self, before: Value | None, after: Value | None, sign: str, pad: str, shape: Shape, forced: Forced, removed: str
    ) -> str:
        if sign == "~":
            return self._changed(before, after, pad, shape, forced)
        if sign == "-":
            return self._whole.value(before, sign, pad, shape, removed, self._note(forced))
        return self._whole.value(after, sign, pad, shape, "", self._note(forced))

    def _changed(self, before: Value, after: Value, pad: str, shape: Shape, forced: Forced, tail: str = "") -> str:
        whole = self._whole
        if type(before) is Marked or type(after) is Marked:
            return masked(after if type(after) is Marked else before) + tail + self._note(forced)
        if type(before) is str and type(after) is str:
            if text := self._text(before, after, pad, forced):
                return text + tail
        elif isinstance(before, dict) and isinstance(after, dict):
            pairs: list[_Pair] = [(before.get(key), after.get(key), key) for key in sorted(before | after)]
            if hides_nulls(shape):
                pairs = [(_present(old), _present(new), key) for old, new, key in pairs]
                pairs = [pair for pair in pairs if pair[0] is not None or pair[1] is not None]
            rows, _ = self._entries(pairs, pad + INDENT, shape, forced)
            return whole.enclosed("{", rows, "}", pad, self._note(None in forced), tail)
        elif isinstance(before, list) and isinstance(after, list):
            return self._sequence(before, after, pad, shape, forced, tail)
        old, new = whole.value(before, "-", pad, shape), whole.value(after, "+", pad, shape, tail, self._note(forced))
        return f"{old}{self._arrow}{new}"

    def _text(self, before: str, after: str, pad: str, forced: Forced) -> str | None:
        """The difference within two JSON documents or texts of several lines."""
        old, new = embedded_json(before), embedded_json(after)
        if (old is None) != (new is None) or (old is None and "\n" not in before and "\n" not in after):
            return None
        whole, note = self._whole, self._note(forced)
        whitespace = f" {whole.colors.red}# whitespace changes force replacement{whole.colors.reset}"
        whitespace = whitespace if forced else " # whitespace changes"
        if old is not None:
            sign = sign_of(old, new)
            row = whole.signs[sign] + self._either(old, new, sign, pad + INDENT, DYNAMIC, _NOTHING, "")
            return whole.enclosed("jsonencode(", [row], ")", pad, whitespace if sign == " " else note)
        old_lines, new_lines, rows = text_lines(before), text_lines(after), []
        for removed, added, common in align(old_lines, new_lines):
            rows += [whole.signs["-"] + old_lines[index] for index in removed]
            rows += [whole.signs["+"] + new_lines[index] for index in added]
            if common:
                rows.append(whole.blank + old_lines[removed.stop])
        return whole.enclosed("<<-EOT", rows, "EOT", pad, whitespace if old_lines == new_lines else note)

    def _sequence(self, before: Value, after: Value, pad: str, shape: Shape, forced: Forced, tail: str) -> str:
        is_set, has_attributes = type(before) is Set and type(after) is Set, isinstance(shape, Nested)
        if is_set:
            pairs = _set_pairs(before, after)
        else:
            pairs = _by_position(before, after) if has_attributes else _list_pairs(before, after)
        signs = [sign_of(old, new) for old, new, _ in pairs]
        in_context = not is_set and not has_attributes
        reach = 1 if in_context else 0
        shown = [
            self._show_unchanged or any(sign != " " for sign in signs[max(index - reach, 0) : index + reach + 1])
            for index in range(len(pairs))
        ]
        rows = []
        for is_shown, run in groupby(range(len(pairs)), shown.__getitem__):
            if not is_shown:
                rows += self._hidden(len(list(run)) if in_context else 0, "element")
                continue
            for index in run:
                (old, new, step), sign = pairs[index], signs[index]
                inner = (forced if has_attributes and forced else _NOTHING) if is_set else forced.get(step, _NOTHING)
                rows.append(self._item(old, new, sign, pad + INDENT, part_shape(shape, step), inner))
        rows += self._hidden(0 if in_context else shown.count(False), "element")
        note = self._note(forced and not has_attributes if is_set else None in forced)
        return self._whole.enclosed("[", rows, "]", pad, note, tail)

    def _item(self, before: Value, after: Value, sign: str, pad: str, shape: Shape, forced: Forced) -> str:
        if sign == "~":
            return self._whole.signs[sign] + self._changed(before, after, pad, shape, forced, ",")
        note = self._note(forced and sign != " ")
        return self._whole.item(before if after is None else after, sign, pad, shape, note)

    def _sensitivity_warning(self, before: Value, after: Value) -> list[str]:
        colors = self._whole.colors
        unchanged = " The value is unchanged." if same(bare(before), bare(after)) else ""
        becomes = "will be" if type(after) is Marked else "will no longer be"
        return [
            f"  # {colors.yellow}Warning{colors.reset}: this attribute value {becomes} marked as sensitive",
            f"  # after applying this change.{unchanged}",
        ]

    def _hidden(self, count: int, noun: str) -> list[str]:
        if not count:
            return []
        colors = self._whole.colors
        return [f"{self._whole.blank}{colors.dim}# ({counted(count, f'unchanged {noun}')} hidden){colors.reset}"]

    def _note(self, forces: object) -> str:
        return self._forces if forces else ""


def _present(value: Value | None) -> Value | None:
    return None if is_null(value) else value


def _key_order(key: str | int) -> tuple[bool, str | int]:
    return isinstance(key, str), key


def _set_pairs(before: list[Value], after: list[Value]) -> list[_Pair]:
    """What is removed or kept, then what is added."""
    old_keys, new_keys = [identity_key(item) for item in before], [identity_key(item) for item in after]
    old, new = set(old_keys), set(new_keys)
    pairs: list[_Pair] = [(item, item if key in new else None, 0) for item, key in zip(before, old_keys, strict=True)]
    return pairs + [(None, item, 0) for item, key in zip(after, new_keys, strict=True) if key not in old]


def _by_position(before: list[Value], after: list[Value]) -> list[_Pair]:
    return [(old, new, index) for index, (old, new) in enumerate(zip_longest(before, after))]


def _list_pairs(before: list[Value], after: list[Value]) -> list[_Pair]:
    """Elements are compared in place, unless lining them up shows less change."""
    old, new = ([(type_of(item), identity_key(item)) for item in side] for side in (before, after))
    runs = list(align(old, new))
    if len(old) == len(new) and sum(a != b for a, b in zip(old, new, strict=True)) <= sum(len(run[0]) for run in runs):
        return _by_position(before, after)
    pairs: list[_Pair] = []
    for removed, added, common in runs:
        edited = 0
        for first, second in zip(removed, added, strict=False):
            if not (isinstance(before[first], dict) and isinstance(after[second], dict)):
                break
            pairs.append((before[first], after[second], second))
            edited += 1
        pairs += [(before[index], None, index) for index in removed[edited:]]
        pairs += [(None, after[index], index) for index in added[edited:]]
        if common:
            pairs.append((before[removed.stop], after[added.stop], added.stop))
    return pairs
