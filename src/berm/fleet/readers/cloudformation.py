"""Lists a CloudFormation or SAM template's resources, following parameter defaults, mappings and conditions."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec.msgpack import Ext

from berm.aws.documents import section
from berm.fleet.readers.trees import Document
from berm.fleet.records import SECRET, Gap, Plain, Reading, Resource, Use, leaves, unresolved

_PLACEHOLDER = r"\$\{([^}]*)\}"
_GUARDS = ("DeletionProtection", "DeletionProtectionEnabled")
_NESTED_STACKS = ("AWS::CloudFormation::Stack", "AWS::CloudFormation::StackSet", "AWS::Serverless::Application")


def is_template(data: dict[str, Plain]) -> bool:
    resources = data.get("Resources")
    return type(resources) is dict and (
        "AWSTemplateFormatVersion" in data
        or any(type(each) is dict and "::" in str(each.get("Type")) for each in resources.values())
    )


def read_template(document: Document, reading: Reading) -> None:
    template = _Template(document.data)
    transforms = document.data.get("Transform") or []
    transforms = transforms if type(transforms) is list else [transforms]
    is_sam = any("Serverless" in str(each) for each in transforms)
    reading.facts.append(document.fact("tool", "SAM" if is_sam else "CloudFormation"))
    if transforms:
        reason = "The template's transforms were not run, so what they would add is not seen"
        reading.gaps.append(Gap(document.file, document.line("Transform"), "unrendered", reason))
    for part in ("Resources", "Outputs"):
        for name, entry in template.section(part).items():
            line = document.line(part, name)
            is_resource = part == "Resources"
            if name.startswith("Fn::") or type(entry) is not dict or (is_resource and not _has_type(entry)):
                reading.gaps.append(Gap(document.file, line, "unrendered", f"{name} is not a plain resource"))
                continue
            kind = entry["Type"] if is_resource else "output"
            if kind in _NESTED_STACKS:
                reason = f"The parameters of {name} were not followed into its template"
                reading.gaps.append(Gap(document.file, line, "unfollowed", reason))
            entry = template.with_globals(kind, entry)
            values = {key: template.resolved(value) for key, value in entry.items()}
            properties = values["Properties"] if type(values.get("Properties")) is dict else {}
            uses = [
                Use(document.line(part, name, *path), ".".join(path[path[0] == "Properties" :]), *target)
                for path, value in _attributes(entry)
                for target in template.targets(value, path == ("DependsOn",))
            ]
            resource = Resource(
                format="cloudformation",
                type=kind,
                name=name,
                address=name if is_resource else f"output.{name}",
                file=document.file,
                line=line,
                scope=document.file,
                anchor=(document.index, part, name),
                note="no instances" if template.condition(entry.get("Condition")) is False else "",
                is_partial="Fn::Transform" in properties,
                is_protected=values.get("DeletionPolicy") in ("Retain", "RetainExceptOnCreate", "Snapshot")
                or any(properties.get(guard) in (True, "true") for guard in _GUARDS),
            )
            reading.resources.append(resource.holding([values], uses))


def _has_type(entry: dict[str, Plain]) -> bool:
    return type(entry.get("Type")) is str


def _attributes(entry: dict[str, Plain]) -> Iterator[tuple[tuple[str, ...], Plain]]:
    for key, value in entry.items():
        if key == "Properties" and type(value) is dict and value:
            yield from (((key, name), item) for name, item in value.items())
        elif key != "Properties":
            yield (key,), value


class _Template:
    def __init__(self, data: dict[str, Plain]) -> None:
        self._data = data
        self._conditions: dict[str, bool | None] = {}

    def section(self, name: str) -> dict[str, Plain]:
        return section(self._data, name)

    def with_globals(self, kind: str, entry: dict[str, Plain]) -> dict[str, Plain]:
        shared = kind.startswith("AWS::Serverless::") and self.section("Globals").get(kind.rpartition(":")[2])
        return entry | {"Properties": _merged(shared, entry.get("Properties") or {})} if shared else entry

    def targets(self, value: Plain, is_names: bool) -> Iterator[tuple[str, str]]:
        resources = self.section("Resources")
        for path, text in leaves(value):
            if type(text) is not str:
                continue
            if "Fn::Sub" in path[-2:]:
                names = re.findall(_PLACEHOLDER, text)
            elif is_names or path[-1:] in (("Ref",), ("Fn::GetAtt",)) or path[-2:] == ("Fn::GetAtt", 0):
                names = [text]
            else:
                continue
            for name in (each.partition(".")[0] for each in names):
                if name in resources:
                    yield name, str(section(resources[name]).get("Type"))

    def resolved(self, value: Plain) -> Plain:
        if type(value) is list:
            return [item for item in map(self.resolved, value) if item is not None]
        if type(value) is str and "{{resolve:" in value:
            return unresolved(value)
        if type(value) is not dict:
            return value
        if len(value) == 1:
            ((name, argument),) = value.items()
            if name == "Ref" or name.startswith("Fn::"):
                return self._call(name, argument)
        return {key: self.resolved(item) for key, item in value.items()}

    def condition(self, name: Plain) -> bool | None:
        if type(name) is not str:
            return None
        if name not in self._conditions:
            self._conditions[name] = None
            self._conditions[name] = self._truth(self.section("Conditions").get(name))
        return self._conditions[name]

    def _truth(self, value: Plain) -> bool | None:
        match value:
            case {"Condition": name}:
                return self.condition(name)
            case {"Fn::Equals": [left, right]}:
                sides = [_text(self.resolved(left)), _text(self.resolved(right))]
                return None if None in sides else sides[0] == sides[1]
            case {"Fn::Not": [inner]}:
                truth = self._truth(inner)
                return None if truth is None else not truth
            case {"Fn::And": list(parts)} | {"Fn::Or": list(parts)}:
                decisive, truths = "Fn::Or" in value, [self._truth(part) for part in parts]
                return decisive if decisive in truths else None if None in truths else not decisive
        return None

    def _call(self, name: str, argument: Plain) -> Plain:
        match name, argument:
            case "Ref", str():
                return self._reference(argument)
            case "Fn::If", [condition, if_true, if_false] if (truth := self.condition(condition)) is not None:
                return self.resolved(if_true if truth else if_false)
            case "Fn::Sub", str(text):
                return self._substituted(text, {})
            case "Fn::Sub", [str(text), dict(variables)]:
                return self._substituted(text, self.resolved(variables))
            case "Fn::Join", [str(glue), items] if type(parts := self.resolved(items)) is list:
                if (joined := _joined(glue, parts)) is not None:
                    return joined
            case "Fn::FindInMap", [_, _, _]:
                found: Plain = self.section("Mappings")
                for key in argument:
                    found = section(found).get(_text(self.resolved(key)) or "")
                if found is not None:
                    return found
        words = " ".join(str(item) for _, item in leaves(argument))
        return unresolved(f"!{name.removeprefix('Fn::')} {words}")

    def _reference(self, name: str) -> Plain:
        parameter = section(self._data, "Parameters", name)
        kind, default = str(parameter.get("Type")), parameter.get("Default")
        if name == "AWS::NoValue":
            return None
        if _text(parameter.get("NoEcho")) == "true":
            return SECRET
        if default is None or kind.startswith("AWS::SSM::Parameter::Value"):
            return unresolved(f"!Ref {name}")
        return [item.strip() for item in str(default).split(",")] if "List" in kind else default

    def _substituted(self, text: str, variables: Plain) -> Plain:
        parts: list[Plain] = re.split(_PLACEHOLDER, text)
        for at in range(1, len(parts), 2):
            name = parts[at]
            is_literal = name.startswith("!")
            parts[at] = f"${{{name[1:]}}}" if is_literal else section(variables).get(name, self._reference(name))
        joined = _joined("", parts)
        return unresolved(f"!Sub {text}") if joined is None else joined


def _joined(glue: str, parts: list[Plain]) -> str | Ext | None:
    if SECRET in parts:
        return SECRET
    texts = [text for part in parts if (text := _text(part)) is not None]
    return glue.join(texts) if len(texts) == len(parts) else None


def _text(value: Plain) -> str | None:
    return str(value).lower() if type(value) is bool else str(value) if type(value) in (str, int, float) else None


def _merged(shared: Plain, own: Plain) -> Plain:
    if type(shared) is dict and type(own) is dict and not any(key == "Ref" or "::" in key for key in (*shared, *own)):
        return shared | {key: _merged(shared.get(key), item) for key, item in own.items()}
    return shared + own if type(shared) is list and type(own) is list else own
