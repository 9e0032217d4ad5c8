"""Edits YAML and JSON. Each change is also made to the parsed data, and the new text must parse to exactly that."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from functools import cached_property
from textwrap import dedent
from textwrap import indent as indented

from berm.diagnostics import SourceFile
from berm.fleet.conditions import PROPERTY_HOLDERS, key_like
from berm.fleet.editing import changes, native
from berm.fleet.editing.changes import AddBlock, Change, Companion, Refusal, Remove, Set, Splice, Target, dotted
from berm.fleet.editing.layout import Layout, as_yaml
from berm.fleet.editing.neighbours import Neighbours
from berm.fleet.readers.cloudformation import is_template
from berm.fleet.readers.manifests import is_manifest, type_of
from berm.fleet.readers.trees import Place, documents
from berm.fleet.records import Plain, Resource, Steps, snake_case

_BESIDE_PROPERTIES = {
    "cloudformation": "Condition CreationPolicy DeletionPolicy DependsOn Properties UpdatePolicy UpdateReplacePolicy",
    "arm": "dependsOn identity kind location properties sku tags zones",
    "kubernetes": "metadata spec",
}
_LIFECYCLE = ("create_before_destroy", "ignore_changes", "prevent_destroy", "replace_triggered_by")


class DataEditor:
    def __init__(self, source: SourceFile, neighbours: Neighbours) -> None:
        self._documents = documents(source)
        self._expected = [json.loads(json.dumps(each.data)) for each in self._documents]
        self._added_documents: dict[int, Plain] = {}
        self._layout = Layout(source)
        self._neighbours = neighbours

    @cached_property
    def _manifests(self) -> dict[str, list[Plain]]:
        by_name = defaultdict(list)
        for each in self._expected:
            by_name[_name_of(each) if type(each) is dict else ""].append(each)
        return by_name

    def check(self, edited: SourceFile) -> None:
        expected = []
        for index, data in enumerate(self._expected):
            expected += [data, self._added_documents[index]] if index in self._added_documents else [data]
        if not changes.same([each.data for each in documents(edited)], expected):
            raise Refusal("The edited file would not mean what was asked for")

    def splices(self, target: Target, change: Change) -> list[Splice]:
        resource = target.resource
        if isinstance(change, Companion):
            return self._companion(target, change.text)
        place, data = self._find(resource, resource.anchor)
        if isinstance(change, Remove):
            return self._change(resource, place, data, _located(resource, data, change.path), change, None)
        path, value = self._wanted(target, change)
        return self._change(resource, place, data, _located(resource, data, path), change, value)

    def _find(self, resource: Resource, anchor: Steps) -> tuple[Place, Plain]:
        index, *path = (0, *anchor) if resource.format == "terraform" else anchor
        assert isinstance(index, int)
        place, data = (
            (self._documents[index].outline, self._expected[index]) if index < len(self._expected) else (None, {})
        )
        for step in path:
            if place and type(data) is list and isinstance(step, str):
                # HCL's JSON may wrap any level in an array.
                at = next((at for at, item in enumerate(data) if type(item) is dict and step in item), len(data))
                place, data = (place.member(at), data[at]) if data[at:] else (None, {})
            if place and place.is_shared:
                raise Refusal("It is shared through a YAML anchor")
            place = place and place.member(step)
            data = data[step] if place else {}
        if place and type(data) is list and len(data) == 1 and resource.format == "terraform":
            place, data = place.member(0), data[0]
        is_same = resource.format != "kubernetes" or (type(data) is dict and _name_of(data) == resource.name)
        if place is None or type(data) is not dict or not is_same:
            raise Refusal("Its place in the file was not found")
        return place, data

    def _wanted(self, target: Target, change: Set | AddBlock) -> tuple[Steps, Plain]:
        is_terraform = target.resource.format == "terraform"
        own = target.resource.name, frozenset[str]()
        address, keys = native.instance_address(target, self._neighbours) if is_terraform else own
        if isinstance(change, AddBlock):
            (block,) = changes.blocks_of(target.filled(change.text, address))
            if not is_terraform or block.labels:
                raise Refusal("A block cannot be added here. Use -set with an object")
            self._neighbours.require_declared(target, block, keys)
            return (block.type,), native.as_json(block)
        node = changes.expression_of(target.filled(change.expression, address))
        if is_terraform:
            self._neighbours.require_declared(target, node, keys)
            return change.path, native.json_expression(node)
        if change.path[0] == "lifecycle" and change.path[-1] in _LIFECYCLE:
            raise Refusal(f"Only Terraform's formats have {dotted(change.path)}")
        if (value := changes.constant_of(node)) is None:
            raise Refusal("The new value refers to something, which only Terraform's formats can do this way")
        return change.path, value[0]

    def _change(
        self, resource: Resource, place: Place, data: Plain, path: Steps, change: Change, value: Plain
    ) -> list[Splice]:
        """`data` is the expected data at `place`."""
        is_shared = False
        for at, step in enumerate(path):
            if type(data) is list and len(data) == 1 and isinstance(step, str) and resource.format == "terraform":
                place, data = place.member(0) or place, data[0]
            is_shared |= place.is_shared or place.is_repeated
            key = _key(data, step, path[:at], resource)
            rest = path[at + 1 :]
            if key is None:
                if isinstance(change, Remove) or resource.note == "patch":
                    return []
                _require_own(is_shared)
                data[step] = _nested(rest, value, path, resource)
                return [self._layout.added(place, {str(step): data[step]})]
            member = place.member(key)
            if rest and data[key] is not None:
                is_shared |= member is None
                place, data = member or place, data[key]
                continue
            if isinstance(change, Remove):
                if rest:
                    return []
                if type(data) is list:
                    raise Refusal("An item of a list cannot be removed")
            elif not rest and changes.same(data[key], value):
                return []
            elif isinstance(change, AddBlock):
                raise Refusal(f"It already has another {key}")
            elif isinstance(change, Set) and not change.replaces_expressions and _is_computed(data[key], resource):
                raise changes.computed(path)
            _require_own(is_shared or member is None or member.is_shared or member.is_repeated)
            assert member
            if isinstance(change, Remove):
                splice = self._layout.removed(place, member)
                del data[key]
                return [splice]
            splice = self._layout.replaced(place, member, new := _nested(rest, value, path, resource))
            data[key] = new
            return [splice]
        return []

    def _companion(self, target: Target, template: str) -> list[Splice]:
        resource = target.resource
        if resource.format == "terraform":
            return self._terraform_companion(target, template)
        _, own = self._find(resource, resource.anchor)
        text = dedent(target.filled(template, resource.name))
        if resource.format == "kubernetes":
            return self._manifest_companion(target, own, text)
        entries = _entries(text)
        if "Condition" in own:
            entries = {name: {"Condition": own["Condition"]} | entry for name, entry in entries.items()}
        place, resources = self._find(resource, resource.anchor[:-1])
        if all(changes.same(resources.get(name), entry) for name, entry in entries.items()):
            return []
        for name, entry in entries.items():
            if name in resources:
                raise Refusal(f"A different {name} is already there")
            self._neighbours.admit(target, resource.file, name, entry["Type"])
        _require_own(place.is_shared)
        written = "" if "Condition" in own or text.startswith("{") else text
        splice = self._layout.added(place, entries, place.member(resource.name), written)
        resources |= entries
        return [splice]

    def _manifest_companion(self, target: Target, own: Plain, text: str) -> list[Splice]:
        resource = target.resource
        if resource.note == "patch":
            return []
        data = documents(SourceFile("companion.yaml", text))[0].data
        namespace = own["metadata"].get("namespace") if type(own.get("metadata")) is dict else None
        if namespace and "namespace" not in data["metadata"]:
            data["metadata"]["namespace"] = namespace
            text = as_yaml(data)
        if any(changes.same(data, each) for each in self._manifests[_name_of(data)]):
            return []
        address = f"{data['kind']}/{_name_of(data)}"
        if self._layout.is_json or len(resource.anchor) > 1:
            raise Refusal("A companion cannot be added to a JSON manifest or to a List")
        if self._neighbours.has(type_of(data), resource.scope, address):
            raise Refusal(f"A different {address} is already there")
        self._neighbours.admit(target, f"{resource.scope} {namespace}", address, type_of(data))
        index = int(resource.anchor[0])
        self._added_documents[index] = data
        end = self._layout.line_end(self._documents[index].outline.end)
        return [Splice(end, end, "\n---\n" + text.removeprefix("---\n"))]

    def _terraform_companion(self, target: Target, template: str) -> list[Splice]:
        """Several resources would each add the same key, so there is one companion a turn."""
        blocks = changes.blocks_of(native.companion_text(target, template, self._neighbours))
        if len(blocks) > 1:
            raise Refusal("A companion of several blocks cannot be added to JSON")
        place, data = self._find(target.resource, ())
        for block in blocks:
            path, value = (block.type, *block.labels), native.as_json(block)
            return self._change(target.resource, place, data, path, AddBlock(""), value)
        return []


def companion_format(sample: SourceFile) -> str:
    """Empty if it is neither CloudFormation's nor Kubernetes'."""
    if re.search(r"""apiVersion["']?\s*:""", sample.text):
        found = [each.data for each in documents(sample)]
        is_object = len(found) == 1 and type(found[0]) is dict and is_manifest(found[0]) and _name_of(found[0])
        return "kubernetes" if is_object else ""
    entries = _entries(sample.text, sample.name)
    is_valid = type(entries) is dict and all(is_template({"Resources": {key: entries[key]}}) for key in entries)
    return "cloudformation" if entries and is_valid else ""


def _entries(text: str, name: str = "companion") -> Plain:
    source = SourceFile(f"{name} (as YAML)", "Resources:\n" + indented(text, "  ") + "\n")
    return documents(source)[0].data["Resources"]


def _name_of(manifest: Plain) -> str:
    metadata = manifest["metadata"] if type(manifest.get("metadata")) is dict else {}
    return str(metadata.get("name", metadata.get("generateName", "")))


def _located(resource: Resource, data: dict[str, Plain], path: Steps) -> Steps:
    """From the top of the resource, with the first name spelt as the format would."""
    first, holder = str(path[0]), PROPERTY_HOLDERS.get(resource.format)
    if holder is None:
        return (key_like(data, first, True) or snake_case(first), *path[1:])
    if type(data.get(holder)) is dict and (key := key_like(data[holder], first, True)):
        return (holder, key, *path[1:])
    if key := key_like([*data, *_BESIDE_PROPERTIES[resource.format].split()], first, True):
        return (key, *path[1:])
    words = re.sub(r"_(.)", lambda found: found[1].upper(), first)
    key = (words[0].upper() if resource.format == "cloudformation" else words[0].lower()) + words[1:]
    has_holder = resource.type != "output" and (holder in data or resource.format != "kubernetes")
    return (holder, key, *path[1:]) if has_holder else (key, *path[1:])


def _key(data: Plain, step: str | int, above: Steps, resource: Resource) -> str | int | None:
    if type(data) is list and isinstance(step, int) and step < len(data):
        return step
    if type(data) is not dict or isinstance(step, int) or _is_call(data):
        raise Refusal(f"{dotted(above)} is not written as a mapping that {step} could be part of")
    is_free_form = (above and str(above[-1]).lower() in (*native.MAPS, "data")) or resource.format == "terraform"
    return (step if step in data else None) if is_free_form else key_like(data, step, False)


def _nested(path: Steps, value: Plain, whole: Steps, resource: Resource) -> Plain:
    if any(isinstance(step, int) for step in path):
        raise Refusal(f"There is no list at {dotted(whole)}")
    if path and str(whole[-2]).lower() == "tags" and resource.format in ("cloudformation", "kubernetes"):
        raise Refusal("It has no tags yet, and they may be a list or a mapping. Set all of them")
    for step in reversed(path):
        value = {step: value}
    return value


def _require_own(is_shared: bool) -> None:
    if is_shared:
        raise Refusal("The value is shared through a YAML anchor, or its key is there twice")


def _is_call(value: Plain) -> bool:
    return type(value) is dict and any(key == "Ref" or key.startswith("Fn::") for key in value)


def _is_computed(value: Plain, resource: Resource) -> bool:
    if type(value) is dict or type(value) is list:
        items = value.values() if type(value) is dict else value
        return _is_call(value) or any(_is_computed(item, resource) for item in items)
    pattern = {"arm": r"^\[(?!\[).*\]$", "terraform": r"(?<![$%])[$%]\{", "cloudformation": r"\{\{resolve:"}
    return type(value) is str and re.search(pattern.get(resource.format, r"\$\{\w"), value) is not None
