"""The custom resources as records. A Stack and a cloud resource differ only in where the configuration comes from."""

from __future__ import annotations

import re
from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct, field

from berm.kubernetes.client import path_of

GROUP = "berm.dev"
RESOURCE_GROUP = f"resources.{GROUP}"
VERSION = "v1alpha1"
STACK = "Stack"
STATE_LABEL = f"{GROUP}/state-of"
FINALIZER = f"{GROUP}/finalizer"
APPROVE = f"{GROUP}/approve"
REQUEST = f"{GROUP}/run"
REFERABLE = f"{GROUP}/referable"
RUNNER = "berm-runner"


def api_version_of(kind: str) -> str:
    return f"{GROUP if kind == STACK else RESOURCE_GROUP}/{VERSION}"


def plural_of(kind: str) -> str:
    name = kind.lower()
    if re.search(r"[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return name + ("es" if name.endswith(("s", "x", "z", "ch", "sh")) else "s")


def seconds(text: str) -> int:
    return int(text[:-1]) * {"s": 1, "m": 60, "h": 3600}[text[-1]]


class Identity(Struct, frozen=True, order=True):
    kind: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return path_of(api_version_of(self.kind), plural_of(self.kind), self.namespace, self.name)

    @property
    def slug(self) -> str:
        """Names the Job and the state. It leaves out the uid and the namespace, which a restore from backup changes."""
        digest = sha256(f"{self.kind}/{self.name}".encode()).hexdigest()[:10]
        return f"berm-{self.name.replace('.', '-')[:36]}-{digest}"

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Part(Struct, rename="camel", kw_only=True):
    pass


class Metadata(Part, kw_only=True):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    deletion_timestamp: str = ""
    annotations: dict[str, str] = {}
    finalizers: list[str] = []


class Object(Part, kw_only=True):
    metadata: Metadata


class Condition(Part, kw_only=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class SecretKey(Part, kw_only=True):
    name: str
    key: str


class Reference(Part, kw_only=True):
    kind: str = STACK
    name: str
    output: str = ""


class ValueSource(Part, kw_only=True):
    to: str
    secret_key_ref: SecretKey | None = None
    object_ref: Reference | None = None


class Git(Part, kw_only=True):
    url: str
    ref: str = ""
    path: str = ""


class Package(Part, kw_only=True):
    repository: str
    name: str
    version: str = ""


class Source(Part, kw_only=True):
    git: Git | None = None
    package: Package | None = None
    inline: dict[str, str] | None = None


class Provider(Part, kw_only=True):
    source: str
    version: str = ""
    config: str = "default"


class Spec(Part, kw_only=True):
    interval: str = "10m"
    timeout: str = "1h"
    approval: Literal["Automatic", "Manual"] = "Automatic"
    drift: Literal["Revert", "Report"] = "Revert"
    deletion_policy: Literal["KeepPets", "DeleteAll", "Orphan"] = "KeepPets"
    suspend: bool = False
    depends_on: list[Reference] = []
    values_from: list[ValueSource] = []
    encryption_key_ref: SecretKey | None = None

    source: Source | None = None
    parameters: dict[str, Any] = {}
    env_from_secrets: list[str] = []
    service_account_name: str = RUNNER

    type: str = ""
    provider: Provider | None = None
    for_provider: dict[str, Any] = {}


class Report(Part, kw_only=True):
    """What a run writes about itself."""

    id: str = ""
    result: str = ""
    message: str = ""


class Schedule(Part, kw_only=True):
    """All that the operator remembers of an object, which is why it may restart at any time."""

    settled_run: str = ""
    trigger: str = ""
    next_run: str = ""
    failures: int = 0


class Status(Part, kw_only=True):
    observed_generation: int = -1
    conditions: list[Condition] = []
    applied_revision: str = ""
    outputs: dict[str, Any] = {}
    last_run: Report = field(default_factory=Report)
    schedule: Schedule = field(default_factory=Schedule)


class Managed(Object, kw_only=True):
    kind: str
    spec: Spec
    status: Status = field(default_factory=Status)

    @property
    def identity(self) -> Identity:
        return Identity(self.kind, self.metadata.namespace, self.metadata.name)

    @property
    def is_deleting(self) -> bool:
        return bool(self.metadata.deletion_timestamp)

    @property
    def is_ready(self) -> bool:
        is_seen = self.is_deleting or self.status.observed_generation == self.metadata.generation
        return is_seen and any(each.type == "Ready" and each.status == "True" for each in self.status.conditions)

    def target(self, reference: Reference) -> Identity:
        """A reference has no way to name another namespace."""
        return Identity(reference.kind, self.metadata.namespace, reference.name)

    def references(self) -> list[Reference]:
        return [*self.spec.depends_on, *(each.object_ref for each in self.spec.values_from if each.object_ref)]
