"""The providers of one workspace, plugins and built-in ones alike. Implements `Providers`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from berm.diagnostics import error
from berm.model.addresses import ProviderSource
from berm.model.providers import Provider
from berm.providers.builtin.base import InProcessProvider
from berm.providers.schema_documents import DocumentSchema
from berm.values.core import Value

if TYPE_CHECKING:
    from berm.providers.plugin.launch import Launcher

Executables: TypeAlias = Mapping[ProviderSource, Path]


class _Entry(Protocol):
    async def schema(self) -> DocumentSchema: ...
    async def start(self) -> Provider: ...
    def call_function(self, name: str, arguments: Sequence[Value]) -> Value: ...
    async def close(self) -> None: ...


class _Builtin:
    def __init__(self, make: Callable[[], InProcessProvider]) -> None:
        self._make = make
        self._unconfigured = make()
        self._schema = DocumentSchema(self._unconfigured.document)

    async def schema(self) -> DocumentSchema:
        return self._schema

    async def start(self) -> Provider:
        return self._make()

    def call_function(self, name: str, arguments: Sequence[Value]) -> Value:
        return self._unconfigured.call_function(name, arguments)

    async def close(self) -> None:
        await self._unconfigured.close()


class Catalog:
    """Use it from one event loop, and close it there."""

    def __init__(
        self,
        executables: Executables | Callable[[], Executables],
        launcher: Launcher,
        cache_directory: Path,
        builtins: Mapping[ProviderSource, Callable[[], InProcessProvider]],
    ) -> None:
        """If `executables` is a function, it is called when a plugin is first needed."""
        self._executables = executables
        self._launcher = launcher
        self._cache_directory = cache_directory
        self._builtins = builtins
        self._entries: dict[ProviderSource, _Entry] = {}

    def _entry(self, source: ProviderSource) -> _Entry:
        if source not in self._entries:
            make = self._builtins.get(source)
            if make is None and source.is_builtin:
                known = ", ".join(sorted(each.type for each in self._builtins))
                raise error("Unknown built-in provider", f'There is no "{source.type}". There are {known}.')
            self._entries[source] = _Builtin(make) if make else self._plugin(source)
        return self._entries[source]

    def _plugin(self, source: ProviderSource) -> _Entry:
        from berm.providers.plugin.installed import InstalledPlugin
        from berm.providers.plugin.launch import UTILITY_PROVIDERS
        from berm.providers.plugin.schema_cache import SchemaCache

        if callable(self._executables):
            self._executables = self._executables()
        if source not in self._executables:
            raise error("Missing required provider", f'The provider {source} is not installed. Run "berm init".')
        cache = SchemaCache(self._cache_directory / "schemas")
        is_utility = source.namespace == "hashicorp" and source.type in UTILITY_PROVIDERS
        return InstalledPlugin(self._executables[source], self._launcher, cache, is_utility)

    async def schema(self, source: ProviderSource) -> DocumentSchema:
        return await self._entry(source).schema()

    async def schema_document(self, source: ProviderSource) -> dict[str, Any]:
        """The provider's entry in `providers schema -json`."""
        return (await self.schema(source)).public_document()

    async def start(self, source: ProviderSource) -> Provider:
        return await self._entry(source).start()

    def call_function(self, source: ProviderSource, name: str, arguments: Sequence[Value]) -> Value:
        return self._entry(source).call_function(name, arguments)

    async def close(self) -> None:
        """End every provider, including those that the launcher started and nobody took."""
        try:
            for entry in self._entries.values():
                await entry.close()
        finally:
            self._launcher.close()
