"""Host names in the one form that is compared, and the two public registries that stand in for each other."""

from __future__ import annotations

from collections.abc import Container

from berm.model.addresses import OPENTOFU_REGISTRY, TERRAFORM_REGISTRY, ProviderSource

PUBLIC_REGISTRIES = (OPENTOFU_REGISTRY, TERRAFORM_REGISTRY)


def normalize_host(host: str) -> str:
    """Lower case, in ASCII, and without the default port."""
    host = host.lower().removesuffix(":443")
    if host.isascii():
        return host
    name, colon, port = host.partition(":")
    try:
        return name.encode("idna").decode() + colon + port
    except UnicodeError:
        return host


def twin(source: ProviderSource) -> ProviderSource:
    """The same provider under the other public registry. One from a private registry is its own twin."""
    if source.hostname not in PUBLIC_REGISTRIES:
        return source
    other = TERRAFORM_REGISTRY if source.hostname == OPENTOFU_REGISTRY else OPENTOFU_REGISTRY
    return ProviderSource(other, source.namespace, source.type)


def known_as(source: ProviderSource, known: Container[ProviderSource]) -> ProviderSource:
    """`source`, unless only its twin is known."""
    return twin(source) if source not in known and twin(source) in known else source
