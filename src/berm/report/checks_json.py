"""The results of conditions and `check` blocks, in the peers' `show -json` form."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from berm.model.address_parsing import parse_address
from berm.model.addresses import show_module
from berm.model.plans import CheckedObject, CheckResult
from berm.report.json_values import Entry


def checks_json(results: Iterable[CheckResult]) -> list[Entry]:
    return [_result(result) for result in sorted(results, key=lambda result: result.address)]


def stored_checks(check_results: Any) -> list[CheckResult]:
    """From the plain data of a state file."""
    return [
        CheckResult(
            "output_value" if result["object_kind"] == "output" else result["object_kind"],
            result["config_addr"],
            result["status"],
            [
                CheckedObject(each["object_addr"], each["status"], each.get("failure_messages") or [])
                for each in result.get("objects") or ()
            ],
        )
        for result in check_results or ()
    ]


def _result(result: CheckResult) -> Entry:
    address = _module_and_key(result.kind, result.address) | {"kind": result.kind}
    address["name"] = result.address.rpartition(".")[2]
    if result.kind == "resource":
        resource = parse_address(result.address)
        address |= {"mode": resource.mode, "type": resource.type}
    entry: Entry = {"address": address, "status": result.status}
    for checked in sorted(result.objects, key=lambda each: each.address):
        instance: Entry = {"address": _module_and_key(result.kind, checked.address), "status": checked.status}
        if checked.messages:
            instance["problems"] = [{"message": message} for message in sorted(checked.messages)]
        entry.setdefault("instances", []).append(instance)
    return entry


def _module_and_key(kind: str, text: str) -> Entry:
    if kind == "resource":
        address = parse_address(text)
        module, key = show_module(address.module), address.key
    else:
        module, key = ".".join(text.split(".")[:-2]), None
    entry: Entry = {"to_display": text}
    if module:
        entry["module"] = module
    if key is not None:
        entry["instance_key"] = key
    return entry
