"""Provider processes: starting, failing to start, crashing, and never outliving Berm."""

import asyncio
import logging
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from berm.diagnostics import BermError
from berm.model.providers import ProviderLost, Remote
from berm.providers.plugin import launch
from berm.providers.plugin.launch import Launcher
from berm.values.core import NULL
from tests.lab.servers import free_port


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def socket_of(process):
    eventually(lambda: process.greeting)
    return Path(process.greeting.split("|")[3])


def script(bench, text, name="null"):
    path = bench.directory / f"terraform-provider-{name}"
    path.write_text(text)
    path.chmod(0o755)
    bench.executables[bench.source(name)] = path
    return path


def test_launching_imports_nothing_heavy():
    code = "import sys, berm.providers.plugin.launch; print(*{'asyncio', 'grpc', 'msgspec'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"\n"


def test_prelaunch_take_and_close(lab, tmp_path):
    deep = tmp_path / ("long" * 30)
    deep.mkdir()
    launcher = Launcher(tmp_path, {"TMPDIR": str(deep)})
    for name in ("null", "null", "time"):
        launcher.prelaunch(lab.provider(name))
    early = list(launcher._started)
    first, second = launcher.take(lab.provider("null")), launcher.take(lab.provider("null"))
    assert (len(early), first is early[0], second in early) == (2, True, False)
    directories = [socket_of(process).parent for process in (*early, second)]
    assert {stat.S_IMODE(directory.stat().st_mode) for directory in directories} == {0o700}
    assert os.getpgid(first.pid) != os.getpgrp()
    launcher.close()
    assert not any(directory.exists() for directory in directories)
    assert all(process.ended.wait(30) for process in (*early, second))


def test_nothing_is_left_after_kill_9(lab, tmp_path):
    code = """
import sys, threading, time
from berm.providers.plugin.launch import Launcher
launcher = Launcher(".", {})
starter = threading.Thread(target=launcher.prelaunch, args=[sys.argv[1]])
starter.start()
starter.join()
process = launcher.take(sys.argv[1])
while not process.greeting:
    time.sleep(0.01)
print(process.pid, process.greeting.split("|")[3], flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", code, lab.provider("null")], stdout=subprocess.PIPE) as parent:
        pid, socket = parent.stdout.readline().decode().split()
        assert is_running(pid)
        parent.kill()
    eventually(lambda: not is_running(pid))
    assert not Path(socket).parent.exists()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "400,off,off"),
        ({"GOGC": "50", "TF_LOG_SDK": "warn"}, "50,warn,off"),
        ({"TF_LOG": "debug"}, "400,,"),
        ({"TF_LOG": "debug", "TF_LOG_PROVIDER": "off"}, "400,off,off"),
    ],
)
def test_the_users_settings_win(bench, given, expected):
    launcher = Launcher(bench.directory, given)
    process = launcher.take(script(bench, '#!/bin/sh\necho "$GOGC,$TF_LOG_SDK,$TF_LOG_PROVIDER_NULL"'))
    assert process.ended.wait(30)
    assert process.greeting == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#!/bin/sh\necho hello; exec sleep 60", "printed 'hello' in place of a plugin handshake"),
        ("#!/bin/sh\necho libfoo is missing >&2; exit 3", r"(?s)ended before it was ready \(exit code 3\).*libfoo"),
        ("#!/bin/sh\necho '1|4|unix|/nowhere|netrpc'", "speaks plugin protocol 4"),
        ("#!/bin/sh\nprintf partial; exec sleep 60", "was not ready after"),
        ("#!/bin/sh\nexec cat /dev/zero", "in place of a plugin handshake"),
        ("not a program", "could not be started"),
    ],
)
async def test_a_program_that_is_not_a_provider(bench, monkeypatch, text, expected):
    if "partial" in text:
        monkeypatch.setattr(launch, "START_SECONDS", 0.2)
    script(bench, text)
    async with bench.opened() as catalog:
        for _ in range(2):
            with pytest.raises(BermError, match=expected):
                await catalog.schema(bench.source("null"))
        (process,) = bench.launcher.taken
        assert process.ended.wait(30)


async def test_a_provider_that_listens_on_tcp(bench, lab):
    relay = f"""#!{sys.executable}
import asyncio, subprocess
provider = subprocess.Popen([{str(lab.provider("null"))!r}], stdout=subprocess.PIPE, text=True)
path = provider.stdout.readline().split("|")[3]
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
async def serve(reader, writer):
    back, forth = await asyncio.open_unix_connection(path)
    await asyncio.gather(copy(reader, forth), copy(back, writer))
async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(f"1|5|tcp|127.0.0.1:{{server.sockets[0].getsockname()[1]}}|grpc|", flush=True)
    await server.serve_forever()
asyncio.run(main())
"""
    script(bench, relay)
    async with bench.driving("null") as null:
        assert (await null.create("null_resource", triggers={"a": "b"})).value["triggers"] == {"a": "b"}


async def test_a_socket_outside_the_private_directory_is_protected(bench, lab):
    script(bench, f"#!/bin/sh\nunset PLUGIN_UNIX_SOCKET_DIR\nexec '{lab.provider('null')}'")
    async with bench.driving("null"):
        socket = socket_of(bench.launcher.taken[0])
        assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    assert not socket.exists()


@pytest.mark.parametrize("ending", ["killed", "closed"])
async def test_losing_a_provider_in_the_middle_of_a_call(bench, ending):
    async with bench.driving("time") as sleeper:
        config = sleeper.config("time_sleep", create_duration="10m")
        planned = bench.ok(await sleeper.provider.plan("time_sleep", Remote(), config, config, None))
        call = asyncio.create_task(sleeper.provider.apply("time_sleep", NULL, planned, config, None))
        await asyncio.sleep(0.05)
        if ending == "killed":
            os.kill(bench.launcher.taken[0].pid, signal.SIGKILL)
        else:
            await sleeper.provider.close()
        with pytest.raises(ProviderLost, match=r'"time" ended.* before it answered ApplyResourceChange'):
            await call
        with pytest.raises(ProviderLost):
            await sleeper.provider.read("time_sleep", planned, None)
        await sleeper.provider.stop()


async def test_a_panic_is_shown(bench):
    async with bench.driving("random") as random:
        with pytest.raises(ProviderLost, match=r"(?s)exit code 2.*panic: .*goroutine \d+.*\.go:\d+"):
            await random.create("random_id", byte_length=2**62)


async def test_logs_are_passed_on_only_when_asked_for(bench, caplog):
    caplog.set_level(logging.DEBUG, "berm.provider")
    for asked in (False, True):
        bench.environment |= {"TF_LOG": "trace"} if asked else {}
        async with bench.driving("null"):
            pass
        assert bench.launcher.taken[0].ended.wait(30)
        assert any("Received request" in record.message for record in caplog.records) is asked


def test_a_run_is_silent_and_ignores_proxies(lab, tmp_path):
    code = """
import asyncio, os, pathlib, subprocess, sys
from berm.model.addresses import ProviderSource
from berm.providers.catalog import Catalog
from berm.providers.plugin.launch import Launcher
async def main():
    null = ProviderSource("a", "b", "null")
    catalog = Catalog({null: pathlib.Path(sys.argv[1])}, Launcher(".", os.environ), pathlib.Path("cache"), {})
    provider = await catalog.start(null)
    print((await provider.configure((await catalog.schema(null)).configuration().empty)).failed)
    subprocess.run(["true"], preexec_fn=os.getpid)
    await catalog.close()
for _ in range(3):
    asyncio.run(main())
"""
    proxies = dict.fromkeys(("grpc_proxy", "https_proxy", "http_proxy"), f"http://127.0.0.1:{free_port()}")
    command = [sys.executable, "-c", code, lab.provider("null")]
    done = subprocess.run(command, cwd=tmp_path, env=lab.environment() | proxies, capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"False\n" * 3, b"")


async def test_closing_does_not_wait_for_a_hung_provider(bench):
    async with bench.driving("null") as null:
        (process,) = bench.launcher.taken
        os.kill(process.pid, signal.SIGSTOP)
        await asyncio.wait_for(null.provider.close(), 20)
        assert process.ended.wait(30)
