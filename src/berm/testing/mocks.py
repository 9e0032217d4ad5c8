"""Stands in for providers during a test. The real one gives its schema and validates, and is never configured."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from berm.diagnostics import Diagnostic, Span, did_you_mean, error, warning
from berm.engine.instances import decoded
from berm.model.addresses import Address, Mode, ProviderAddress, ProviderSource, Target
from berm.model.providers import Provider, Providers, Remote, Reply
from berm.model.schemas import Block, ProviderSchema
from berm.model.state import State, StoredObject
from berm.providers.builtin.base import InProcessProvider
from berm.sources.terraform.test_files import Mock, Overrides, Replacement
from berm.testing.mock_values import filled, left_to_apply
from berm.testing.variables import Variables
from berm.values.core import BadValue, Object, Value, is_wholly_known
from berm.values.marks import bare
from berm.values.types import Null, Unknown

MADE_UP = b"made by a mock"
"""The private data of an object that exists nowhere."""


class Validators:
    """One unconfigured process for each provider, shared by all mocks."""

    def __init__(self, providers: Providers) -> None:
        self.providers = providers
        self._started: dict[ProviderSource, asyncio.Task[Provider]] = {}

    async def of(self, source: ProviderSource) -> Provider:
        if source not in self._started:
            self._started[source] = asyncio.create_task(self.providers.start(source))
        return await self._started[source]

    async def close(self) -> None:
        for provider in await asyncio.gather(*self._started.values(), return_exceptions=True):
            if not isinstance(provider, BaseException):
                await provider.close()


class Answer(Struct, frozen=True):
    """How one object is made up."""

    values: Value
    span: Span | None
    at_plan: bool
    seed: str


class Mocks:
    """Decides for one run which objects have a stand-in for their provider, and what that answers."""

    def __init__(
        self,
        validators: Validators,
        mocked: Mapping[ProviderAddress, Mock],
        overrides: Sequence[Overrides],
        variables: Variables,
        *,
        seed: str,
        at_plan: bool,
    ) -> None:
        """`overrides` are in order of precedence. `at_plan` holds where there is no `override_during`."""
        self._validators = validators
        self._mocked = mocked
        self._overrides = overrides
        self._variables = variables
        self._seed = seed
        self._at_plan = at_plan
        self._values: dict[int, Value] = {}

    def stand_in(self, provider: ProviderAddress, address: Address) -> Provider | None:
        mock = self._mocked.get(provider.unkeyed)
        override = _most_specific([*self._overrides, mock.overrides if mock else {}], address)
        if not mock and not override:
            return None
        chosen = override or (mock.defaults.get((address.mode, address.type)) if mock else None)
        during = (chosen and chosen.during) or (mock and mock.during)
        answer = Answer(
            self.values(chosen) if chosen else Object(),
            chosen.span if chosen else None,
            during == "plan" if during else self._at_plan,
            f"{self._seed} {address}",
        )
        return _MockProvider(self._validators, provider.source, answer, imports=bool(override))

    def for_cleanup(self, state: State) -> Callable[[ProviderAddress, Address], Provider | None]:
        """Whoever made an object deletes it, whatever later runs have overridden."""

        def stand_in(provider: ProviderAddress, address: Address) -> Provider | None:
            stored = state.objects.get(address) if address.mode == "managed" else None
            if stored and stored.private == MADE_UP:
                return _MockProvider(self._validators, provider.source, Answer(Object(), None, True, ""), imports=False)
            return None if stored and provider.unkeyed not in self._mocked else self.stand_in(provider, address)

        return stand_in

    def values(self, replacement: Replacement) -> Value:
        written = replacement.values
        if written is None:
            return Object()
        if id(written) not in self._values:
            value = self._variables.evaluate(written)
            if not isinstance(bare(value), dict) or not is_wholly_known(value):
                raise error(
                    "Invalid mock or override values", "This must be an object with known values.", written.span
                )
            self._values[id(written)] = bare(value)
        return self._values[id(written)]


def made_up(validators: Validators, provider: ProviderAddress, address: Address) -> Provider:
    """A stand-in with nothing prescribed. Only a data source has its values during the plan."""
    answer = Answer(Object(), None, address.mode != "managed", str(address))
    return _MockProvider(validators, provider.source, answer, imports=False)


def _most_specific(levels: Sequence[Overrides], address: Address) -> Replacement | None:
    def keys(target: Target) -> list[bool]:
        return [key is not None for _, key in target.module] + [target.key is not None]

    for overrides in levels:
        if matching := [target for target in overrides if target.type and target.contains(address)]:
            return overrides[max(matching, key=keys)]
    return None


class _MockProvider(InProcessProvider):
    def __init__(self, validators: Validators, source: ProviderSource, answer: Answer, *, imports: bool) -> None:
        self._validators = validators
        self._source = source
        self._answer = answer
        self._imports = imports

    async def validate(self, mode: Mode, type_name: str, config: Value) -> Reply:
        return await (await self._validators.of(self._source)).validate(mode, type_name, config)

    async def upgrade(self, type_name: str, stored: StoredObject) -> Reply:
        schema = (await self._schema()).resource("managed", type_name)
        assert schema
        return Reply(decoded(schema, stored).remote)

    async def read(self, type_name: str, current: Remote, meta: Value | None) -> Reply:
        return Reply(current)

    async def plan(self, type_name: str, prior: Remote, proposed: Value, config: Value, meta: Value | None) -> Reply:
        is_new = type(prior.value) is Null
        private = MADE_UP if is_new else prior.private
        if type(proposed) is Null:
            return Reply(Remote(proposed, private))
        block = await self._block("managed", type_name)
        if not self._answer.at_plan:
            return Reply(Remote(left_to_apply(block, proposed) if is_new else proposed, private), legacy=True)
        unset = {name: config[name] for name in block.computed if name in self._answer.values}
        return self._reply(block, Object(proposed | unset), private)

    async def apply(self, type_name: str, prior: Value, planned: Remote, config: Value, meta: Value | None) -> Reply:
        if type(planned.value) is not Null:
            return self._reply(await self._block("managed", type_name), planned.value, planned.private, Unknown)
        if planned.private != MADE_UP:
            detail = "A real provider made this object in an earlier run, and a mock has taken its place since."
            return Reply(diagnostics=[Diagnostic("A mock cannot delete a real object", detail)])
        return Reply()

    async def import_object(self, type_name: str, import_id: str, identity: Value | None) -> Reply:
        if not self._imports:
            detail = "A mock has nothing to import. Add an override_resource block for this resource."
            return Reply(diagnostics=[Diagnostic("Invalid import request", detail)])
        block = await self._block("managed", type_name)
        return self._reply(block, block.empty, MADE_UP)

    async def read_data(self, type_name: str, config: Value, meta: Value | None) -> Reply:
        return self._reply(await self._block("data", type_name), config)

    async def open_ephemeral(self, type_name: str, config: Value) -> Reply:
        return self._reply(await self._block("ephemeral", type_name), config)

    async def close_ephemeral(self, type_name: str, private: bytes) -> Reply:
        return Reply()

    async def plan_action(self, type_name: str, config: Value) -> Reply:
        return Reply()

    async def invoke_action(self, type_name: str, config: Value, progress: Callable[[str], None]) -> Reply:
        return Reply()

    async def _schema(self) -> ProviderSchema:
        return await self._validators.providers.schema(self._source)

    async def _block(self, mode: Mode, type_name: str) -> Block:
        schema = (await self._schema()).resource(mode, type_name)
        assert schema
        return schema.block

    def _reply(self, block: Block, value: Value, private: bytes = b"", gap: type[Null | Unknown] = Null) -> Reply:
        answer, names = self._answer, block.type.attributes
        try:
            remote = Remote(filled(block, value, answer.values, answer.seed, gap), private)
        except BadValue as cause:
            detail = f"This does not fit the provider's schema: {cause}."
            return Reply(diagnostics=[Diagnostic("Invalid mock or override values", detail, answer.span)])
        strangers = [
            warning(
                "Mock value ignored", f'The type has no attribute "{name}".{did_you_mean(name, names)}', answer.span
            )
            for name in answer.values
            if name not in names
        ]
        return Reply(remote, strangers, legacy=True)
