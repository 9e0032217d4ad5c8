import json
import os
import subprocess
import sys
import threading

import pytest

from berm.diagnostics import BermError
from berm.model.state import State
from berm.store.backends.table import open_backend
from berm.store.store import StateStore
from tests.lab.commands import kill_group
from tests.store.memory import at, ids, local_backend, local_store, store_things, thing


def files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


def test_a_plan_leaves_nothing_behind(tmp_path):
    store = local_store(tmp_path)
    with store.locked("OperationTypePlan"):
        assert store.read() == State()
        info = json.loads((tmp_path / ".terraform.tfstate.lock.info").read_text())
    assert list(info) == ["ID", "Operation", "Info", "Who", "Version", "Created", "Path"]
    assert list(tmp_path.iterdir()) == []


def test_the_backup_is_the_state_from_before_the_command(tmp_path):
    store_things(local_store(tmp_path), a="1")
    assert files(tmp_path) == ["terraform.tfstate"]
    (tmp_path / "terraform.tfstate").chmod(0o644)
    before = (tmp_path / "terraform.tfstate").read_bytes()
    store = local_store(tmp_path)
    with store.locked("test"):
        state = store.read()
        for name in "bc":
            state.objects[at(name)] = thing(name)
            store.write(state)
    assert state.serial == 3
    assert (tmp_path / "terraform.tfstate.backup").read_bytes() == before
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in files(tmp_path)] == [0o600, 0o600]


def test_an_unchanged_state_is_not_written(tmp_path):
    first = store_things(local_store(tmp_path), a="1")
    inode = (tmp_path / "terraform.tfstate").stat().st_ino
    again = store_things(local_store(tmp_path), a="1")
    assert (again.lineage, again.serial) == (first.lineage, 1)
    assert (tmp_path / "terraform.tfstate").stat().st_ino == inode


@pytest.mark.parametrize("content", ["", " \n", '{"version": 4, "ser', "{}"])
def test_a_lost_state_names_its_backup(tmp_path, content):
    store_things(local_store(tmp_path), a="1")
    store_things(local_store(tmp_path), b="2")
    (tmp_path / "terraform.tfstate").write_text(content)
    with pytest.raises(BermError, match=r"terraform\.tfstate\.backup"):
        store_things(local_store(tmp_path), c="3")
    assert (tmp_path / "terraform.tfstate").read_text() == content

    store = local_store(tmp_path)
    backup = (tmp_path / "terraform.tfstate.backup").read_bytes()
    with store.locked("test"):
        store.push(backup, force=True)
    assert ids(store.read()) == {"a": "1"}
    assert (tmp_path / "terraform.tfstate.backup").read_bytes() == backup


def test_a_deleted_state_starts_afresh(tmp_path):
    store_things(local_store(tmp_path), a="1")
    store_things(local_store(tmp_path), b="2")
    (tmp_path / "terraform.tfstate").unlink()
    assert ids(store_things(local_store(tmp_path), c="3")) == {"c": "3"}


def test_a_symbolic_link_stays_one(tmp_path):
    (tmp_path / "terraform.tfstate").symlink_to("shared/real.json")
    store_things(local_store(tmp_path), a="1")
    assert (tmp_path / "terraform.tfstate").is_symlink()
    direct = StateStore(local_backend(tmp_path, path="shared/real.json"), directory=tmp_path)
    assert ids(direct.read()) == {"a": "1"}
    with local_store(tmp_path).locked("test"), pytest.raises(BermError, match="state lock"), direct.locked("test"):
        pass


def test_workspaces(tmp_path, tofu):
    backend = local_backend(tmp_path)
    store_things(local_store(tmp_path, workspace="dev"), a="1")
    tofu("workspace", "new", "by-peer")
    tofu("workspace", "select", "dev")
    assert tofu("state", "list").stdout == "terraform_data.a\n"
    assert backend.workspaces() == ["default", "by-peer", "dev"]
    with pytest.raises(BermError, match="not empty"):
        local_store(tmp_path, workspace="dev").delete_workspace()
    local_store(tmp_path, workspace="dev").delete_workspace(force=True)
    local_store(tmp_path, workspace="by-peer").delete_workspace()
    assert backend.workspaces() == ["default"]


@pytest.mark.parametrize("name", ["", "..", "a/b", "a b"])
def test_bad_workspace_names(tmp_path, name):
    with pytest.raises(BermError, match="Invalid workspace name"):
        local_store(tmp_path, workspace=name)


@pytest.mark.parametrize(
    ("type", "settings", "message"),
    [
        ("consul", {}, 'no "consul" backend'),
        ("local", {"pth": "x"}, 'Did you mean "path"'),
        ("local", {"path": []}, '"path" of the "local" backend is not valid'),
    ],
)
def test_bad_settings(tmp_path, type, settings, message):
    with pytest.raises(BermError, match=message):
        open_backend(type, settings, directory=tmp_path, environment={})


def test_a_folder_in_place_of_the_state(tmp_path):
    (tmp_path / "terraform.tfstate").mkdir()
    with pytest.raises(BermError, match="Is a directory"):
        store_things(local_store(tmp_path))


def test_concurrent_writers_lose_no_update(tmp_path):
    def add(name):
        store = local_store(tmp_path)
        with store.locked("test", timeout=60):
            state = store.read()
            state.objects[at(name)] = thing(name)
            store.write(state)

    threads = [threading.Thread(target=add, args=[name]) for name in "abcdefgh"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(ids(local_store(tmp_path).read())) == list("abcdefgh")


def test_removing_the_file_loses_the_lock(tmp_path):
    store = local_store(tmp_path)
    with store.locked("test"):
        state = store.read()
        (tmp_path / "terraform.tfstate").unlink()
        with pytest.raises(BermError, match="lock lost"):
            store.write(state)


@pytest.mark.parametrize("name", ["tofu", "terraform"])
def test_a_peer_is_locked_out_across_writes_and_reads(name, request, tmp_path):
    peer = request.getfixturevalue(name)
    peer.write('resource "terraform_data" "a" {}')
    store = local_store(tmp_path)
    with store.locked("OperationTypeApply"):
        store.write(State())
        (tmp_path / "terraform.tfstate").read_bytes()
        assert store.lock_holder().id in peer.apply(status=1).stderr
        with pytest.raises(BermError, match="still running"):
            local_store(tmp_path).force_unlock(store.lock_holder().id)
    peer.apply()


@pytest.mark.parametrize("name", ["tofu", "terraform"])
def test_a_peer_that_waited_for_the_lock_sees_the_new_state(name, request, tmp_path):
    peer = request.getfixturevalue(name)
    peer.write('resource "terraform_data" "a" {}\nresource "terraform_data" "b" {}')
    store = local_store(tmp_path)
    with store.locked("test"):
        state = store.read()
        waiting = peer.start("apply", "-auto-approve", "-no-color", "-lock-timeout=60s")
        assert "Acquiring state lock" in waiting.stdout.readline()
        state.objects[at("a")] = thing("from-berm")
        store.write(state)
    assert "1 added" in waiting.communicate(timeout=90)[0]
    assert ids(store.read()).keys() == {"a", "b"}
    assert ids(store.read())["a"] == "from-berm"


def test_a_peer_locks_berm_out(tofu, tmp_path):
    tofu.write('resource "terraform_data" "a" {}')
    with tofu.start("apply", "-no-color", stdin=subprocess.PIPE) as asking:
        try:
            assert any("Do you want" in line for line in asking.stdout)
            with pytest.raises(BermError, match=r"(?s)state lock.*OperationTypeApply"):
                store_things(local_store(tmp_path))
        finally:
            kill_group(asking)
    assert ids(store_things(local_store(tmp_path), b="1")) == {"b": "1"}


KILLED = """
import asyncio, itertools, pathlib
from tests.store.memory import *

async def steps(run):
    async def worker(number):
        for index in itertools.count():
            await create(run, f"w{number}[{index}]")
            print(f"w{number}[{index}]", flush=True)
    await asyncio.gather(*map(worker, range(4)))

apply(local_store(pathlib.Path.cwd(), checkpoint_seconds=0.005), steps)
"""


@pytest.mark.parametrize("after", [1, 60, 700])
def test_kill_9_loses_nothing_silently(tmp_path, request, after):
    env = os.environ | {"PYTHONPATH": str(request.config.rootpath)}
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=tmp_path, env=env, stdout=subprocess.PIPE) as child:
        made = [child.stdout.readline() for _ in range(after)]
        child.kill()
        made += child.stdout.readlines()
    state = store_things(local_store(tmp_path))
    named = {*state.objects, *(doubt.address for doubt in state.doubts.values())}
    assert {at(name.decode()) for name in made if name.endswith(b"\n")} <= named
    assert len(state.doubts) <= 4
    assert not [name for name in files(tmp_path) if "tmp" in name or "lock" in name]
