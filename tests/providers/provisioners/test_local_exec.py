"""local-exec with real commands."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from berm.diagnostics import BermError
from berm.providers.provisioners.table import find
from berm.providers.provisioners.transcript import MAX_LINE


def test_an_unknown_name_finds_nothing():
    assert find("chef") is None


async def test_both_streams_arrive_as_lines(provision):
    lines = await provision("local-exec", command=r"echo a; echo b >&2; printf 'c\r\n\377d'")
    assert lines == [
        r"""Executing: ["/bin/sh" "-c" "echo a; echo b >&2; printf 'c\\r\\n\\377d'"]""",
        "a",
        "b",
        "c",
        "\ufffdd",
    ]


async def test_every_argument(provision, tmp_path):
    (tmp_path / "inner").mkdir()
    lines = await provision(
        "local-exec",
        command="import os; print(os.getcwd(), os.environ['NAME'], os.environ['LANG'], 'UNSET' in os.environ)",
        interpreter=[sys.executable, "-c"],
        working_dir="inner",
        environment={"NAME": "$x", "UNSET": None},
        quiet=True,
    )
    assert lines == ["local-exec: Executing: Suppressed by quiet=true", f"{tmp_path}/inner $x C.UTF-8 False"]


async def test_an_endless_line_comes_in_pieces(provision):
    _, *pieces = await provision("local-exec", command=f"head -c {3 * MAX_LINE} /dev/zero")
    assert sum(map(len, pieces)) == 3 * MAX_LINE
    assert max(map(len, pieces)) < 2 * MAX_LINE


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "seq 200; exit 3"}, r"exit status 3\. Output: 151\n152\n(.|\n)*200$"),
        ({"command": "kill -s KILL $$"}, "signal: Killed"),
        ({"command": ""}, "must not be empty"),
        ({"command": "true", "working_dir": "absent"}, "No such file or directory: .*absent"),
        ({"command": "true", "interpreter": ["no-such-shell"]}, "No such file or directory: 'no-such-shell'"),
        ({"command": "true", "environment": {"a=b": "c"}}, "illegal environment variable name"),
    ],
)
async def test_failures(provision, settings, message):
    with pytest.raises(BermError, match=message):
        await provision("local-exec", **settings)


@pytest.mark.parametrize("trap", ["", "trap '' TERM;"])
async def test_cancelling_ends_the_command_and_its_children(provision, trap):
    task = asyncio.create_task(provision("local-exec", command=f"{trap} sleep 300 & echo $!; wait"))
    await provision.until(lambda: len(provision.lines) == 2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await provision.until(lambda: provision.has_ended(provision.lines[1]))


async def test_a_finished_command_may_leave_a_daemon(provision):
    _, pid = await provision("local-exec", command="sleep 300 >/dev/null 2>&1 & echo $!")
    assert not provision.has_ended(pid)
    os.kill(int(pid), signal.SIGKILL)


async def test_a_command_does_not_outlive_a_killed_berm(provision):
    program = """if True:
        import asyncio
        from berm.providers.provisioners.table import find
        asyncio.run(find("local-exec").run({"command": "sleep 300 & echo $!; wait"}, None, print))
    """
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE) as berm:
        berm.stdout.readline()
        pid = berm.stdout.readline()
        berm.kill()
    await provision.until(lambda: provision.has_ended(pid))
