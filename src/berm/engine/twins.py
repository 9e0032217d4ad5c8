"""Saves asking a provider to plan the very same create again and again, as a wide `count` would.

An answer is reused only within one walk, and only after the provider has given it twice, so that one which puts
something unique in each plan is still asked every time.
"""

from __future__ import annotations

from msgspec.structs import replace

from berm.diagnostics import Diagnostics
from berm.engine.changes import plan_change
from berm.engine.instances import Instance, Live
from berm.model.plans import Change
from berm.model.providers import Provider
from berm.values.core import Value
from berm.values.equality import same
from berm.values.marks import bare


class Twins:
    def __init__(self, problems: Diagnostics) -> None:
        self._problems = problems
        self._last: dict[tuple[Provider, str], tuple[Value, Value, Change, bool]] = {}
        """By type: the last create's configuration, `provider_meta` and change, and whether that answer came twice."""

    async def plan_change(
        self, provider: Provider, instance: Instance, config: Value, live: Live | None, forced: str = ""
    ) -> tuple[Change, Value]:
        """As `changes.plan_change`."""
        key, meta = (provider, instance.address.type), instance.meta
        last = None if live else self._last.get(key)
        if last and last[3] and same(last[0], config) and last[1] == meta:
            return replace(last[2], address=instance.address, span=instance.span), bare(last[0])
        known_problems = len(self._problems)
        change, given = await plan_change(provider, instance, config, live, forced, self._problems)
        # A warning belongs to each instance, so each has to ask.
        if live is None and len(self._problems) == known_problems:
            last = self._last.get(key)
            repeated = last is not None and same(last[0], config) and last[1] == meta and _alike(last[2], change)
            self._last[key] = (config, meta, replace(change), repeated)
        return change, given


def _alike(first: Change, second: Change) -> bool:
    return replace(first, address=second.address, span=second.span) == second
