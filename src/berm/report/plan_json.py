"""A plan in the JSON form that `show -json` shares with the peers, and that policy checkers read.

As there, the document holds sensitive values in the clear, next to a tree that says which they are.
"""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from berm.diagnostics import BermError
from berm.model.addresses import Address, ModuleInstance, show_module
from berm.model.declarations import Configuration
from berm.model.plans import Change, Invocation, OutputChange, Part, Plan
from berm.model.schemas import Schemas
from berm.model.sensitive_paths import decode_sensitive_paths
from berm.model.state import StoredObject, StoredOutput
from berm.report.checks_json import checks_json
from berm.report.configuration_json import configuration_json
from berm.report.json_values import (
    Entry,
    Split,
    module_tree,
    object_entry,
    output_entry,
    split,
    split_change,
    state_document,
    stored_entry,
)
from berm.report.outline_text import outline_json
from berm.report.schema_lookup import schema_of, stored_value
from berm.values.core import Object, Value, is_wholly_known
from berm.values.json_codec import inferred, parse_json, to_plain
from berm.values.marks import mark_paths
from berm.version import OPENTOFU_VERSION

_ACTIONS = {"delete-create": ("delete", "create"), "create-delete": ("create", "delete")}


def plan_json(plan: Plan, configuration: Configuration, schemas: Schemas) -> bytes:
    """One line, with its newline."""
    changes, planned = [], []
    before: dict[Address, Split] = {}
    for change in plan.changes:
        address, old = change.address, split(change.before)
        if old[0] is not None:
            before[address] = old
        if address.mode != "managed" and change.action == "delete":
            continue
        named = object_entry(address, change.provider)
        entry, after = _change(change, named, old, schemas)
        changes.append(entry)
        if after[0] is not None and not address.deposed:
            planned.append((address.module, _planned_object(change, named, after, schemas)))
    planned.sort(key=lambda pair: pair[1]["address"])
    planned_values: Entry = {"root_module": module_tree(planned)}
    outputs = sorted(plan.outputs.items())
    if kept := {name: _planned_output(output) for name, output in outputs if output.action != "delete"}:
        planned_values["outputs"] = kept
    prior = state_document(plan.prior, _prior_objects(plan, before, schemas))
    optional = {
        "variables": {name: {"value": to_plain(value)} for name, value in sorted(plan.variables.items())},
        "planned_values": planned_values,
        "day2_plan": plan.outline and outline_json(plan.outline),
        "resource_drift": [
            _change(change, object_entry(change.address, change.provider), split(change.before), schemas)[0]
            for change in plan.drift
            if change.action != "no-op" or plan.options.mode == "refresh-only"
        ],
        "resource_changes": changes,
        "output_changes": {name: _output_change(output) for name, output in outputs},
        "action_invocations": [_invocation(invocation, schemas) for invocation in plan.invocations],
        "deferred_declarations": [{"address": each.address, "reason": each.reason} for each in plan.deferred],
        "drift_unchecked": [
            {"address": str(each.address), "part": each.part, "reason": each.reason} for each in plan.unchecked
        ],
        "prior_state": "values" in prior and prior,
        "configuration": configuration_json(configuration, schemas),
        "relevant_attributes": [{"resource": address.instance, "attribute": path} for address, path in plan.relevant],
        "checks": checks_json(plan.checks),
    }
    options = plan.options
    document = {
        "format_version": "1.2",
        "terraform_version": OPENTOFU_VERSION,
        **{name: part for name, part in optional.items() if part},
        "timestamp": plan.timestamp,
        "applyable": plan.has_changes and not plan.errored,
        "complete": not (plan.errored or plan.deferred or options.targets or options.excludes),
        "errored": plan.errored,
    }
    return msgspec.json.encode(document) + b"\n"


def _change(change: Change, named: Entry, before: Split, schemas: Schemas) -> tuple[Entry, Split]:
    address = change.address
    fields, after = split_change(_ACTIONS.get(change.action) or (change.action,), before, change.after, {})
    entry = {**named, "change": fields}
    if change.previous_address:
        entry["previous_address"] = change.previous_address.instance
    if address.module:
        entry["module_address"] = show_module(address.module)
    if address.deposed:
        entry["deposed"] = address.deposed
    if change.reason:
        entry["action_reason"] = change.reason
    if change.replace_paths:
        fields["replace_paths"] = change.replace_paths
    if importing := change.importing:
        by_identity = importing.identity is not None
        fields["importing"] = {"identity": to_plain(importing.identity)} if by_identity else {"id": importing.id}
        if importing.generate:
            from berm.report.generated_config import resource_block

            fields["generated_config"] = resource_block(change, schemas).rstrip("\n")
    if type(change.before_identity) is Object:
        fields["before_identity"] = split(change.before_identity)[0]
    if type(change.after_identity) is Object:
        fields["after_identity"] = split(change.after_identity)[0]
    if change.parts:
        entry["parts"] = [_part(part) for part in change.parts]
    return entry, after


def _part(part: Part) -> Entry:
    fields, _ = split_change(_ACTIONS.get(part.action) or (part.action,), split(part.before), part.after, {})
    entry = {"name": part.name, "type": part.type, "change": fields, "pet": part.pet, "certain": part.certain}
    if part.replace_paths:
        fields["replace_paths"] = part.replace_paths
    optional = {"importing": part.importing, "remarks": part.remarks, "source": part.span and str(part.span)}
    return entry | {name: value for name, value in optional.items() if value}


def _planned_object(change: Change, named: Entry, after: Split, schemas: Schemas) -> Entry:
    schema = schema_of(schemas, change.provider, change.address)
    entry = {**named, "schema_version": schema.version, "values": after[0], "sensitive_values": after[2]}
    if type(change.after_identity) is Object:
        entry["identity_schema_version"] = schema.identity_version
        entry["identity"] = split(change.after_identity)[0]
    return entry


def _prior_objects(plan: Plan, known: dict[Address, Split], schemas: Schemas) -> Iterator[tuple[ModuleInstance, Entry]]:
    """The changes have decoded most of the objects already."""
    for address in sorted(plan.prior.objects, key=Address.sort_key):
        stored = plan.prior.objects[address]
        parts = known.get(address) or split(_unplanned_value(address, stored, schemas))
        yield address.module, stored_entry(address, stored, parts)


def _unplanned_value(address: Address, stored: StoredObject, schemas: Schemas) -> Value:
    try:
        return stored_value(address, stored, schema_of(schemas, stored.provider, address))
    except BermError:
        # Targeting left the object in an older schema. It is shown as stored, under that schema's version.
        plain = parse_json(stored.attributes) if stored.attributes else stored.flat_attributes
        return mark_paths(inferred(plain), decode_sensitive_paths(stored.sensitive_attributes))


def _planned_output(output: OutputChange) -> Entry:
    if is_wholly_known(output.after):
        return output_entry(StoredOutput(output.after, output.after_sensitive))
    return {"sensitive": output.after_sensitive}


def _output_change(output: OutputChange) -> Entry:
    entry, after = split_change((output.action,), split(output.before), output.after, False)
    if after[1] is True:
        del entry["after"]
    entry["before_sensitive"] = entry["after_sensitive"] = output.before_sensitive or output.after_sensitive
    return entry


def _invocation(invocation: Invocation, schemas: Schemas) -> Entry:
    action = invocation.action
    schema = schema_of(schemas, invocation.provider, action).block
    entry = object_entry(action, invocation.provider)
    del entry["mode"]
    config = split(schema.with_sensitive_marks(invocation.config))
    if config[0] is not None:
        entry["config_values"], entry["config_unknown"], entry["config_sensitive"] = config
    if invocation.trigger is None:
        return entry | {"invoke_action_trigger": {}}
    event = invocation.event.title().replace("_", "")
    trigger = {"triggering_resource_address": invocation.trigger.instance, "action_trigger_event": event}
    return entry | {"lifecycle_action_trigger": trigger}
