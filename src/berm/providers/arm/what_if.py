"""Turns what-if's answer into the parts of a plan, or into drift.

What-if knows nothing of the stack, which deletes whatever it holds and the template no longer has. So each resource of
the stack that what-if does not vouch for counts as deleted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from berm.model.plans import UNFORESEEN, Part
from berm.providers.arm.noise import Difference, Noise, contradicts, fingerprint
from berm.providers.arm.resource_ids import cannot_be_deleted, is_pet, part_name, type_of
from berm.providers.arm.schema import Stack, as_value
from berm.values.core import ANY_UNKNOWN, NULL, SENSITIVE, Object, Tuple, Value, is_wholly_known
from berm.values.marks import mark

_REPEATED = ("id", "type", "apiVersion", "resourceGroup")
_UNEVALUATED = "what-if cannot evaluate it"


def held_by(live: Mapping[str, Any] | None) -> dict[str, str]:
    """A stack's resource ids, by their lower case: Azure spells one id in several ways."""
    held = (live or {}).get("properties", {}).get("resources") or ()
    # An extension's resource, such as one of Microsoft Graph, has identifiers instead.
    ids = [each.get("id") or f"{each.get('type')} {json.dumps(each.get('identifiers'))}" for each in held]
    return {each.lower(): each for each in ids}


def removal(resource_id: str, stack: Stack) -> Part:
    part = _part(resource_id, stack, "delete", before=Object(id=resource_id))
    # A resource that the stack did not make is guarded like a pet, so that no undo deletes it.
    part = replace(part, pet=part.pet or part.name.lower() in stack.listed("taken_over"))
    if part.type.lower() == "microsoft.management/managementgroups":  # Berm has the stack detach these.
        return replace(part, action="forget")
    if cannot_be_deleted(resource_id):
        return replace(part, action="forget", remarks=("a stack cannot delete it; it lasts as long as its vault",))
    is_group = part.type == "Microsoft.Resources/resourceGroups"
    return replace(part, remarks=("with everything in it, even what the stack does not hold",)) if is_group else part


def unforeseen(stack: Stack, reason: str) -> Part:
    """Stands for what what-if cannot tell yet."""
    text = stack.text("template")
    types = re.findall(r'"type":\s*"(\w+\.[\w./]+)"', text)
    pet = "templateLink" in text or any(map(is_pet, types))
    return Part(name=UNFORESEEN, type="resources", action="create", pet=pet, certain=False, remarks=(reason,))


class WhatIf:
    def __init__(self, answer: Mapping[str, Any], stack: Stack, live: Mapping[str, Any] | None) -> None:
        self._stack = stack
        self._held = held_by(live)
        self.is_volatile = bool(re.search(r"(?i)\b(utcNow|newGuid)\(", stack.text("template")))
        """No two answers for such a template are alike."""
        self._noise = Noise(stack.listed("noise"))
        changes = [each for each in answer.get("changes") or () if each["changeType"] != "Ignore"]
        self._changes = {each["resourceId"].lower(): each for each in changes if _has_id(each)}
        self._gaps = [each["message"] for each in answer.get("diagnostics") or () if each["level"] != "Info"]
        self._gaps += [each.get("unsupportedReason") or _UNEVALUATED for each in changes if not _has_id(each)]
        self._gaps += ["what-if cannot tell whether some resources are deployed"] * bool(answer.get("potentialChanges"))
        self.unmentioned = [each for key, each in self._held.items() if key not in self._changes]

    def plan(self) -> list[Part]:
        """For a deployment that is going to happen."""
        parts = [part for key, change in self._changes.items() if (part := self._planned(key, change))]
        removals = [removal(each, self._stack) for each in self.unmentioned]
        if self._gaps:
            doubt = "unless it is among those that what-if could not work out"
            removals = [replace(part, certain=False, remarks=(*part.remarks, doubt)) for part in removals]
            parts.append(unforeseen(self._stack, "; ".join(dict.fromkeys(self._gaps))))
        if self.is_volatile:
            parts = [replace(part, certain=False) for part in parts]
        return sorted(parts + removals, key=lambda part: part.name.lower())

    def drift(self) -> tuple[list[Part], list[tuple[str, str]]]:
        """For the template that is deployed: how the live resources differ, and which could not be compared."""
        parts, noise = [], Noise(self._stack.listed("noise"), whatever_is_wanted=self.is_volatile)
        unchecked = [(part_name(each, self._stack.scope), "what-if did not report on it") for each in self.unmentioned]
        unchecked += [("", gap.rstrip(".")) for gap in dict.fromkeys(self._gaps)]
        for key, change in self._changes.items():
            identifier, kind = change["resourceId"], change["changeType"]
            name = part_name(identifier, self._stack.scope)
            if kind == "Create" and fingerprint(key, "", {}) in noise:
                unchecked.append((name, "what-if does not find it even just after a deployment"))
            elif kind == "Create" and self.is_volatile and key not in self._held:
                unchecked.append((name, "its name is different at every deployment"))
            elif kind == "Create":
                parts.append(_part(identifier, self._stack, "delete", before=_whole(change)))
            elif kind == "Modify":
                live, wanted = _sides(change, noise)
                open_paths = [path for path, value in wanted.items() if not is_wholly_known(value)]
                leaves = _leaves(change.get("delta") or (), "")
                doubted = [path for path, delta in leaves if noise.doubts(fingerprint(key, path, delta))]
                gaps = {"what-if cannot evaluate": open_paths, "a deployment left a difference in": doubted}
                if reasons := [f"{gap} {', '.join(paths)}" for gap, paths in gaps.items() if paths]:
                    unchecked.append((name, "; ".join(reasons)))
                wanted, live = (Object({k: v for k, v in s.items() if k not in open_paths}) for s in (wanted, live))
                if live or wanted:
                    parts.append(_part(identifier, self._stack, "update", before=wanted, after=live))
            elif kind != "NoChange":
                unchecked.append((name, change.get("unsupportedReason") or _UNEVALUATED))
        return parts, unchecked

    def differences(self) -> dict[str, Difference]:
        """What `drift` would count if nothing were noise, by fingerprint."""
        found = {}
        for key, change in self._changes.items():
            name = part_name(change["resourceId"], self._stack.scope)
            if change["changeType"] == "Create" and key in self._held:
                found[fingerprint(key, "", {})] = Difference(name)
            for path, delta in _leaves(change.get("delta") or (), ""):
                if is_wholly_known(_predicted(delta.get("after"))):
                    found[fingerprint(key, path, delta)] = Difference(f"{name}: {path}", contradicts(delta))
        return found

    def _planned(self, key: str, change: Mapping[str, Any]) -> Part | None:
        identifier, kind = change["resourceId"], change["changeType"]
        if kind == "Create":
            return _part(identifier, self._stack, "create", after=_whole(change))
        if kind == "Delete":
            return removal(identifier, self._stack)
        is_taken = key not in self._held
        if kind not in ("Modify", "NoChange"):
            reason = change.get("unsupportedReason") or _UNEVALUATED
            return _part(identifier, self._stack, "update", certain=False, importing=is_taken, remarks=(reason,))
        before, after = _sides(change, self._noise)
        if not (before or after or is_taken):
            return None
        remarks = ("it exists already; from now on it is deleted with the stack",) * is_taken
        action = "update" if before or after else "no-op"
        return _part(identifier, self._stack, action, before=before, after=after, importing=is_taken, remarks=remarks)


def _has_id(change: Mapping[str, Any]) -> bool:
    return str(change.get("resourceId")).startswith("/")


def _part(resource_id: str, stack: Stack, action: Any, **details: Any) -> Part:
    kind = type_of(resource_id)
    return Part(name=part_name(resource_id, stack.scope), type=kind, action=action, pet=is_pet(kind), **details)


def _whole(change: Mapping[str, Any]) -> Value:
    return _predicted({key: item for key, item in (change.get("after") or {}).items() if key not in _REPEATED})


def _predicted(plain: Any) -> Value:
    """What-if leaves an expression in place of a value that it cannot know, such as a secure parameter's."""
    if isinstance(plain, dict):
        return Object({key: _predicted(item) for key, item in plain.items()})
    if isinstance(plain, list):
        return Tuple(map(_predicted, plain))
    return ANY_UNKNOWN if isinstance(plain, str) and re.fullmatch(r"(?s)\[\w+\(.*\]", plain) else as_value(plain)


def _sides(change: Mapping[str, Any], noise: Noise) -> tuple[Value, Value]:
    """The live and the wanted value of each property that differs, by its path."""
    before, after = Object(), Object()
    for path, delta in _leaves(change.get("delta") or (), ""):
        if fingerprint(change["resourceId"], path, delta) in noise:
            continue
        wanted = NULL if delta["propertyChangeType"] == "Delete" else _predicted(delta.get("after"))
        if delta["propertyChangeType"] != "Create":
            # Where the wanted value is withheld, the live one may well be a secret.
            before[path] = mark(as_value(delta.get("before")), 0 if is_wholly_known(wanted) else SENSITIVE)
        if delta["propertyChangeType"] != "Delete":
            after[path] = wanted
    return before, after


def _leaves(deltas: Any, within: str) -> Iterator[tuple[str, Any]]:
    for delta in deltas:
        path = f"{within}[{delta['path']}]" if delta["path"].isdigit() else f"{within}.{delta['path']}".lstrip(".")
        if delta.get("children"):
            yield from _leaves(delta["children"], path)
        elif delta["propertyChangeType"] != "NoEffect":
            yield path, delta
