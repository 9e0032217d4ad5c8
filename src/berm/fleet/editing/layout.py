"""Sets, adds and removes members of a YAML or JSON mapping, in the style of the text around them."""

from __future__ import annotations

import json
import re
from functools import cache
from textwrap import indent as indented

import yaml

from berm.diagnostics import SourceFile
from berm.fleet.editing.changes import Refusal, Splice, indent_at, line_start, starts_line
from berm.fleet.readers.trees import Place, is_json, without_comments
from berm.fleet.records import Plain


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Kubernetes takes these for booleans and numbers, though PyYAML does not.
        is_ambiguous = re.fullmatch(r"[yYnN]|[-+]?[0-9.][0-9a-fA-FoOxX_.+-]*", data)
        style = '"' if is_ambiguous or "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: Plain) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(data: Plain) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20).rstrip("\n")


class Layout:
    def __init__(self, source: SourceFile) -> None:
        self._text = source.text
        self.is_json = is_json(source)
        first = re.search(r"\n([ \t]+)[^\s#/]", source.text)
        self._unit = first[1] if first else "  "
        self._has_empty_line = cache(lambda start, end: re.search(r"\n\r?\n", source.text[start:end]))
        self._uncommented = cache(lambda: without_comments(source.text))

    def replaced(self, parent: Place, old: Place, value: Plain) -> Splice:
        text = self._text
        written = text[old.start : old.end]
        self._keep_comments(old.start, old.end, old.members is not None)
        if parent.is_flow or old.key_start < 0:
            indent = indent_at(text, old.start) if starts_line(text, old.key_start) and self.is_json else None
            return Splice(old.start, old.end, self._json(value, indent))
        new = as_yaml({"a": value}).removeprefix("a:")
        if type(value) is str and written[:1] == '"':
            new = " " + json.dumps(value, ensure_ascii=False)
        elif type(value) is str and written[:1] == "'" and value.isprintable():
            new = " '" + value.replace("'", "''") + "'"
        colon = text.index(":", old.key_end) + 1
        if written and "\n" not in new and "\n" not in text[colon : old.start]:
            return Splice(old.start, old.end, new.lstrip())
        self._keep_comments(colon, old.start, True)
        return Splice(colon, max(colon, old.end), new.replace("\n", "\n" + self._margin(old)))

    def added(self, mapping: Place, members: dict[str, Plain], after: Place | None = None, written: str = "") -> Splice:
        """`written` is the members as YAML, for where that fits. They go last unless `after` is given."""
        assert isinstance(mapping.members, dict)
        text = self._text
        last = after or max(mapping.members.values(), key=lambda each: each.start, default=None)
        if last is None:
            self._keep_comments(mapping.start, mapping.end, True)
            indent = indent_at(text, mapping.start) if self.is_json and "\n" in text.strip() else None
            return Splice(mapping.start, mapping.end, self._json(members, indent))
        if mapping.is_flow:
            indent = indent_at(text, last.key_start) if starts_line(text, last.key_start) else None
            gap = " " if indent is None else f"\n{indent}"
            new = "".join(f",{gap}{self._json(key, None)}: {self._json(item, indent)}" for key, item in members.items())
            return Splice(last.end, last.end, new)
        end = self.line_end(last.end)
        is_spaced = after is not None and self._has_empty_line(mapping.start, mapping.end)
        new = indented(written or as_yaml(members), self._margin(last))
        return Splice(end, end, ("\n\n" if is_spaced else "\n") + new)

    def removed(self, mapping: Place, old: Place) -> Splice:
        assert isinstance(mapping.members, dict)
        text, others = self._text, [each for each in mapping.members.values() if each is not old]
        following = next((each for each in others if each.key_start > old.key_start), None)
        if not others:
            if mapping.is_flow:
                self._keep_comments(mapping.start, mapping.end, True)
                return Splice(mapping.start, mapping.end, "{}")
            return Splice(old.key_start, old.end, "{}")
        if not mapping.is_flow and starts_line(text, old.key_start):
            start, end = line_start(text, old.key_start), text.find("\n", old.end) + 1
            return Splice(start, end or len(text))
        self._keep_comments(*((old.end, following.key_start) if following else (others[-1].end, old.key_start)), True)
        return Splice(old.key_start, following.key_start) if following else Splice(others[-1].end, old.end)

    def line_end(self, offset: int) -> int:
        found = re.compile(r"\r?\n").search(self._text, offset)
        return found.start() if found else len(self._text)

    def _margin(self, member: Place) -> str:
        return " " * (member.key_start - line_start(self._text, member.key_start))

    def _json(self, value: Plain, indent: str | None) -> str:
        """On one line if there is no `indent`."""
        text = json.dumps(value, ensure_ascii=False, indent=None if indent is None else self._unit)
        return text.replace("\n", f"\n{indent}")

    def _keep_comments(self, start: int, end: int, may_hold_one: bool) -> None:
        part = self._text[start:end]
        if self.is_json:
            found = "/" in part and re.sub(r"\s", "", self._uncommented()[start:end]) != re.sub(r"\s", "", part)
        else:
            found = may_hold_one and re.search(r"\s#", part) is not None
        if found:
            raise Refusal("A comment would be lost")
