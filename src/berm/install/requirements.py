"""Reduces what a configuration and its state ask for to one set of constraints for each provider to install."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TypeAlias

from berm.install.hosts import known_as
from berm.model.addresses import ProviderSource
from berm.model.versions import Constraints, parse_constraints

Requirements: TypeAlias = Mapping[ProviderSource, Sequence[str]]
"""Every module's version constraints, as written. A provider that only the state names has none."""


def combine(requirements: Requirements, locked: Container[ProviderSource]) -> dict[ProviderSource, Constraints]:
    """A provider named under both public registries is one provider, unless the lock file has both."""
    texts: dict[ProviderSource, list[str]] = {}
    for source, constraints in requirements.items():
        if not source.is_builtin:
            name = known_as(source, locked)
            name = name if name in locked else known_as(name, texts)
            texts.setdefault(name, []).extend(filter(str.strip, constraints))
    return {source: parse_constraints(",".join(texts[source])) for source in sorted(texts)}
