"""Reduces a plan or a state to what two tools must agree on, keyed by address.

Left out are the tool's own version, lineage, serial and default registry host, and resource identities, which
OpenTofu does not record. Numbers are read as decimals, so a rounded one shows.
"""

import json
from decimal import Decimal

from tests.lab.install import REGISTRY_HOSTS
from tools.compare.unknowns import hide_unknowns

CHANGE_FIELDS = (
    *("actions", "before", "after", "after_unknown", "before_sensitive", "after_sensitive"),
    *("replace_paths", "importing"),
)
RESOURCE_FIELDS = ("mode", "type", "name", "index", "module_address", "previous_address", "action_reason")


def load(text):
    return json.loads(text, parse_float=Decimal)


def plan_facts(plan):
    resources = {
        _object_key(entry["address"], entry): _pick(entry, RESOURCE_FIELDS)
        | _change_facts(entry["change"])
        | {"provider": _without_host(entry["provider_name"])}
        for entry in plan.get("resource_changes") or ()
    }
    outputs = {name: _change_facts(change) for name, change in (plan.get("output_changes") or {}).items()}
    return {"resources": resources, "outputs": outputs}


def actions_only(facts):
    return {kind: {key: entry["actions"] for key, entry in entries.items()} for kind, entries in facts.items()}


def with_unannounced_unknowns(plan, state):
    """Providers on the old SDK may plan null and then fill in a value. Count what `state` shows of that as unknown."""
    resources = dict(plan["resources"])
    for key, _, instance in _objects(state):
        planned = resources.get(key, {}).get("after") or {}
        filled = {name: True for name, value in planned.items() if value is None and instance["attributes"].get(name)}
        if filled:
            resources[key] = resources[key] | {"after_unknown": resources[key].get("after_unknown", {}) | filled}
    return plan | {"resources": resources}


def state_facts(state, plan):
    """`plan` is the reference's `plan_facts`: of a value that was unknown there, only the kind is kept."""
    resources = {}
    for key, resource, instance in _objects(state):
        resources[key] = _pick(instance, ("schema_version", "status", "private")) | {
            "provider": _without_host(instance.get("provider") or resource["provider"]),
            "attributes": _attributes(resource, instance, plan["resources"].get(key, {})),
            "dependencies": sorted(instance.get("dependencies") or ()),
            "sensitive_attributes": _unordered(instance.get("sensitive_attributes")),
            "create_before_destroy": instance.get("create_before_destroy", False),
        }
    outputs = {}
    for name, output in (state.get("outputs") or {}).items():
        change = plan["outputs"].get(name, {})
        outputs[name] = {
            "value": hide_unknowns(output["value"], change.get("after"), change.get("after_unknown")),
            "type": output["type"],
            "sensitive": output.get("sensitive", False),
        }
    checks = {
        result["config_addr"]: result | {"objects": _unordered(result.get("objects"))}
        for result in state.get("check_results") or ()
    }
    return {"version": state["version"], "resources": resources, "outputs": outputs, "check_results": checks}


def _objects(state):
    for resource in state.get("resources") or ():
        for instance in resource["instances"]:
            yield _object_key(_address(resource, instance), instance), resource, instance


def _attributes(resource, instance, change):
    planned, unknown = change.get("after") or {}, change.get("after_unknown") or {}
    if resource["type"] == "terraform_data":
        # Its output is unknown in the plan, yet only as unpredictable as its input.
        planned, unknown = planned | {"output": planned.get("input")}, unknown | {"output": unknown.get("input")}
    return hide_unknowns(instance["attributes"], planned, unknown)


def _change_facts(change):
    facts = _pick(change, CHANGE_FIELDS)
    if "replace_paths" in facts:
        facts["replace_paths"] = _unordered(facts["replace_paths"])
    return facts


def _address(resource, instance):
    parts = (resource.get("module"), "data" if resource["mode"] == "data" else None, resource["type"], resource["name"])
    index = f"[{json.dumps(instance['index_key'], ensure_ascii=False)}]" if "index_key" in instance else ""
    return ".".join(filter(None, parts)) + index


def _object_key(address, entry):
    return f"{address} (deposed {entry['deposed']})" if entry.get("deposed") else address


def _pick(entry, fields):
    return {field: entry[field] for field in fields if entry.get(field) is not None}


def _unordered(items):
    return sorted(items or (), key=lambda item: json.dumps(item, sort_keys=True, default=str))


def _without_host(provider):
    for host in REGISTRY_HOSTS:
        provider = provider.replace(f"{host}/", "")
    return provider
