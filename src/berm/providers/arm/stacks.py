"""Reads, plans and changes deployment stacks. Every method blocks, and raises `BermError`."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from threading import Event
from typing import Any

from msgspec.structs import replace

from berm.aws.documents import section
from berm.diagnostics import BermError, Diagnostic, error, warning
from berm.model.plans import Part
from berm.model.providers import ProviderLost, Remote, Reply
from berm.providers.arm.failures import explained
from berm.providers.arm.noise import Noise
from berm.providers.arm.schema import BLOCK, Stack, updated
from berm.providers.arm.service import Refused, Service, sign_in
from berm.providers.arm.what_if import WhatIf, held_by, removal, unforeseen
from berm.providers.builtin.stacks import check_adoption, repeats_secret
from berm.values.core import List, Object, Value, is_wholly_known
from berm.values.types import STRING, Null, list_of

_GONE = Reply(Remote(BLOCK.type.null))
_ID = (
    r"(?i)(?:/subscriptions/([^/]+)(?:/resourceGroups/([^/]+))?|/providers/Microsoft.Management/managementGroups/([^/]+))"
    r"/providers/Microsoft.Resources/deploymentStacks/([^/]+)"
)
_PLACE = ("subscription_id", "resource_group", "management_group", "name")
_SETTINGS = {
    "resource group": ("subscription_id", "resource_group"),
    "subscription": ("subscription_id", "location"),
    "management group": ("management_group", "location"),
}
_REQUEST = (*_PLACE, "location", "parameters", "secret_parameters", "vault_references")


class Stacks:
    def __init__(self, environment: Mapping[str, str], stopping: Event) -> None:
        self._environment = environment
        self._stopping = stopping
        self._credential = sign_in(environment)
        self._refreshes: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
        """By stack, what a refresh asked what-if and its answer, which the plan that follows may use once."""
        self._met: dict[str, Stack] = {}
        """The stacks that plans found to exist already, with their configurations."""
        self._to_remove: dict[str, Collection[str]] = {}
        """By stack, the fingerprints of the differences that its planned deployment should remove."""

    def _service(self, stack: Stack) -> Service:
        return Service(stack, self._credential, self._environment, self._stopping)

    def locate(self, import_id: str) -> Reply:
        if not (found := re.fullmatch(_ID, import_id)):
            form = "/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Resources/deploymentStacks/NAME"
            raise error("Invalid import id", f"A stack is imported by its resource id: {form}")
        return Reply(Remote(updated(BLOCK.empty, **dict(zip(_PLACE, found.groups(), strict=True)))))

    def read(self, stored: Stack) -> Reply:
        if not (live := self._service(stored).find()):
            return _GONE
        if live["properties"].get("correlationId", "") != stored.text("correlation_id") or not stored.text("id"):
            stored = self._as_deployed(stored, live)
        stack = Stack(_with_outcome(stored, live))
        if stack.text("status") != "succeeded":
            return Reply(Remote(stack.value), unchecked=[("", "its last deployment did not succeed")])
        try:
            answer = self._service(stack).what_if()
        except Refused as failure:  # Its message may quote a secret.
            return Reply(Remote(stack.value), unchecked=[("", f"what-if failed: {failure.code or 'no reason given'}")])
        self._refreshes[stack.id] = stack.content, answer
        parts, unchecked = WhatIf(answer, stack, live).drift()
        return Reply(Remote(stack.value), parts=parts, unchecked=unchecked)

    def _as_deployed(self, stored: Stack, live: dict[str, Any]) -> Stack:
        """Something else has deployed the stack. Azure gives back all of that but the secure values."""
        template = self._service(stored).template() or {}
        given, secret = live["properties"].get("parameters") or {}, stored.named("secret_parameters")
        declared = template.get("parameters") or {}
        if stored.id in self._met:  # What is secret to the configuration need not be secure in the template.
            names = self._met[stored.id].named("secret_parameters").keys() & given.keys()
            secret |= {name: given[name]["value"] for name in names if given[name].get("value") is not None}
        secure = {name for name, each in declared.items() if str(each.get("type")).lower().startswith("secure")}
        plain = {
            name: each["value"]
            for name, each in given.items()
            if each.get("value") is not None and name not in secret and name not in secure
        }
        is_same = stored.text("template") and template == stored.template
        value = updated(
            stored.value,
            template=stored.text("template") if is_same else json.dumps(template, indent=2),
            parameters=plain,
            secret_parameters={name: each for name, each in secret.items() if name in declared},
            vault_references={name: each["reference"] for name, each in given.items() if each.get("reference")},
            location=stored.text("location") or (None if stored.text("resource_group") else live.get("location")),
        )
        lost = secure - secret.keys() - Stack(value).named("vault_references").keys()
        return Stack(Object(value, unreadable=_listed(lost)))

    def plan_delete(self, prior: Stack) -> Reply:
        held = held_by(self._service(prior).find())
        return replace(_GONE, parts=[removal(held[key], prior) for key in sorted(held)])

    def plan_create(self, config: Value) -> Reply:
        stack = self._placed(Stack(config))
        if not _is_known(stack):
            return _deployment(stack, None, [unforeseen(stack, "some arguments are known only after apply")])
        service = self._service(stack)
        if service.find():
            self._met[stack.id] = stack
            return replace(_deployment(stack, None, []), existing=stack.id)
        try:
            return _deployment(stack, None, WhatIf(service.what_if(), stack, None).plan())
        except Refused as failure:
            if failure.code != "ResourceGroupNotFound":
                raise
        reason = f"the resource group {stack.text('resource_group')} does not exist yet, and must before this step"
        return _deployment(stack, None, [unforeseen(stack, reason)])

    def plan_update(self, prior: Stack, proposed: Value, config: Stack) -> Reply:
        if lost := config.listed("unreadable"):  # Only an undo sets it, and would deploy the template's defaults.
            detail = f"Azure does not give back what {', '.join(lost)} had before Berm deployed the stack."
            raise error("The earlier secure values are not known", detail)
        stack = Stack(proposed)
        _check_unmoved(prior, stack)
        if not _is_known(stack):
            return _deployment(stack, prior, [unforeseen(stack, "some arguments are known only after apply")])
        service = self._service(stack)
        live = service.find()
        asked, answer = self._refreshes.pop(stack.id, ({}, {}))
        what_if = WhatIf(answer if asked == stack.content else service.what_if(), stack, live)
        if stack.id in self._met:
            check_adoption(stack.text("name"), len(held_by(live)), len(what_if.unmentioned))
        is_settled = live and _status(live) == prior.text("status") == "succeeded"
        is_same = (
            stack.content == prior.content and proposed["secret_output_names"] == prior.value["secret_output_names"]
        )
        if is_settled and is_same and not what_if.drift()[0]:
            return Reply(Remote(proposed))
        if type(prior.value["noise"]) is not Null:  # Until Berm has deployed it once, any of them may be noise.
            self._to_remove[stack.id] = what_if.differences()
        return _deployment(stack, prior, what_if.plan())

    def _placed(self, stack: Stack) -> Stack:
        """With the environment's defaults, which from then on are the stack's own."""
        if not (needed := _SETTINGS.get(stack.target_scope)):
            detail = (
                "Azure has no deployment stacks for a tenant. Make the template a management group's, "
                "and give its resources the scope tenant()."
            )
            raise error("Target scope not supported", detail)
        for name in sorted({each for names in _SETTINGS.values() for each in names}.difference(needed)):
            if type(stack.value[name]) is not Null:
                raise error("Invalid stack setting", f"A {stack.target_scope}'s template takes no stack_{name}.")
        value = Object(stack.value)
        for name in needed:
            if type(value[name]) is Null or value[name] == "":
                value[name] = self._environment.get(f"AZURE_{name.upper()}") or self._environment.get(
                    f"ARM_{name.upper()}"
                )
            if value[name] in (None, ""):
                detail = f"Set the variable stack_{name}, or AZURE_{name.upper()} in the environment."
                raise error(f"No {name.replace('_', ' ')} is set", detail)
        return Stack(value)

    def deploy(self, prior: Stack | None, stack: Stack) -> Reply:
        service = self._service(stack)
        before = service.find()
        if before and not prior:
            raise error("Stack already exists", f"{stack.text('name')} was created since the plan. Plan again.")
        try:
            refusal, was_taken = service.deploy(before), True
        except Refused as failure:
            refusal, was_taken = failure.diagnostics, False
        except BermError as failure:
            raise ProviderLost(*failure.diagnostics) from None
        live = _outcome(service)
        # A success after a refused request is someone else's. After a refused poll, it is this deployment's.
        if live is None or (refusal and live == before) or (not was_taken and _status(live) == "succeeded"):
            raise BermError(*refusal or [Diagnostic("Stack is gone", "It was deleted while it was being deployed.")])
        noise = (prior.value if prior else BLOCK.empty)["noise"]
        if _status(live) == "succeeded":
            noise, problems = _remaining(service, stack, live, noise, self._to_remove.pop(stack.id, ()))
        else:
            problems = _failures(service, stack, live, refusal)
        value = Object(_with_outcome(stack, live), noise=noise)
        # A stack that failed is repaired by deploying again. Tainted, it would be deleted with all that it holds.
        return Reply(Remote(value), problems, authoritative=True)

    def delete(self, prior: Stack) -> Reply:
        service = self._service(prior)
        refusal: tuple[Diagnostic, ...] = ()
        if found := service.find():
            try:
                service.delete(found)
            except Refused as failure:
                refusal = failure.diagnostics
            except BermError as failure:
                raise ProviderLost(*failure.diagnostics) from None
        if live := _outcome(service):
            return Reply(Remote(_with_outcome(prior, live)), _failures(service, prior, live, refusal))
        return _GONE


def _remaining(
    service: Service, stack: Stack, live: dict[str, Any], earlier: Value, to_remove: Collection[str]
) -> tuple[Value, list[Diagnostic]]:
    """The noise after a deployment. What is new is named, since an edit made meanwhile would look the same."""
    try:
        what_if = WhatIf(service.what_if(), stack, live)
    except BermError:  # The deployment stands.
        return earlier, []
    recorded, found = earlier if isinstance(earlier, list) else [], what_if.differences()
    records = Noise(recorded).renewed(found, to_remove, what_if.is_volatile)
    known, notes = Noise(recorded, whatever_is_wanted=what_if.is_volatile), []
    if drifted := [each.name for mark, each in found.items() if mark not in records]:
        detail = "The deployment succeeded, but these still have the values that it was to change:"
        notes.append(warning("Drift remains", "\n".join([detail, *drifted])))
    if new := [found[mark].name for mark in records if mark not in known]:
        detail = (
            "The deployment succeeded, and what-if still reports these. They do not count as drift until their values "
            "change:"
        )
        notes.append(warning("Differences that deploying does not remove", "\n".join([detail, *new])))
    return List(sorted(records.values()), STRING), notes


def _listed(texts: Collection[str]) -> Value:
    return List(sorted(texts), STRING) if texts else list_of(STRING).null


def _is_known(stack: Stack) -> bool:
    return all(is_wholly_known(stack.value[name]) for name in _REQUEST)


def _status(live: dict[str, Any]) -> str:
    return live["properties"]["provisioningState"].lower()


def _outcome(service: Service) -> dict[str, Any] | None:
    try:
        return service.find()
    except BermError as failure:
        raise ProviderLost(*failure.diagnostics) from None


def _check_unmoved(prior: Stack, stack: Stack) -> None:
    """A forgotten option must not delete a stack."""
    advice = "For a second stack, use another workspace. To replace this one, destroy it first."
    for name in _PLACE:
        if stack.text(name) and stack.text(name).lower() != prior.text(name).lower():
            detail = f'Its {name} is "{prior.text(name)}" in the state and "{stack.text(name)}" in the configuration.'
            raise error("A stack cannot be renamed or moved", f"{detail} {advice}")
    if stack.target_scope != prior.level:
        raise error("A stack cannot be renamed or moved", f"The template is now for a {stack.target_scope}. {advice}")


def _deployment(stack: Stack, prior: Stack | None, parts: list[Part]) -> Reply:
    value = Object(stack.value)
    value.update({name: BLOCK.type.attributes[name].unknown for name in ("id", "status", "correlation_id", "noise")})
    value["id"] = prior.value["id"] if prior else value["id"]
    taken = {*(prior.listed("taken_over") if prior else ()), *(part.name.lower() for part in parts if part.importing)}
    value["taken_over"] = _listed(taken)
    value["unreadable"] = BLOCK.empty["unreadable"]
    has_outputs = bool(stack.template.get("outputs"))
    has_secrets = has_outputs and any(type(value[k]) is not Null for k in ("secret_parameters", "secret_output_names"))
    for name, is_expected in (("outputs", has_outputs), ("secret_outputs", has_secrets)):
        value[name] = BLOCK.type.attributes[name].unknown if is_expected else BLOCK.empty[name]
    return Reply(Remote(value), parts=parts)


def _with_outcome(stack: Stack, live: dict[str, Any]) -> Value:
    """Azure changes the case of an output's name, so the template's spelling is put back."""
    given = {name.lower(): each.get("value") for name, each in (live["properties"].get("outputs") or {}).items()}
    found = {name: given[name.lower()] for name in stack.template.get("outputs") or {} if name.lower() in given}
    secrets = stack.named("secret_parameters").values()
    hidden = {
        name: value
        for name, value in found.items()
        if name in stack.listed("secret_output_names") or repeats_secret(value, secrets)
    }
    return updated(
        stack.value,
        id=stack.text("id") or stack.id,
        status=_status(live),
        correlation_id=live["properties"].get("correlationId"),
        outputs={name: value for name, value in found.items() if name not in hidden},
        secret_outputs=hidden,
    )


def _failures(
    service: Service, stack: Stack, live: dict[str, Any], refusal: tuple[Diagnostic, ...]
) -> list[Diagnostic]:
    """From the most exact account that Azure has."""
    properties = live["properties"]
    faults = [(each.get("id", ""), each.get("error")) for each in properties.get("failedResources") or ()]
    if not faults and _status(live) != "succeeded" and properties.get("deploymentId"):
        with suppress(BermError):
            faults = [
                (section(each, "targetResource").get("id", ""), section(each, "statusMessage", "error"))
                for each in service.operations(properties["deploymentId"])
            ]
    found = [each for blamed, fault in faults if fault for each in explained(fault, stack.scope, blamed)]
    found = found or (explained(properties["error"], stack.scope) if properties.get("error") else list(refusal))
    return found or [
        Diagnostic("The stack operation failed", f"Its state is {_status(live)}, and Azure gives no reason.")
    ]
