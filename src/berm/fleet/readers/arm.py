"""Lists an ARM template's resources. An expression that is one parameter or variable is followed; others are not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from berm.fleet.readers.allowance import Allowance
from berm.fleet.readers.trees import Document
from berm.fleet.records import SECRET, Gap, Plain, Reading, Resource, Steps, Use, leaves, unresolved

_NAMED = r"(parameters|variables)\('([^']*)'\)"


def is_deployment(data: dict[str, Plain]) -> bool:
    return "deploymenttemplate.json" in str(data.get("$schema")).lower() and "resources" in data


def read_deployment(document: Document, reading: Reading) -> None:
    reading.facts.append(document.fact("tool", "ARM templates"))
    template = _Template(document.data)
    entries = list(_entries(document.data, (), ""))
    addresses = [template.address(at, kind, entry) for at, kind, entry in entries]
    targets = _Targets(entries)
    for (at, kind, entry), address in zip(entries, addresses, strict=True):
        if kind.lower() == "microsoft.resources/deployments":
            reading.gaps.append(Gap(document.file, document.line(*at), "unfollowed", "A nested deployment"))
        own = {key: value for key, value in entry.items() if key != "resources"}
        uses = [
            Use(document.line(*at, *path), attribute, addresses[other], entries[other][1])
            for path, text in leaves(own)
            if type(text) is str and (path[0] == "dependsOn" or text.startswith("["))
            for attribute in [".".join(step for step in path if isinstance(step, str))]
            for other in targets.named_in(template.with_variables(text), path[0] == "dependsOn")
            if entries[other][2] is not entry
        ]
        resource = Resource(
            format="arm",
            type=kind,
            name=address.rpartition("/")[2],
            address=address,
            file=document.file,
            line=document.line(*at),
            scope=document.file,
            anchor=(document.index, *at),
            fixed="Bicep generated it" if "_generator" in str(document.data.get("metadata")) else "",
        )
        reading.resources.append(resource.holding([template.resolved(own)], uses))


def _entries(holder: dict[str, Plain], at: Steps, parent: str) -> Iterator[tuple[Steps, str, dict[str, Plain]]]:
    resources = holder.get("resources")
    pairs = resources.items() if type(resources) is dict else enumerate(resources if type(resources) is list else ())
    for key, entry in pairs:
        if type(entry) is dict and type(entry.get("type")) is str:
            kind = f"{parent}/{entry['type']}" if parent and "." not in entry["type"] else entry["type"]
            yield (*at, "resources", key), kind, entry
            yield from _entries(entry, (*at, "resources", key), kind)


class _Targets:
    """Finds the resources that an expression names: by their symbols, or by their types and parts of their names."""

    def __init__(self, entries: list[tuple[Steps, str, dict[str, Plain]]]) -> None:
        self._by_symbol: dict[str, list[int]] = defaultdict(list)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_type: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        for index, (at, kind, entry) in enumerate(entries):
            name = str(entry.get("name"))
            if isinstance(at[-1], str):
                self._by_symbol[at[-1]].append(index)
            self._by_name[name].append(index)
            parts = [f"'{part}'" for part in name.split("/")]
            if name.startswith("["):
                parts = [found[0] for found in re.finditer(_NAMED, name)]
            self._by_type[kind.lower()].append((index, parts))

    def named_in(self, text: str, is_dependency: bool) -> Iterator[int]:
        for symbol in re.findall(r"reference\('([^']*)'", text):
            yield from self._by_symbol.get(symbol, ())
        if is_dependency:
            yield from (*self._by_symbol.get(text, ()), *self._by_name.get(text, ()))
        for quoted in {each.lower().removesuffix("/") for each in text.split("'")[1:-1]}:
            yield from (index for index, parts in self._by_type.get(quoted, ()) if all(map(text.__contains__, parts)))


class _Template:
    def __init__(self, data: dict[str, Plain]) -> None:
        self._declared = {
            (section, name.lower()): value
            for section in ("parameters", "variables")
            if type(data.get(section)) is dict
            for name, value in data[section].items()
        }
        self._allowance = Allowance()
        self._values: dict[tuple[str, str], Plain] = {}

    def address(self, at: Steps, kind: str, entry: dict[str, Plain]) -> str:
        name = self.resolved(entry.get("name"))
        return at[-1] if isinstance(at[-1], str) else f"{kind}/{name if type(name) is str else entry.get('name')}"

    def with_variables(self, text: str) -> str:
        """The text, followed by that of each variable that it is made from."""
        texts, seen = [text], set()
        for each in texts:
            for section, name in re.findall(_NAMED, each):
                if section == "variables" and name not in seen:
                    seen.add(name)
                    texts += [str(item) for _, item in leaves(self._declared.get((section, name.lower())))]
        return " ".join(texts)

    def resolved(self, value: Plain) -> Plain:
        if type(value) is dict:
            return {key: self.resolved(item) for key, item in value.items()}
        if type(value) is list:
            return [self.resolved(item) for item in value]
        if type(value) is not str or not (value.startswith("[") and value.endswith("]")):
            return value
        if value.startswith("[["):
            return value[1:]
        found = re.fullmatch(rf"\[\s*{_NAMED}\s*\]", value)
        return self._named((found[1], found[2].lower()), value) if found else unresolved(value)

    def _named(self, key: tuple[str, str], written: str) -> Plain:
        if key not in self._values:
            self._values[key] = unresolved(written)
            declared = self._declared.get(key)
            if key[0] == "variables" and key in self._declared:
                self._values[key] = self.resolved(declared)
            elif type(declared) is dict and str(declared.get("type")).lower().startswith("secure"):
                self._values[key] = SECRET
            elif type(declared) is dict and "defaultValue" in declared:
                self._values[key] = self.resolved(declared["defaultValue"])
        return self._allowance.spend(self._values[key])
