"""The one table of providers that run inside Berm. Each has the address `terraform.io/builtin/TYPE`.

A line names a subclass of `InProcessProvider` that is made from a `Host`, and is imported only when used. What the
engine should know of its types (pets, fresh creates) goes in `engine/knowledge/TYPE.toml`, as for any provider.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module

from msgspec import Struct

from berm.model.addresses import ProviderSource, builtin_provider
from berm.model.host import Host
from berm.providers.builtin.base import InProcessProvider


class Builtin(Struct, frozen=True):
    module: str
    """Under `berm.providers`."""
    class_name: str
    self_paced: tuple[str, ...] = ()
    """Resource types whose calls do not count towards `-parallelism`, because the provider limits its own requests."""


BUILTINS = {
    "terraform": Builtin("builtin.terraform", "TerraformProvider"),
    "cloudformation": Builtin("cloudformation.provider", "CloudFormationProvider"),
    "arm": Builtin("arm.provider", "ArmProvider"),
    "k8s": Builtin("kubernetes.provider", "KubernetesProvider", self_paced=("k8s_object",)),
}


def builtin_providers(host: Host) -> dict[ProviderSource, Callable[[], InProcessProvider]]:
    return {builtin_provider(name): partial(_make, line, host) for name, line in BUILTINS.items()}


def self_paced_types() -> frozenset[str]:
    return frozenset(name for line in BUILTINS.values() for name in line.self_paced)


def _make(line: Builtin, host: Host) -> InProcessProvider:
    return getattr(import_module(f"berm.providers.{line.module}"), line.class_name)(host)
