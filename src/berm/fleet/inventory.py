"""What a fleet is made of, and where it takes risks."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Literal

from msgspec import Struct

from berm.diagnostics import BermError
from berm.engine.knowledge.facts import data_file
from berm.fleet import states
from berm.fleet.kinds import Selector
from berm.fleet.records import Fact, Gap, Reading, Resource
from berm.fleet.scanning import Fleet
from berm.model.versions import parse_constraints

_PLATFORMS = {"aws": "AWS", "azurerm": "Azure", "azapi": "Azure", "azuread": "Azure", "google": "Google Cloud"}
_PLATFORMS |= {"kubernetes": "Kubernetes", "helm": "Kubernetes", "kubectl": "Kubernetes"}
_PET_KINDS = "bucket,storage_account,kms_key,database,table,volume,queue,cluster"
_PROTECTIONS = {
    "terraform": "prevent_destroy or deletion protection",
    "cloudformation": "DeletionPolicy or deletion protection",
    "kubernetes": "annotation that keeps it",
}
_NOT_RESOURCES = ("module", "output", "provider")
_TERRAFORM = "Terraform or OpenTofu"


class Usage(Struct, frozen=True):
    name: str
    directories: int
    versions: dict[str, int]
    """How many directories name each version or constraint."""


class Risk(Struct, frozen=True, order=True):
    kind: Literal["plaintext secrets", "unpinned version", "unprotected pet"]
    file: str
    line: int
    detail: str


class Inventory(Struct, frozen=True):
    tools: list[Usage]
    platforms: dict[str, int]
    """How many resources are declared on each."""
    providers: list[Usage]
    locked_providers: list[Usage]
    modules: list[Usage]
    backends: list[Usage]
    charts: list[Usage]
    images: list[Usage]
    risks: list[Risk]
    gaps: list[Gap]


def take_inventory(fleet: Fleet) -> Inventory:
    called, resources = fleet.called, fleet.resources
    facts = [fact for reading in fleet.readings.values() for fact in reading.facts]
    risks = [*_unpinned_sources(facts), *_unprotected(resources)]
    for path, reading in fleet.readings.items():
        own = [each for each in reading.resources if each.format == "terraform"]
        implied = list(_implied_providers(own, reading, fleet))
        facts += [*implied, *(Fact("tool", _TERRAFORM, "", f"{path}/.") for _ in own[:1])]
        if path not in called:
            risks += _unpinned_providers([*_with_called(reading, fleet), *implied])
    gaps = fleet.gaps
    for found in states.local_states(fleet, gaps, (".tfstate", ".tfstate.backup")):
        if found.written_by:
            facts.append(Fact("tool", "State files", found.written_by, found.file))
        try:
            if places := states.secret_places(found.state):
                more = f" and {len(places) - 3} more" if len(places) > 3 else ""
                risks.append(Risk("plaintext secrets", found.file, 0, ", ".join(places[:3]) + more))
        except BermError as failure:
            gaps.append(Gap.of(found.file, failure))
    declarations = {(each.file, each.line): each for each in resources if _is_managed(each)}
    return Inventory(
        tools=_usages(facts, "tool"),
        platforms=dict(Counter(map(_platform, declarations.values())).most_common()),
        providers=_usages(facts, "provider"),
        locked_providers=_usages(facts, "locked provider"),
        modules=_usages(facts, "module"),
        backends=_usages(facts, "backend"),
        charts=_usages(facts, "chart"),
        images=_usages(facts, "image"),
        risks=sorted(set(risks)),
        gaps=sorted(gap for gap in gaps if gap.reason != states.ENCRYPTED),
    )


def _usages(facts: list[Fact], kind: str) -> list[Usage]:
    seen: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for fact in facts:
        if fact.kind == kind:
            seen[fact.name].add((os.path.dirname(fact.file), fact.version))
    usages = [
        Usage(name, len({path for path, _ in pairs}), dict(Counter(sorted(v for _, v in pairs if v)).most_common()))
        for name, pairs in seen.items()
    ]
    return sorted(usages, key=lambda usage: (-usage.directories, usage.name))


def _is_managed(resource: Resource) -> bool:
    return resource.type not in _NOT_RESOURCES and not resource.type.startswith(("data.", "ephemeral."))


def _provider(resource: Resource) -> str:
    return resource.name if resource.type == "provider" else resource.type.rpartition(".")[2].partition("_")[0]


def _platform(resource: Resource) -> str:
    if resource.format in ("arm", "bicep"):
        return "Azure"
    if resource.format == "cloudformation" or re.match(
        r"AWS::|aws_cdk|pulumi_aws|berm\.authoring\.aws|.*\.k8s\.aws/", resource.type
    ):
        return "AWS"
    return "Kubernetes" if resource.format == "kubernetes" else _PLATFORMS.get(_provider(resource), "Other")


def _with_called(reading: Reading, fleet: Fleet) -> list[Fact]:
    return [*reading.facts, *(fact for path in reading.calls for fact in fleet.readings.get(path, Reading()).facts)]


def _implied_providers(resources: list[Resource], reading: Reading, fleet: Fleet) -> Iterator[Fact]:
    """Those that are used with no `required_providers` entry."""
    known = {"module", "output", "terraform"}
    known |= {each.name.rpartition("/")[2] for each in _with_called(reading, fleet) if each.kind == "provider"}
    for resource in resources:
        if not resource.via and (name := _provider(resource)) not in known:
            known.add(name)
            yield Fact("provider", f"hashicorp/{name}", "", resource.file, resource.line)


def _unpinned_providers(facts: list[Fact]) -> Iterator[Risk]:
    required = [fact for fact in facts if fact.kind == "provider"]
    pinned = {fact.name for fact in facts if fact.kind == "locked provider"}
    pinned |= {fact.name for fact in required if _has_ceiling(fact.version)}
    for fact in required:
        if fact.name not in pinned:
            pinned.add(fact.name)
            yield Risk("unpinned version", fact.file, fact.line, f"provider {fact.name} has no upper bound and no lock")


def _unpinned_sources(facts: list[Fact]) -> Iterator[Risk]:
    for fact in facts:
        problem = ""
        if fact.kind == "image" and fact.version in ("", "latest"):
            problem = "has no fixed tag or digest"
        elif fact.kind == "chart" and (fact.version in ("", "*") or re.fullmatch(r">[^<]*", fact.version)):
            problem = "has no upper bound"
        elif fact.kind == "module" and re.match(r"git::|git@|hg::|github\.com/|bitbucket\.org/", fact.name):
            if not re.search(r"[?&]ref=(?!(?:main|master|develop|HEAD)(?:&|$))", fact.name):
                problem = "names no tag or commit"
        elif fact.kind == "module" and ":/" not in fact.name and not _has_ceiling(fact.version):
            problem = "has no upper bound"
        if problem:
            yield Risk("unpinned version", fact.file, fact.line, f"{fact.kind} {fact.name} {problem}")


@cache
def _has_ceiling(constraint: str) -> bool:
    try:
        return any(term.operator in ("=", "~>", "<", "<=") for term in parse_constraints(constraint).terms)
    except BermError:
        return False


def _unprotected(resources: list[Resource]) -> Iterator[Risk]:
    pets = Selector(_PET_KINDS)
    for resource in resources:
        if resource.is_protected or resource.note or resource.format not in _PROTECTIONS:
            continue
        if resource.format == "terraform":
            is_pet = resource.type.isidentifier() and resource.type in data_file(_provider(resource)).pets
        else:
            is_pet = pets.has_type(resource.type)
        if is_pet:
            name = f"{resource.type}.{resource.name}" if resource.format == "terraform" else resource.address
            yield Risk(
                "unprotected pet", resource.file, resource.line, f"{name} has no {_PROTECTIONS[resource.format]}"
            )
