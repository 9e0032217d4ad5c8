"""The results of a search, an edit and an inventory, as lines for people and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.msgpack import Ext

from berm.fleet.records import SECRET, Gap, Plain, Resource, written_as
from berm.fleet.scanning import Fleet
from berm.fleet.search import Match
from berm.report.styling import counted, printable

if TYPE_CHECKING:
    from berm.fleet.editing.planning import Edits
    from berm.fleet.inventory import Inventory

FORMAT_VERSION = "1.0"
_SHOWN_VERSIONS = 6
_USAGES = ("tools", "providers", "locked_providers", "modules", "backends", "charts", "images")


class Reports:
    def __init__(self, fleet: Fleet) -> None:
        self._show = cache(fleet.show)

    def matches(self, matches: Sequence[Match]) -> str:
        return _lines(line for match in matches if match.is_certain for line in self._match(match))

    def search_notes(self, matches: Sequence[Match], gaps: Sequence[Gap]) -> str:
        undecided = [match for match in matches if not match.is_certain]
        lines = [line for match in undecided for line in self._match(match)]
        summary = f"{len(matches) - len(undecided)} found, {len(undecided)} undecided, {len(gaps)} not fully read."
        return _section("Undecided", lines) + self.gaps(gaps) + f"{summary}\n"

    def search_json(self, matches: Sequence[Match], gaps: Sequence[Gap]) -> bytes:
        def entry(match: Match) -> dict[str, Any]:
            uses = [{"attribute": each.attribute, "line": each.line, "target": each.address} for each in match.uses]
            reason = {"reason": match.reason} if match.reason else {}
            values = {"instances": match.resource.instances, "values": match.values}
            return self._resource(match.resource) | _marked(values) | {"uses": uses} | reason

        return self._json(
            gaps,
            matches=[entry(match) for match in matches if match.is_certain],
            undecided=[entry(match) for match in matches if not match.is_certain],
        )

    def diffs(self, edits: Edits) -> bytes:
        return b"".join(each.diff(self._show(each.path)) for each in edits.files)

    def edit_notes(self, edits: Edits, gaps: Sequence[Gap], is_written: bool, was_asked: bool) -> str:
        lines = [f"{self._place(each.file, each.line)}: {each.address}: {reason}." for each, reason in edits.refused]
        count = sum(len(each.resources) for each in edits.files)
        summary = (
            f"{count} {'changed' if is_written else 'to change'} in {counted(len(edits.files), 'file')}, "
            f"{edits.unchanged} already right, {len(lines)} not edited, {len(gaps)} not fully read."
        )
        advice = " Pass -write to make the changes." if count and not was_asked else ""
        return _section("Not edited", lines) + self.gaps(gaps) + f"{summary}{advice}\n"

    def edit_json(self, edits: Edits, gaps: Sequence[Gap], is_written: bool) -> bytes:
        files = [
            {
                "file": self._show(each.path),
                "addresses": [resource.address for resource in each.resources],
                "diff": each.diff(self._show(each.path)).decode(),
            }
            for each in edits.files
        ]
        refused = [self._resource(resource) | {"reason": reason} for resource, reason in edits.refused]
        return self._json(gaps, written=is_written, files=files, unchanged=edits.unchanged, refused=refused)

    def inventory(self, inventory: Inventory) -> str:
        platforms = [f"{name}: {counted(count, 'resource')}" for name, count in inventory.platforms.items()]
        sections = [_section("Platforms", platforms)]
        for field in _USAGES:
            lines = []
            for usage in getattr(inventory, field):
                versions = [f"{version} ({count})" for version, count in usage.versions.items()]
                if len(versions) > _SHOWN_VERSIONS:
                    versions[_SHOWN_VERSIONS:] = [f"{len(versions) - _SHOWN_VERSIONS} more"]
                lines.append("; ".join([f"{usage.name}: {counted(usage.directories, 'folder')}", *versions]))
            sections.append(_section(field.replace("_", " ").capitalize(), lines))
        for kind in dict.fromkeys(risk.kind for risk in inventory.risks):
            lines = [
                f"{self._place(each.file, each.line)}: {each.detail}" for each in inventory.risks if each.kind == kind
            ]
            sections.append(_section(f"Risk: {kind}", lines))
        summary = f"{counted(len(inventory.risks), 'risk')}, {len(inventory.gaps)} not fully read.\n"
        return "".join(sections) + self.gaps(inventory.gaps) + summary

    def inventory_json(self, inventory: Inventory) -> bytes:
        usages = {field: getattr(inventory, field) for field in _USAGES}
        risks = [msgspec.structs.replace(each, file=self._show(each.file)) for each in inventory.risks]
        return self._json(inventory.gaps, platforms=inventory.platforms, **usages, risks=risks)

    def gaps(self, gaps: Sequence[Gap]) -> str:
        return _section("Not fully read", [f"{self._place(each.file, each.line)}: {each.reason}." for each in gaps])

    def _match(self, match: Match) -> Iterator[str]:
        resource = match.resource
        words = [resource.address]
        if resource.type not in resource.address:
            words.append(f"({resource.type})")
        words += [f"{name} = {_shown(value)}" for name, value in match.values.items()]
        notes = [resource.note, match.reason, "" if match.is_whole or not match.is_certain else "some instances"]
        notes += [f"called at {self._place(*call)}" for call in resource.via[:1]]
        tail = f"  [{'; '.join(filter(None, notes))}]" if any(notes) else ""
        for use in match.uses:
            relation = f"{use.attribute} {'uses' if use.type else 'names'} {use.address}"
            line = resource.line if resource.note == "rendered" else use.line
            yield f"{self._place(resource.file, line)}: {'  '.join(words)}  {relation}{tail}"
        if not match.uses:
            yield f"{self._place(resource.file, resource.line)}: {'  '.join(words)}{tail}"

    def _place(self, file: str, line: int) -> str:
        return f"{self._show(file)}:{line}" if line else self._show(file)

    def _resource(self, resource: Resource) -> dict[str, Any]:
        fields = {name: getattr(resource, name) for name in ("line", "format", "type", "name", "address", "note")}
        via = [{"file": self._show(file), "line": line} for file, line in resource.via]
        return {"file": self._show(resource.file), **fields, "via": via}

    def _json(self, gaps: Sequence[Gap], **fields: Any) -> bytes:
        shown = [msgspec.structs.replace(gap, file=self._show(gap.file)) for gap in gaps]
        return msgspec.json.encode({"format_version": FORMAT_VERSION, **fields, "gaps": shown}) + b"\n"


def _marked(value: Plain) -> Plain:
    if type(value) is Ext:
        return {"$sensitive": True} if value == SECRET else {"$unresolved": written_as(value)}
    if type(value) is dict:
        return {key: _marked(item) for key, item in value.items()}
    return [_marked(item) for item in value] if type(value) is list else value


def _shown(value: Plain) -> str:
    if type(value) is Ext:
        return "(sensitive)" if value == SECRET else f"(unresolved: {written_as(value)})"
    return msgspec.json.encode(_marked(value)).decode()


def _section(title: str, lines: Sequence[str]) -> str:
    return f"{title}:\n{_lines(f'  {line}' for line in lines)}\n" if lines else ""


def _lines(lines: Iterator[str]) -> str:
    """Names come from other people's files, and must not reach a terminal as control codes."""
    return "".join(f"{printable(line)}\n" for line in lines)
