"""Catalogs over the lab's real providers, and the few steps of a resource's life that the tests share."""

import asyncio
import contextlib
import inspect

import pytest

from berm.model.addresses import ProviderAddress, ProviderSource
from berm.model.providers import Remote
from berm.model.state import StoredObject
from berm.providers.catalog import Catalog
from berm.providers.plugin.launch import Launcher
from berm.values.convert import convert
from berm.values.core import Object
from berm.values.json_codec import inferred, to_json

NAMES = ("random", "null", "local", "tls", "time", "aws", "kubernetes", "external")


def source(name):
    return ProviderSource("registry.terraform.io", "hashicorp", name)


def ok(reply):
    assert not reply.failed, reply.diagnostics
    return reply.remote


def configuration(block, settings):
    """The block's value, from plain data. Nested blocks may be given in part."""
    value = Object(block.empty)
    for name, given in settings.items():
        if nested := block.blocks.get(name):
            many = isinstance(given, list)
            given = (
                [configuration(nested.block, each) for each in given] if many else configuration(nested.block, given)
            )
        value[name] = convert(inferred(given), block.type.attributes[name])
    return value


class RecordingLauncher(Launcher):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.taken = []

    def take(self, executable):
        self.taken.append(super().take(executable))
        return self.taken[-1]


class Driver:
    """A configured provider, driven as the engine would."""

    def __init__(self, name, schema, provider):
        self.name, self.schema, self.provider = name, schema, provider

    def config(self, type_name, mode="managed", /, **settings):
        return configuration(self.schema.resource(mode, type_name).block, settings)

    async def create(self, type_name, /, **settings):
        config = self.config(type_name, **settings)
        nothing = self.schema.resource("managed", type_name).block.type.null
        ok(await self.provider.validate("managed", type_name, config))
        planned = ok(await self.provider.plan(type_name, Remote(nothing), config, config, None))
        return ok(await self.provider.apply(type_name, nothing, planned, config, None))

    async def delete(self, type_name, current):
        nothing = self.schema.resource("managed", type_name).block.type.null
        planned = ok(await self.provider.plan(type_name, current, nothing, nothing, None))
        assert ok(await self.provider.apply(type_name, current.value, planned, nothing, None)).value is nothing

    def record_calls(self, monkeypatch):
        """The list that the name of each later call is added to."""
        connection, calls = self.provider._connection, []
        send = connection.call
        monkeypatch.setattr(connection, "call", lambda name, fields: calls.append(name) or send(name, fields))
        return calls

    def stored(self, type_name, remote):
        schema = self.schema.resource("managed", type_name)
        return StoredObject(
            provider=ProviderAddress(source(self.name)),
            attributes=to_json(remote.value, schema.block.type),
            schema_version=schema.version,
            private=remote.private,
            identity=b"" if remote.identity is None else to_json(remote.identity),
            identity_version=schema.identity_version,
        )


class Bench:
    def __init__(self, lab, directory, environment):
        self.directory, self.environment = directory, environment
        self.executables = {source(name): lab.provider(name) for name in NAMES}
        self.cache = lab.scratch / "provider-cache"
        self.builtins = {}

    source = staticmethod(source)
    ok = staticmethod(ok)

    @contextlib.asynccontextmanager
    async def opened(self):
        self.launcher = RecordingLauncher(self.directory, self.environment)
        self.catalog = Catalog(lambda: self.executables, self.launcher, self.cache, self.builtins)
        try:
            async with asyncio.timeout(120):
                yield self.catalog
        finally:
            await self.catalog.close()

    @contextlib.asynccontextmanager
    async def driving(self, name, /, **settings):
        async with self.opened() as catalog:
            schema = await catalog.schema(source(name))
            provider = await catalog.start(source(name))
            config = configuration(schema.configuration(), settings)
            ok(await provider.validate_configuration(config))
            ok(await provider.configure(config))
            yield Driver(name, schema, provider)


@pytest.fixture
def bench(lab, tmp_path, command_env):
    return Bench(lab, tmp_path, command_env)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test in an event loop of its own."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    wanted = pyfuncitem.obj.__code__.co_varnames[: pyfuncitem.obj.__code__.co_argcount]
    asyncio.run(pyfuncitem.obj(*(pyfuncitem.funcargs[name] for name in wanted)))
    return True
