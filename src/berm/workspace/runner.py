"""Runs the engine for synchronous callers: owns the event loop and the providers, from first use until `close`."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from berm.diagnostics import Diagnostic, Diagnostics
from berm.engine.context import Context, Interrupt
from berm.engine.engine import Engine
from berm.install.installed_providers import InstalledProviders
from berm.model.addresses import ProviderSource
from berm.model.host import DEFAULT_PARALLELISM
from berm.model.provisioners import Provisioner
from berm.providers.builtin.table import builtin_providers, self_paced_types
from berm.providers.catalog import Catalog
from berm.providers.plugin.launch import Launcher
from berm.workspace.storage import Storage

T = TypeVar("T")


class Runner:
    def __init__(self, storage: Storage, launcher: Launcher, interrupt: Interrupt) -> None:
        directory = self._directory = storage.directory
        directory.warnings += directory.providers.check(directory.requirements)
        host = replace(directory.host, read_outputs=storage.remote_outputs, listener=directory.interface.listener)
        builtins = builtin_providers(host)
        self.catalog = Catalog(_Executables(directory.providers), launcher, directory.cache, builtins)
        self.context = Context(
            providers=self.catalog,
            directory=str(directory.root),
            working_directory=directory.options.working_directory,
            workspace=directory.workspace_name,
            provisioner=partial(_find_provisioner, directory.root, directory.environment),
            parallelism=directory.options.parallelism or DEFAULT_PARALLELISM,
            self_paced=self_paced_types(),
            settings=directory.settings,
            listener=directory.interface.listener,
            interrupt=interrupt,
        )
        self.engine = Engine(directory.configuration, self.context)
        self.is_running = False
        self._display = directory.interface.running
        self._loop = asyncio.Runner()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        # In restoring the SIGINT handler, asyncio takes the `repr` of its task's result, which can be a whole plan.
        results: list[T] = []

        async def keep_result() -> None:
            results.append(await work)

        with self.busy():
            self._loop.run(keep_result())
        return results[0]

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Progress is drawn, and an interrupt is passed on. Blocks may nest."""
        if self.is_running:
            yield
            return
        self.is_running = True
        try:
            with self._display:
                yield
        finally:
            self.is_running = False

    async def validate_tests(self) -> list[Diagnostic]:
        """The test files, and each module that they name."""
        from berm.workspace.suite import Suite

        problems = Diagnostics()
        with problems.collecting():
            helpers = {each.module.directory: each for each in Suite(self._directory).helper_configurations()}
            for configuration in helpers.values():
                # A test's provider blocks have values only while it runs.
                blocks = configuration.module.providers.items()
                own = configuration.module.files
                configuration.module.providers = {key: each for key, each in blocks if each.span.source.name in own}
                engine = Engine(configuration, replace(self.context, stand_in=lambda provider, subject: None))
                try:
                    problems += await engine.validate()
                finally:
                    await engine.close()
        return problems

    def close(self) -> None:
        with self._loop:
            self._loop.run(self._close())

    async def _close(self) -> None:
        try:
            await self.engine.close()
        finally:
            await self.catalog.close()


class _Executables(Mapping[ProviderSource, Path]):
    """Verifies a provider only when it is used. For one that is missing, the lookup's own error says why."""

    def __init__(self, installed: InstalledProviders) -> None:
        self._installed = installed

    def __contains__(self, source: object) -> bool:
        return True

    def __getitem__(self, source: ProviderSource) -> Path:
        return self._installed.executable(source)

    def __iter__(self) -> Iterator[ProviderSource]:
        return iter(self._installed.versions())

    def __len__(self) -> int:
        return len(self._installed.versions())


def _find_provisioner(root: Path, environment: Mapping[str, str], name: str) -> Provisioner | None:
    from berm.providers.provisioners.table import find

    return find(name, str(root), environment)
