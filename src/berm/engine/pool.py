"""The running providers of one workspace. Each starts and is configured when it is first needed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from berm.diagnostics import BermError, Diagnostic, error
from berm.engine.context import StandIn
from berm.engine.scheduler import Skip
from berm.model.addresses import Address, ProviderAddress
from berm.model.providers import Provider, Providers
from berm.values.core import Value, is_wholly_known
from berm.values.equality import same

Report = Callable[[Sequence[Diagnostic]], None]
"""Places a provider's diagnostics, keeps its warnings, and raises its errors."""


class _Entry:
    def __init__(self) -> None:
        self.starting: asyncio.Task[Provider] | None = None
        self.configuring: asyncio.Task[Provider] | None = None
        self.ready: Provider | None = None
        self.config: Value | None = None
        self.report: Report | None = None
        self.earlier_report: Report | None = None
        self.failure_reported = False


class Pool:
    def __init__(self, providers: Providers, stand_in: StandIn | None = None) -> None:
        self._stand_in = stand_in
        self._providers = providers
        self._entries: dict[ProviderAddress, _Entry] = {}
        self._retired: list[_Entry] = []

    def begin_walk(self) -> None:
        for entry in self._entries.values():
            entry.report, entry.earlier_report = None, entry.report or entry.earlier_report

    def resume_earlier_walk(self) -> None:
        """A rollback can need providers that the apply's last round did not."""
        for entry in self._entries.values():
            if entry.earlier_report and not entry.report and is_wholly_known(entry.config):
                entry.report = entry.earlier_report

    def offer(self, address: ProviderAddress, config: Value, report: Report) -> None:
        """A process is kept from the last walk only if it was given this very configuration, wholly known."""
        entry = self._entries.get(address)
        if entry and entry.configuring and not (entry.ready and is_wholly_known(config) and same(entry.config, config)):
            self._retire(address)
        entry = self._entries.setdefault(address, _Entry())
        entry.config, entry.report = config, report

    def _retire(self, address: ProviderAddress) -> None:
        old = self._entries.pop(address)
        self._retired.append(old)
        entry = self._entries[address] = _Entry()
        entry.config, entry.report = old.config, old.report

    def lost(self, address: ProviderAddress, provider: Provider) -> None:
        if self._entries[address].ready is provider:
            self._retire(address)

    def is_offered(self, address: ProviderAddress) -> bool:
        return address in self._entries and self._entries[address].report is not None

    async def started(self, address: ProviderAddress) -> Provider:
        """For validation, which needs no configuration."""
        entry = self._entries.setdefault(address, _Entry())
        if entry.starting is None:
            entry.starting = asyncio.create_task(self._providers.start(address.source))
        return await entry.starting

    async def serving(self, address: ProviderAddress, subject: Address) -> Provider:
        """The provider to call about one object."""
        return (self._stand_in and self._stand_in(address, subject)) or await self.configured(address)

    async def configured(self, address: ProviderAddress) -> Provider:
        entry = self._entries.get(address)
        if entry is None or entry.report is None:
            detail = (
                f"This object is managed by {address}, which the configuration no longer has. "
                "Put that provider configuration back until its objects are destroyed."
            )
            raise error("Provider configuration not present", detail)
        if entry.ready:
            return entry.ready
        if entry.configuring is None:
            entry.configuring = asyncio.create_task(self._configure(address, entry, entry.report))
        try:
            return await entry.configuring
        except BermError:
            if entry.failure_reported:
                raise Skip from None
            entry.failure_reported = True
            raise

    async def _configure(self, address: ProviderAddress, entry: _Entry, report: Report) -> Provider:
        provider = await self.started(address)
        report((await provider.validate_configuration(entry.config)).diagnostics)
        report((await provider.configure(entry.config)).diagnostics)
        entry.ready = provider
        return provider

    def running(self) -> dict[ProviderAddress, Provider]:
        return {address: entry.ready for address, entry in self._entries.items() if entry.ready}

    async def stop(self) -> None:
        await self._each(lambda provider: provider.stop())

    async def close(self) -> None:
        await self._each(lambda provider: provider.close())
        self._entries.clear()
        self._retired.clear()

    async def _each(self, call: Callable[[Provider], Awaitable[None]]) -> None:
        async def one(starting: asyncio.Task[Provider]) -> None:
            await call(await starting)

        entries = [*self._entries.values(), *self._retired]
        await asyncio.gather(*(one(entry.starting) for entry in entries if entry.starting), return_exceptions=True)
