"""Makes a Helm template readable as YAML without running it. Lines keep their numbers.

`{{ .Values.a.b }}` takes the chart's default. Any other action is unresolved, and one on a line of its own is dropped,
so both sides of an `if` are seen.
"""

from __future__ import annotations

import re

from berm.diagnostics import SourceFile
from berm.fleet.records import Plain, unresolved

_ACTION = re.compile(r"\{\{(?s:.*?)(?:\}\}|\Z)")
_MARK = re.compile(r"BERMACTION(\d+)X")
_ONLY_MARKS = re.compile(r"^[ \t]*(?:BERMACTION\d+X[ \t]*)+(?=\r?$)", re.MULTILINE)
_VALUE = re.compile(r"\{\{-?\s*\$?\.Values((?:\.\w+)+)\s*(?:\|\s*quote\s*)?-?\}\}")


class Actions:
    def __init__(self, template: SourceFile, values: Plain) -> None:
        self._values = values
        self._actions: list[str] = []
        self.source = SourceFile(template.name, _ONLY_MARKS.sub("", _ACTION.sub(self._marked, template.text)))

    def filled(self, data: Plain) -> Plain:
        """What was parsed from `source`, with each action's value in place of its mark."""
        if type(data) is dict:
            return {key: self.filled(item) for key, item in data.items() if not _MARK.search(key)}
        if type(data) is list:
            return [self.filled(item) for item in data]
        if type(data) is not str or not _MARK.search(data):
            return data
        parts: list[Plain] = _MARK.split(data)
        written = [self._written(number) for number in parts[1::2]]
        parts[1::2] = map(self._default, written)
        if len(parts) == 3 and parts[0] == parts[2] == "" and parts[1] is not None:
            return parts[1]
        if all(type(part) in (str, int) for part in parts):
            return "".join(map(str, parts))
        parts[1::2] = written
        return unresolved("".join(parts))

    def _marked(self, action: re.Match[str]) -> str:
        self._actions.append(action[0])
        return f"BERMACTION{len(self._actions) - 1}X" + "\n" * action[0].count("\n")

    def _written(self, number: str) -> str:
        return self._actions[int(number)] if int(number) < len(self._actions) else ""

    def _default(self, action: str) -> Plain:
        found = _VALUE.fullmatch(action)
        value = self._values if found else None
        for name in found[1].split(".")[1:] if found else ():
            value = value.get(name) if type(value) is dict else None
        return value
