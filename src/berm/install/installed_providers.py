"""The providers that `init` left in the data directory, whichever tool ran it. Every plan goes through here."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from berm.diagnostics import Diagnostic, error, warning
from berm.install.checksums import package_hashes
from berm.install.cli_config import CliConfig
from berm.install.files import explaining
from berm.install.hosts import PUBLIC_REGISTRIES, known_as
from berm.install.layout import LOCK_FILE, find_executable, package_directory
from berm.install.lock_file import Lock, read_locks
from berm.install.requirements import Requirements, combine
from berm.model.addresses import OPENTOFU_REGISTRY, ProviderSource


class InstalledProviders:
    """A view of the lock file as it was when first needed: make a new one after installing."""

    def __init__(
        self,
        root: Path,
        data_directory: Path,
        cli_config: CliConfig,
        cache_directory: Path,
        state_providers: Iterable[ProviderSource] = (),
    ) -> None:
        """`state_providers` is consumed only if the lock file does not settle the default registry."""
        self._root = root
        self._data_directory = root / data_directory
        self._config = cli_config
        self._cache_directory = cache_directory
        self._state_providers = state_providers

    @cached_property
    def default_registry(self) -> str:
        """The host of a provider or module whose address names none."""
        for sources in (self._locks, self._state_providers):
            hosts = {source.hostname for source in sources}
            for registry in PUBLIC_REGISTRIES:
                if registry in hosts:
                    return registry
        return next(filter(self._is_offered, PUBLIC_REGISTRIES), OPENTOFU_REGISTRY)

    def canonical(self, source: ProviderSource) -> ProviderSource:
        """The name under which the provider is locked, which may be in the other public registry."""
        return known_as(source, self._locks)

    def versions(self) -> dict[ProviderSource, str]:
        return {source: str(lock.version) for source, lock in sorted(self._locks.items())}

    def check(self, requirements: Requirements) -> list[Diagnostic]:
        """Raise unless the lock file satisfies the requirements. Returns a warning if an override is in use."""
        required = combine(requirements, self._locks)
        overrides = {source: path for source, path in self._config.dev_overrides.items() if source in required}
        problems = []
        command = "berm init"
        for source, constraints in required.items():
            lock = self._locks.get(source)
            if source in overrides:
                continue
            if lock is None:
                problems.append(f"  - {source} is required, but no version is selected")
            elif constraints.terms and not constraints.allows(lock.version):
                problems.append(f'  - {source} is locked at {lock.version}, which "{constraints}" does not allow')
                command = "berm init -upgrade"
        if problems:
            lines = [f"{LOCK_FILE} does not match the configuration:", *problems, f'Run "{command}".']
            raise error("Inconsistent dependency lock file", "\n".join(lines))
        if not overrides:
            return []
        lines = [f"  - {source} in {path}" for source, path in overrides.items()]
        detail = "\n".join(["These providers are unreleased builds, and their checksums are not verified:", *lines])
        return [warning("Provider development overrides are in effect", detail)]

    def executable(self, source: ProviderSource) -> Path:
        """The provider's program, verified against the lock file. Safe to call from several threads."""
        if override := self._config.dev_overrides.get(source):
            if executable := find_executable(override, source.type):
                return Path(executable)
            detail = f"dev_overrides names {override}, which holds no terraform-provider-{source.type}. Build it there."
            raise error("Required plugins are not installed", detail)
        source = self.canonical(source)
        lock = self._locks.get(source)
        if lock is None:
            raise error("Required plugins are not installed", f'{LOCK_FILE} selects no {source}. Run "berm init".')
        package = Path(package_directory(self._data_directory, str(source), str(lock.version)))
        executable = find_executable(package, source.type)
        if executable is None:
            detail = f'There is no package for {source} {lock.version} in {self._data_directory}. Run "berm init".'
            raise error("Required plugins are not installed", detail)
        if not os.access(executable, os.X_OK):
            raise error("Required plugins are not installed", f'{executable} is not executable. Run "berm init".')
        with explaining("Failed to verify provider package"):
            if lock.hashes and not lock.accepts(package_hashes(package, self._cache_directory)):
                raise error(
                    "Required plugins are not installed",
                    f"The installed package for {source} {lock.version} does not match any of the checksums in "
                    f'{LOCK_FILE}, so it was not started. Run "berm init" to install it again.',
                )
        return Path(executable)

    @cached_property
    def _locks(self) -> dict[ProviderSource, Lock]:
        return read_locks(self._root)

    def _is_offered(self, registry: str) -> bool:
        """Whether a mirror is known to hold providers of this registry."""
        return any(
            os.path.isdir(self._root / method.location / registry)
            if method.kind == "filesystem_mirror"
            else any(pattern.startswith(f"{registry}/") for pattern in method.include)
            for method in self._config.installation_methods(self._root)
        )
