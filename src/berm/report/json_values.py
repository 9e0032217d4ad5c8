"""Values and objects in the peers' `show -json` form, which plans and states share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

from berm.model.addresses import Address, ModuleInstance, ProviderAddress, show_module
from berm.model.state import State, StoredObject, StoredOutput
from berm.values.core import UNKNOWN, List, Map, Marked, Object, Set, Value, traits, type_of
from berm.values.json_codec import to_plain
from berm.values.types import MAPPING_KINDS, SEQUENCE_KINDS, Null, Unknown, type_to_json
from berm.version import OPENTOFU_VERSION

Entry: TypeAlias = dict[str, Any]
Split: TypeAlias = tuple[Any, Any, Any]
"""A value as three trees: what is known of it, where it is unknown, and where it is sensitive."""


def split(value: Value) -> Split:
    kind = type(value)
    if kind is Object or kind is Map:
        known: Entry = {}
        unknown: Entry = {}
        sensitive: Entry = {}
        for key in sorted(value):
            item = value[key]
            kind = type(item)
            if kind is Null:
                known[key] = None
            elif kind is str or kind is int or kind is bool:
                known[key] = item
            elif (kind is List or kind is Set) and not item:
                known[key] = unknown[key] = sensitive[key] = ()
            else:
                plain, is_unknown, is_sensitive = split(item)
                if is_unknown is not True:
                    known[key] = plain
                if is_unknown is not False:
                    unknown[key] = is_unknown
                if is_sensitive is not False:
                    sensitive[key] = is_sensitive
        return known, unknown, sensitive
    if kind is Unknown:
        shape = value.type.kind
        return None, True, {} if shape in MAPPING_KINDS else [] if shape in SEQUENCE_KINDS else False
    if kind is Marked:
        plain, is_unknown, _ = split(value.value)
        return plain, is_unknown, True
    if isinstance(value, list):
        parts = [split(item) for item in value]
        return [part[0] for part in parts], [part[1] for part in parts], [part[2] for part in parts]
    return None if kind is Null else to_plain(value), False, False


def split_change(actions: tuple[str, ...], before: Split, after: Value, all_known: Any) -> tuple[Entry, Split]:
    """The fields of a change, and `after` split. `all_known` is what stands for "nothing is unknown"."""
    parts = split(after)
    entry = {
        "actions": actions,
        "before": before[0],
        "after": parts[0],
        "after_unknown": parts[1] if traits(after) & UNKNOWN else all_known,
        "before_sensitive": before[2],
        "after_sensitive": parts[2],
    }
    return entry, parts


def object_entry(address: Address, provider: ProviderAddress) -> Entry:
    entry: Entry = {"address": address.instance, "mode": address.mode, "type": address.type, "name": address.name}
    if address.key is not None:
        entry["index"] = address.key
    entry["provider_name"] = str(provider.source)
    return entry


def stored_entry(address: Address, stored: StoredObject, parts: Split) -> Entry:
    entry = object_entry(address, stored.provider)
    entry["schema_version"] = stored.schema_version
    entry["values"], _, entry["sensitive_values"] = parts
    if stored.dependencies:
        entry["depends_on"] = stored.dependencies
    if stored.tainted:
        entry["tainted"] = True
    if address.deposed:
        entry["deposed_key"] = address.deposed
    if stored.identity:
        entry["identity_schema_version"] = stored.identity_version
        entry["identity"] = msgspec.json.decode(stored.identity)
    return entry


def module_tree(entries: Iterable[tuple[ModuleInstance, Entry]]) -> Entry:
    """The root module, with each entry under its own module. The entries come in order."""
    modules: dict[ModuleInstance, Entry] = {(): {}}

    def module(path: ModuleInstance) -> Entry:
        if path not in modules:
            modules[path] = {"address": show_module(path)}
            module(path[:-1]).setdefault("child_modules", []).append(modules[path])
        return modules[path]

    for path, entry in entries:
        module(path).setdefault("resources", []).append(entry)
    for each in modules.values():
        each.get("child_modules", []).sort(key=lambda child: child["address"])
    return modules[()]


def output_entry(output: StoredOutput) -> Entry:
    return {"sensitive": output.sensitive, "type": type_to_json(type_of(output.value)), "value": to_plain(output.value)}


def state_document(state: State, entries: Iterable[tuple[ModuleInstance, Entry]]) -> Entry:
    if not state.objects and not state.outputs:
        return {"format_version": "1.0"}
    values: Entry = {"root_module": module_tree(entries)}
    if state.outputs:
        values["outputs"] = {name: output_entry(state.outputs[name]) for name in sorted(state.outputs)}
    return {"format_version": "1.0", "terraform_version": OPENTOFU_VERSION, "values": values}
