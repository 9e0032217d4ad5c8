"""A utility provider's process is replaced as it works, and nobody can tell."""

import asyncio

import pytest

from berm.model.addresses import ProviderSource
from berm.providers.plugin import relay
from berm.values.core import Object


@pytest.fixture(autouse=True)
def few_calls_per_process(monkeypatch):
    monkeypatch.setattr(relay, "CALLS_PER_PROCESS", 10)


def running(bench):
    return [process for process in bench.launcher.taken if not process.closed]


async def work_until(condition, driver, type_name="random_integer", **settings):
    while not condition():
        await driver.create(type_name, **settings)


async def test_work_goes_on_in_fresh_processes(bench):
    async with bench.driving("random") as random:
        number = 0
        while len(bench.launcher.taken) < 4 or not bench.launcher.taken[1].closed:
            numbers = list(range(number, number := number + 10))
            made = await asyncio.gather(*(random.create("random_integer", min=each, max=each) for each in numbers))
            assert [each.value["result"] for each in made] == numbers
    assert running(bench) == []


async def test_a_process_lives_until_it_has_answered_and_is_stopped_with_the_others(bench):
    async with bench.driving("time") as time:
        sleeping = asyncio.create_task(time.create("time_sleep", create_duration="10m"))
        await work_until(lambda: sum(each.closed for each in bench.launcher.taken) > 1, time, "time_static")
        assert not sleeping.done()
        await time.provider.stop()
        with pytest.raises(AssertionError, match="context canceled"):
            await sleeping


async def test_a_fresh_process_is_configured_like_the_first(bench, monkeypatch):
    configured = []
    send = relay.Connection.call

    def noting(connection, name, fields):
        if name == "ConfigureProvider":
            configured.append((connection.process, fields))
        return send(connection, name, fields)

    monkeypatch.setattr(relay.Connection, "call", noting)
    async with bench.driving("tls", proxy=[{"from_env": False}]) as tls:
        await work_until(lambda: bench.launcher.taken[0].closed, tls, "tls_private_key", algorithm="ED25519")
        assert configured[:2] == [(process, configured[0][1]) for process in bench.launcher.taken[:2]]


async def test_the_process_stays_if_no_other_starts(bench):
    link = bench.directory / "terraform-provider-random"
    link.symlink_to(bench.executables[bench.source("random")])
    bench.executables[bench.source("random")] = link
    async with bench.driving("random") as random:
        link.unlink()
        await work_until(lambda: len(bench.launcher.taken) > 2, random, min=1, max=2)
        assert running(bench) == bench.launcher.taken[:1]


async def test_a_strangers_provider_keeps_its_process(bench):
    stranger = ProviderSource("registry.terraform.io", "example", "random")
    bench.executables[stranger] = bench.executables[bench.source("random")]
    async with bench.opened() as catalog:
        block = (await catalog.schema(stranger)).resource("managed", "random_pet").block
        provider = await catalog.start(stranger)
        for length in range(1, 50):
            assert not (await provider.validate("managed", "random_pet", Object(block.empty, length=length))).failed
        assert len(bench.launcher.taken) == 1
