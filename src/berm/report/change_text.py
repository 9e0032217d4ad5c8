"""Writes one planned or drifted change: the comment that says what happens and why, then its diff."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import Span
from berm.hcl.quoting import quote
from berm.model.addresses import key_suffix, show_module
from berm.model.plans import REPLACEMENTS, Change, Invocation, Undo
from berm.model.schemas import Block, Schemas
from berm.report.part_text import drift_outcome, part_outcome, part_text
from berm.report.schema_lookup import masking_echo, schema_of
from berm.report.styling import printable
from berm.report.value_diff import DiffWriter, forced_tree
from berm.report.value_text import INDENT, WRITE_ONLY, ValueWriter
from berm.values.core import Path, Value, is_null, rebuilt
from berm.values.marks import mark, unmark
from berm.values.paths import at

_OUTCOMES = {
    "create": "will be created",
    "read": "will be read during apply",
    "update": "will be updated in-place",
    "delete": "will be destroyed",
    "forget": "will be removed from the state but will not be destroyed",
}
_REPLACED = {
    "replace_because_tainted": "is tainted, so must be replaced",
    "replace_by_request": "will be replaced, as requested",
    "replace_by_triggers": "will be replaced due to changes in replace_triggered_by",
}
_REASONS = {
    "read_because_config_unknown": "config refers to values not yet known",
    "read_because_dependency_pending": "depends on a resource or a module with changes pending",
    "read_because_check_nested": "config will be reloaded to verify a check block",
    "delete_because_no_resource_config": "because {resource} is not in configuration",
    "delete_because_no_module": "because {module} is not in configuration",
    "delete_because_no_move_target": "because {previous} was moved to {address}, which is not in configuration",
    "delete_because_count_index": "because index {key} is out of range for count",
    "delete_because_each_key": "because key {key} is not in for_each map",
    "delete_because_enabled_false": "because enabled is false",
}
_WRONG_REPETITION = {
    type(None): "because resource uses count or for_each",
    int: "because resource does not use count",
    str: "because resource does not use for_each",
}


def outcome(change: Change) -> str:
    if change.action in REPLACEMENTS:
        return _REPLACED.get(change.reason, "must be replaced")
    if change.action == "no-op":
        return "will be imported" if change.importing else "has moved"
    return _OUTCOMES[change.action]


def undo_text(undo: Undo) -> str:
    return f"undo: {undo.extent}; {printable(undo.reason)}" if undo.reason else f"undo: {undo.extent}"


def _replaced_at(value: Value, path: Path, new: Value) -> Value:
    """A path that leads nowhere changes nothing."""
    if not path:
        return new
    inner, marks = unmark(value)
    if at(inner, path[:1]) is None or not isinstance(inner, dict | list):
        return value
    copy = rebuilt(inner, inner)
    copy[path[0]] = _replaced_at(copy[path[0]], path[1:], new)
    return mark(copy, marks)


class ChangeWriter:
    def __init__(self, schemas: Schemas, color: bool) -> None:
        self._schemas = schemas
        self.whole = ValueWriter(color)
        self.diff = DiffWriter(self.whole)
        colors = self.colors = self.whole.colors
        plus, minus = f"{colors.green}+{colors.reset}", f"{colors.red}-{colors.reset}"
        self.symbols = {
            "create": self.whole.signs["+"],
            "update": self.whole.signs["~"],
            "delete": self.whole.signs["-"],
            "delete-create": f"{minus}/{plus} ",
            "create-delete": f"{plus}/{minus} ",
            "read": f" {colors.cyan}<={colors.reset} ",
            "forget": f"  {colors.red}.{colors.reset} ",
            "no-op": self.whole.blank,
        }
        self._places: dict[Span, str] = {}

    def place(self, span: Span) -> str:
        found = self._places.get(span)
        if found is None:
            found = self._places[span] = printable(str(span))
        return found

    def planned(self, change: Change, invocations: Sequence[Invocation] = ()) -> str:
        colors, said = self.colors, outcome(change)
        if change.action == "delete" or change.action in REPLACEMENTS:
            said = f"{colors.bold}{colors.red}{said}{colors.reset}"
        heading = self._heading(change, said)
        for remark in self.remarks(change):
            heading += f"\n  # ({remark})"
        if change.span:
            heading += f"\n  {colors.dim}# (at {self.place(change.span)}){colors.reset}"
        text = f"{heading}\n{self._resource(change, change.after)}\n"
        text += "".join(part_text(part, part_outcome(part), self) for part in change.parts)
        for moment in ("before", "after") if invocations else ():
            if due := [self._action(each) for each in invocations if each.event.startswith(moment)]:
                text += f"\n    # Actions to be invoked {moment} this change in order:\n{''.join(due)}"
        return text

    def drifted(self, change: Change, after: Value) -> str:
        """`after` may leave out the drift that does not matter."""
        heading = self._heading(change, "has been deleted" if change.action == "delete" else "has changed")
        if change.previous_address and change.action != "no-op":
            heading += f"\n  # (moved from {change.previous_address})"
        parts = "".join(part_text(part, drift_outcome(part), self) for part in change.parts)
        return f"{heading}\n{self._resource(change, after)}\n{parts}"

    def invoked(self, invocation: Invocation) -> str:
        heading = f"  {self.colors.bold}# {invocation.action}{self.colors.reset} will be invoked"
        return f"{heading}\n{self._action(invocation)}"

    def remarks(self, change: Change) -> list[str]:
        remarks = []
        address = change.address
        if change.reason == "delete_because_wrong_repetition":
            remarks.append(_WRONG_REPETITION[type(address.key)])
        elif change.reason in _REASONS and change.action != "forget":
            names = {"resource": address.local_name, "module": show_module(address.module), "address": address}
            key = key_suffix(address.key)
            remarks.append(_REASONS[change.reason].format(**names, key=key, previous=change.previous_address))
        if address.deposed:
            remarks.append("left over from a partially-failed replacement of this instance")
        if change.previous_address and (change.action != "no-op" or change.importing):
            remarks.append(f"moved from {change.previous_address}")
        if importing := change.importing:
            if change.action != "no-op":
                remarks.append(f"imported from {quote(importing.id)}" if importing.id else "imported by identity")
            if change.action in REPLACEMENTS:
                remarks.append("warning: this will destroy the imported resource")
            if importing.generate:
                remarks.append("config will be generated")
        if change.undo:
            remarks.append(undo_text(change.undo))
        return remarks

    def body(self, change: Change, after: Value) -> str:
        """From the opening brace."""
        schema = schema_of(self._schemas, change.provider, change.address).block
        action = change.action
        before, after = masking_echo(change.address, change.before, after)
        for name, attribute in schema.attributes.items() if change.parts else ():
            if attribute.shown_by_parts:
                before, after = (_replaced_at(side, (name,), schema.empty[name]) for side in (before, after))
        if action == "create" or action in REPLACEMENTS:
            for path in change.write_only_paths:
                after = _replaced_at(after, path, WRITE_ONLY)
        if action == "create" or (action == "read" and is_null(before)):
            return self.whole.block(after, "+", "", schema)
        if action == "delete":
            return self.whole.block(before, "-", "", schema)
        return self._difference(change, before, before if action == "forget" else after, schema)

    def _difference(self, change: Change, before: Value, after: Value, schema: Block) -> str:
        forced = forced_tree(change.replace_paths)
        writer = DiffWriter(self.whole, show_unchanged=True) if change.importing else self.diff
        text, changed = writer.block(before, after, "", schema, forced)
        if not changed and change.action == "update":
            writer = DiffWriter(self.whole, show_unchanged=bool(change.importing), exact=True)
            text, _ = writer.block(before, after, "", schema, forced)
        return text

    def _heading(self, change: Change, said: str) -> str:
        bold, reset = self.colors.bold, self.colors.reset
        if change.action == "no-op" and change.previous_address and not change.importing:
            return f"  {bold}# {change.previous_address}{reset} has moved to {bold}{change.address}{reset}"
        return f"  {bold}# {change.address}{reset} {said}"

    def _resource(self, change: Change, after: Value) -> str:
        address = change.address
        keyword = "resource" if address.mode == "managed" else address.mode
        return f'{self.symbols[change.action]}{keyword} "{address.type}" "{address.name}" {self.body(change, after)}'

    def _action(self, invocation: Invocation) -> str:
        action, blank = invocation.action, self.whole.blank
        schema = schema_of(self._schemas, invocation.provider, action).block
        config = schema.with_sensitive_marks(invocation.config)
        rows = [] if is_null(config) else [f"{blank}config {self.whole.block(config, ' ', INDENT, schema)}"]
        return f'{blank}action "{action.type}" "{action.name}" {self.whole.enclosed("{", rows, "}", "")}\n'
