"""remote-exec and file against a real sshd."""

import asyncio
import random
import subprocess
import sys

import pytest

from berm.diagnostics import BermError
from berm.providers.provisioners.table import find
from berm.values.core import Object
from berm.values.types import STRING

AWKWARD = "it's $(touch made) `touch made`; * é"


async def test_inline_commands_are_one_private_script_that_is_removed(provision, sshd, remote):
    login = sshd.login | {"script_path": f"{remote}/{AWKWARD}%RAND%"}
    inline = ["name=x", "false", "echo $name >&2", "test -t 1 && echo terminal", 'ls -l "$0" | cut -c1-10']
    assert await provision("remote-exec", login, inline=inline) == ["x", "terminal", "-rwx------"]
    assert not list(remote.iterdir())
    assert not (sshd.home / "made").exists()


async def test_scripts_run_in_order_until_one_fails(provision, sshd, tmp_path):
    for name, text in {"a": "#!/bin/cat\nshown", "b": "echo why; exit 4", "c": "echo never"}.items():
        (tmp_path / name).write_text(text)
    assert await provision("remote-exec", sshd.login | {"script_path": "x%RAND%"}, script="c") == ["never"]
    with pytest.raises(BermError, match=r'"/tmp/terraform_\d+\.sh": Process exited with status 4\. Output: why'):
        await provision("remote-exec", sshd.login, scripts=["a", "b", "c"])
    assert provision.lines[-1] == "why"
    assert provision.lines[-2] == "shown"


async def test_a_lost_connection_is_a_failure(provision, sshd, remote):
    inline = [
        "p=$PPID",
        'while [ "$(cat /proc/$p/comm)" = sh ]; do p=$(cut -d" " -f4 /proc/$p/stat); done',
        "kill -9 $p",
    ]
    with pytest.raises(BermError, match="the connection ended before the script did"):
        await provision("remote-exec", sshd.login | {"script_path": f"{remote}/script"}, inline=inline)


async def test_cancelling_ends_the_script(provision, sshd, remote):
    login = sshd.login | {"script_path": f"{remote}/script"}
    task = asyncio.create_task(provision("remote-exec", login, inline=["sh -c 'echo $$; exec sleep 300'", "true"]))
    await provision.until(lambda: provision.lines and provision.lines[-1].isdigit())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await provision.until(lambda: provision.has_ended(provision.lines[-1]))
    assert not list(remote.iterdir())


@pytest.mark.parametrize(
    ("settings", "destination", "expected"),
    [
        ({"content": "é"}, AWKWARD, {AWKWARD: "é"}),
        ({"content": ""}, "", {"tf-file-content": ""}),
        ({"source": "tree/a"}, "copy", {"copy": "1"}),
        ({"source": "tree/a"}, "", {"a": "1"}),
        ({"source": "tree"}, "", {"tree/a": "1", "tree/in/link": "1"}),
        ({"source": "tree"}, "new", {"new/a": "1", "new/in/link": "1"}),
        ({"source": "tree/"}, "", {"a": "1", "in/link": "1"}),
    ],
)
async def test_uploads(provision, sshd, remote, tmp_path, settings, destination, expected):
    (tmp_path / "tree/in").mkdir(parents=True)
    (tmp_path / "tree/a").write_text("1")
    (tmp_path / "tree/in/link").symlink_to("../a")
    await provision("file", sshd.login, destination=f"{remote.name}/{destination}", **settings)
    assert {str(path.relative_to(remote)): path.read_text() for path in remote.rglob("*") if path.is_file()} == expected
    assert not (sshd.home / "made").exists()


async def test_a_large_file_arrives_whole(provision, sshd, remote, tmp_path):
    content = random.Random(1).randbytes(5_000_001)
    (tmp_path / "large").write_bytes(content)
    await provision("file", sshd.login, source="large", destination=str(remote))
    assert (remote / "large").read_bytes() == content


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("file", {"content": "x", "destination": "absent/x"}, "absent/x: No such file or directory"),
        ("file", {"source": "./", "destination": "absent"}, "absent: No such file or directory"),
        ("file", {"source": "absent", "destination": "x"}, "The source absent does not exist"),
        ("file", {"source": "", "destination": "x"}, "may be empty"),
        ("file", {"source": "a", "content": "b", "destination": "x"}, 'exactly one of "source", "content"'),
        ("remote-exec", {}, 'exactly one of "inline", "script", "scripts"'),
        ("remote-exec", {"script": "absent"}, "No such file or directory"),
        ("remote-exec", {"inline": ["true", None]}, "null or empty"),
    ],
)
async def test_failures(provision, sshd, name, settings, message):
    with pytest.raises(BermError, match=message):
        await provision(name, sshd.login, **settings)


async def test_windows_paths(provision, sshd, remote):
    login = sshd.login | {"target_platform": "windows"}
    await provision("file", login, content="x", destination=f"{remote.name}\\a b")
    assert (remote / "a b").read_text() == "x"
    with pytest.raises(BermError, match="a path on Windows cannot hold"):
        await provision("file", login, content="x", destination="%TEMP%")


def test_an_unknown_argument_may_turn_out_null():
    provisioner = find("file")
    provisioner.validate(Object(source=STRING.unknown, content="text", destination=STRING.unknown))


def test_a_missing_extra_is_found_by_validation(monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncssh", None)
    with pytest.raises(BermError, match=r"pip install '\.\[ssh\]'"):
        find("remote-exec").validate(Object(script="a"))


def test_validation_does_not_load_the_ssh_library():
    program = """if True:
        import sys
        from berm.providers.provisioners.table import find
        find("remote-exec").validate({"script": "a"})
        assert "asyncssh" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)
