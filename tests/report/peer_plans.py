"""Rebuilds a peer's saved plan as Berm's model, so that both tools can be made to show the very same plan."""

import json
import os

from berm.model.address_parsing import parse_address, parse_provider_source
from berm.model.addresses import OPENTOFU_REGISTRY, ProviderAddress
from berm.model.plans import Change, CheckedObject, CheckResult, Importing, OutputChange, Plan, PlanOptions
from berm.model.state import State
from berm.providers.schema_documents import DocumentSchema
from berm.sources.terraform.configuration import load_configuration
from berm.store.statefile import decode_state
from berm.values.core import SENSITIVE, Object, Tuple, rebuilt
from berm.values.json_codec import from_plain, inferred, parse_json, part_type
from berm.values.marks import mark
from berm.values.types import COLLECTION_KINDS, DYNAMIC, NUMBER, list_of, map_of


def peer_schemas(peer):
    documents = peer.json("providers", "schema", "-json")["provider_schemas"]
    return {parse_provider_source(name, ""): DocumentSchema(document) for name, document in documents.items()}


def peer_configuration(peer):
    def locate(requests):
        return [os.path.normpath(os.path.join(each.caller_directory, each.source)) for each in requests]

    return load_configuration(
        peer.directory, locate=locate, default_registry=OPENTOFU_REGISTRY, variables=dict, workspace="default"
    )


def peer_state(peer):
    path = peer.directory / "terraform.tfstate"
    return decode_state(path.read_bytes(), path.name) if path.exists() else State()


def rebuilt_plan(text, schemas, state, mode="normal"):
    document = parse_json(text)
    return Plan(
        options=PlanOptions(mode=mode),
        timestamp=document["timestamp"],
        variables={name: inferred(each["value"]) for name, each in document.get("variables", {}).items()},
        base=state,
        prior=state,
        changes=[_change(entry, schemas) for entry in document.get("resource_changes", ())],
        drift=[_change(entry, schemas) for entry in document.get("resource_drift", ())],
        relevant=[
            (parse_address(each["resource"]), tuple(each["attribute"]))
            for each in document.get("relevant_attributes", ())
        ],
        outputs={name: _output(change) for name, change in document.get("output_changes", {}).items()},
        checks=[_check(result) for result in document.get("checks", ())],
    )


def differences(ours, theirs, path=""):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours | theirs):
            yield from differences(ours.get(key, "<absent>"), theirs.get(key, "<absent>"), f"{path}/{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    elif ours != theirs:
        yield f"{path}: {json.dumps(ours)[:300]}, but the peer has {json.dumps(theirs)[:300]}"


def _change(entry, schemas):
    address, change = parse_address(entry["address"]), entry["change"]
    source = parse_provider_source(entry["provider_name"], "")
    declared = schemas[source].resource(address.mode, address.type).block.type
    return Change(
        address=address.with_deposed(entry.get("deposed", "")),
        provider=ProviderAddress(source),
        action="-".join(change["actions"]),
        before=_value(change["before"], False, change["before_sensitive"], declared),
        after=_value(change["after"], change["after_unknown"], change["after_sensitive"], declared),
        reason=entry.get("action_reason", ""),
        replace_paths=tuple(map(tuple, change.get("replace_paths", ()))),
        previous_address=parse_address(entry["previous_address"]) if "previous_address" in entry else None,
        importing=Importing(change["importing"]["id"]) if "importing" in change else None,
    )


def _output(change):
    before, after = inferred(change["before"]), _value(change.get("after"), change["after_unknown"], False, DYNAMIC)
    return OutputChange(change["actions"][0], before, after, change["before_sensitive"], change["after_sensitive"])


def _check(result):
    objects = [
        CheckedObject(each["address"]["to_display"], each["status"], [p["message"] for p in each.get("problems", ())])
        for each in result.get("instances", ())
    ]
    return CheckResult(result["address"]["kind"], result["address"]["to_display"], result["status"], objects)


def _value(plain, unknown, sensitive, declared):
    if sensitive is True:
        return mark(_value(plain, unknown, False, declared), SENSITIVE)
    if unknown is True:
        if declared is DYNAMIC and sensitive is not False:
            declared = list_of(NUMBER) if sensitive == [] else map_of(NUMBER)
        return declared.unknown
    if not isinstance(plain, dict | list):
        return inferred(plain) if declared is DYNAMIC else from_plain(plain, declared)

    def part(step):
        inner = declared if declared is DYNAMIC else part_type(declared, step)
        return _value(_at(plain, step, None), _at(unknown, step, False), _at(sensitive, step, False), inner)

    if isinstance(plain, dict):
        items = Object({key: part(key) for key in plain | (unknown or {})})
    else:
        items = Tuple(map(part, range(len(plain))))
    return rebuilt(from_plain(type(plain)(), declared), items) if declared.kind in COLLECTION_KINDS else items


def _at(tree, step, default):
    return tree.get(step, default) if isinstance(tree, dict) else tree[step] if tree else default
