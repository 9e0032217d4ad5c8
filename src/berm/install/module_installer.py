"""The module half of `init`: the loader asks for one level of calls at a time, and each is downloaded in parallel."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from berm.diagnostics import BermError, Diagnostic, error
from berm.install.cli_config import CliConfig
from berm.install.files import explaining, locked, publish, staging
from berm.install.installed_modules import InstalledModules, blaming, requested_source
from berm.install.module_manifest import Record, read_manifest, write_manifest
from berm.install.module_sources import (
    RegistrySource,
    is_local,
    normalize_local,
    parse_module_source,
    redact,
    without_secrets,
)
from berm.install.session import Progress, Session, silent
from berm.model.addresses import OPENTOFU_REGISTRY
from berm.model.declarations import ModuleRequest

if TYPE_CHECKING:
    from berm.install.module_packages import ModulePackages


class ModuleInstaller:
    def __init__(
        self,
        root: Path,
        data_directory: Path,
        cli_config: CliConfig,
        cache_directory: Path,
        *,
        default_registry: str = OPENTOFU_REGISTRY,
        upgrade: bool = False,
        progress: Progress = silent,
    ) -> None:
        self._root = root
        self._data_directory = root / data_directory
        self._cache_directory = cache_directory
        self._default_registry = default_registry
        self._upgrade = upgrade
        self._session = Session(cli_config, progress)
        self._installed = InstalledModules(root, data_directory)
        self._local: dict[str, Record] = {}
        self._located: dict[tuple[str, str, str], str] = {}

    def locate(self, requests: Sequence[ModuleRequest]) -> list[str]:
        """As `InstalledModules.locate`, but installs what is missing or out of date."""
        if all(is_local(request.source) for request in requests):
            directories = self._installed.locate(requests)
        else:
            packages = self._packages
            directories = self._session.each(lambda request: self._locate(request, packages), requests)
        for request, directory in zip(requests, directories, strict=True):
            if is_local(request.source):
                key = ".".join(request.path)
                self._local[key] = Record(key=key, source=normalize_local(request.source), dir=directory)
                self._session.progress(f"- {key} in {directory}")
        return directories

    def finish(self) -> list[Diagnostic]:
        """Record the local modules too, which the peers need. Returns the warnings."""
        self._session.close()
        if self._local:
            with explaining("Failed to update module manifest"), locked(self._data_directory / "modules"):
                records = self._records()
                if not self._local.items() <= records.items():
                    write_manifest(self._data_directory, records | self._local)
        return self._session.warnings

    @cached_property
    def _packages(self) -> ModulePackages:
        from berm.install.module_packages import ModulePackages

        return ModulePackages(self._session, self._cache_directory, self._upgrade)

    def _locate(self, request: ModuleRequest, packages: ModulePackages) -> str:
        if is_local(request.source):
            return self._installed.locate([request])[0]
        call = (".".join(request.path), request.source, request.version)
        if call not in self._located and not self._upgrade:
            with suppress(BermError):
                self._located[call] = self._installed.locate([request])[0]
        if call not in self._located:
            with blaming(request), explaining("Failed to install module"):
                self._located[call] = self._install(request, packages)
        return self._located[call]

    def _install(self, request: ModuleRequest, packages: ModulePackages) -> str:
        key = ".".join(request.path)
        if "/" in key or key in ("", ".", "..", "modules.json"):
            raise error("Invalid module name", f'"{key}" cannot name a folder of its own. Rename the module.')
        source = requested_source(request, self._default_registry)
        version = packages.select_version(source, request.version) if isinstance(source, RegistrySource) else ""
        self._session.progress(f"Downloading {redact(str(source))}{version and ' '}{version} for {key}...")
        target = self._data_directory / "modules" / key
        with staging(target) as staged:
            directory = target / packages.copy(source, version, staged).relative_to(staged)
            shown = directory.relative_to(self._root) if directory.is_relative_to(self._root) else directory
            record = Record(
                key=key, source=str(without_secrets(source)), version=version.removeprefix("v"), dir=str(shown)
            )
            with locked(self._data_directory / "modules"):
                # A record must never describe other files than its own, even if this process dies in between.
                records = self._records()
                if records.pop(key, None):
                    write_manifest(self._data_directory, records)
                publish(staged, target)
                write_manifest(self._data_directory, records | {key: record})
        self._session.progress(f"- {key} in {record.dir}")
        return record.dir

    def _records(self) -> dict[str, Record]:
        try:
            return read_manifest(self._data_directory)
        except BermError:
            return {}  # Installing again is the cure for a damaged manifest.


def fetch_module(
    source: str,
    destination: Path,
    cli_config: CliConfig,
    *,
    default_registry: str = OPENTOFU_REGISTRY,
    progress: Progress = silent,
) -> None:
    """Copy a module into an empty folder, for `init -from-module`. A relative source starts at that folder."""
    import shutil
    import tempfile

    from berm.install.module_packages import ModulePackages

    with explaining("Failed to copy module"), Session(cli_config, progress) as session:
        if destination.exists() and any(not name.startswith(".") for name in os.listdir(destination)):
            raise error(
                "Can't populate non-empty directory", f"-from-module copies into {destination}, which must be empty."
            )
        address = os.path.abspath(destination / source) if is_local(source) else source
        parsed = parse_module_source(address, default_registry)
        packages = ModulePackages(session, None, upgrade=True)
        version = packages.select_version(parsed, "") if isinstance(parsed, RegistrySource) else ""
        progress(f"Copying configuration from {redact(source)}...")
        with tempfile.TemporaryDirectory() as scratch:
            module = packages.copy(parsed, version, Path(scratch, "package"))
            if destination.resolve().is_relative_to(module.resolve()):
                raise error("Invalid module source address", "A module cannot be copied into a folder of its own.")
            ignore = shutil.ignore_patterns(".git", ".terraform")
            shutil.copytree(module, destination, symlinks=True, ignore=ignore, dirs_exist_ok=True)
