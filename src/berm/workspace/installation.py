"""`init` and its parts: brings a directory's backend, modules and providers in line with its configuration."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from berm.install.module_installer import ModuleInstaller, fetch_module
from berm.install.provider_installer import install_providers
from berm.model.addresses import ProviderSource
from berm.workspace.backend_settings import recorded
from berm.workspace.directory import Directory
from berm.workspace.migration import set_up_backend
from berm.workspace.options import InitOptions
from berm.workspace.places import data_directory
from berm.workspace.storage import Storage, state_providers
from berm.workspace.suite import Suite


def initialize(directory: Directory, options: InitOptions) -> bool:
    """False if the directory has no configuration."""
    say = directory.interface.say
    if options.from_module:
        registry = directory.default_registry
        fetch_module(options.from_module, directory.root, directory.cli_config, default_registry=registry, progress=say)
    if not directory.module.files:
        return False
    directory.settings  # noqa: B018 (a mistake in berm.toml is better found now)
    if options.backend:
        say("\nInitializing the backend...")
        set_up_backend(directory, options)
    used = _providers_in_state(directory) if options.backend else set()
    # With no lock file yet, it is the state that tells which public registry the directory has been using.
    informed = directory.reread(state_providers=used) if used else directory
    informed.warnings = directory.warnings
    if options.get and informed.module.calls:
        say("\nUpgrading modules..." if options.upgrade else "\nInitializing modules...")
    requirements = install_modules(informed, options.upgrade) if options.get else Suite(informed).requirements()
    say("\nInitializing provider plugins...")
    installation = install_providers(
        with_state_providers(requirements, used),
        directory.root,
        directory.data,
        directory.cli_config,
        directory.cache,
        upgrade=options.upgrade,
        readonly=options.readonly_lock_file,
        plugin_dirs=options.plugin_directories,
        progress=say,
    )
    directory.warnings += installation.warnings
    if installation.lock_file != "unchanged":
        say(f"\nBerm has {installation.lock_file} the lock file .terraform.lock.hcl. Keep it in version control.")
    return True


def install_modules(directory: Directory, upgrade: bool) -> dict[ProviderSource, list[str]]:
    """Those of the configuration and its tests. Gives the providers that they require."""
    installer = ModuleInstaller(
        directory.root,
        Path(data_directory(directory.environment)),
        directory.cli_config,
        directory.cache,
        default_registry=directory.default_registry,
        upgrade=upgrade,
        progress=directory.interface.say,
    )
    try:
        return Suite(directory, installer.locate).requirements()
    finally:
        directory.warnings += installer.finish()


def with_state_providers(
    requirements: dict[ProviderSource, list[str]], used: set[ProviderSource]
) -> dict[ProviderSource, Sequence[str]]:
    return {**requirements, **{source: [] for source in sorted(used) if source not in requirements}}


def _providers_in_state(directory: Directory) -> set[ProviderSource]:
    with closing(Storage(directory, recorded(directory))) as storage:
        return state_providers(storage.store.read())
