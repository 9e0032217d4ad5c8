import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from berm.diagnostics import BermError
from berm.store.backends.protocol import LockInfo
from berm.store.journal import new_run_id
from berm.store.store import StateStore
from tests.store.memory import Memory, apply, create, creating, ids, local_store, store_things


@pytest.fixture
def backend():
    return Memory()


@pytest.fixture
def store(backend, tmp_path):
    return StateStore(backend, directory=tmp_path)


@pytest.fixture
def own_lock(backend, store):
    with store.locked("test"):
        return backend.lock_info


@pytest.fixture
def dead_lock(own_lock):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    return replace(own_lock, info=own_lock.info.replace(f"pid={os.getpid()}", f"pid={ended.pid}"))


def test_a_dead_holder_is_taken_over(backend, store, dead_lock, own_lock):
    with_reused_pid = replace(own_lock, info=own_lock.info.replace("start=", "start=1"))
    for lock in (dead_lock, with_reused_pid):
        backend.lock_info = lock
        with store.locked("test"):
            assert backend.lock_info.id != lock.id
        assert backend.lock_info is None


@pytest.mark.parametrize("field", ["host=", "boot=", "pidns=", "berm", "pid="])
def test_a_holder_that_is_not_provably_dead_is_respected(backend, store, dead_lock, field):
    backend.lock_info = replace(dead_lock, info=dead_lock.info.replace(field, field + "x"))
    with pytest.raises(BermError, match=f"berm force-unlock {dead_lock.id}"), store.locked("test"):
        pass


def test_waiting_for_a_living_holder(backend, store, own_lock):
    backend.lock_info = own_lock
    seen = []
    with pytest.raises(BermError, match="state lock"), store.locked("test", 0.15, seen.append):
        pass
    assert seen == [own_lock]
    with store.locked("test", 60, lambda holder: backend.unlock(holder.id)):
        assert backend.lock_info != own_lock


def test_force_unlock_needs_the_id(backend, store):
    backend.lock_info = LockInfo(id="right")
    with pytest.raises(BermError, match='does not have the id "wrong"'):
        store.force_unlock("wrong")
    store.force_unlock("right")
    assert store.lock_holder() is None


def test_a_state_read_before_the_lock_is_not_written_over_a_newer_one(backend, store, tmp_path):
    state = store.read()
    store_things(StateStore(backend, directory=tmp_path), a="1")
    with store.locked("test"), pytest.raises(BermError, match="State changed"):
        store.write(state)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"lineage": "other"}, "unrelated"), ({"serial": 1}, "is newer"), ({"serial": 2}, "same serial")],
)
def test_push_must_continue_the_stored_state(store, changes, message):
    store_things(store, a="1")
    store_things(store, b="2")
    pushed = json.loads(store.pull()) | {"resources": []} | changes
    with pytest.raises(BermError, match=message):
        store.push(json.dumps(pushed).encode())
    assert len(store.read().objects) == 2
    store.push(json.dumps(pushed).encode(), force=True)
    state = store.read()
    assert (state.objects, state.serial, state.lineage) == ({}, 3, pushed["lineage"])


def test_pull_and_push_move_a_crashed_run_to_another_backend(store, tmp_path):
    async def steps(run):
        await create(run, "a")
        await run.intend(creating("b"))

    assert store.pull() == b""
    lineage = apply(store, steps, finish=False).lineage
    local_store(tmp_path).push(store.pull())
    state = local_store(tmp_path).read()
    assert (state.lineage, ids(state), list(state.doubts)) == (lineage, {"a": "a"}, ["create-b"])


@pytest.mark.parametrize("limits", [{}, {"has_side": False}, {"denied": ["put"]}], ids=str)
def test_history_keeps_the_last_entries(limits, tmp_path):
    backend = Memory(**limits)
    store = StateStore(backend, directory=tmp_path, history_limit=3)
    run_ids = [f"{new_run_id()}-{number}" for number in range(5)]
    for run_id in run_ids:
        store.add_history(run_id, run_id.encode() + b"\0")
    assert store.history_ids() == run_ids[2:]
    assert store.read_history(run_ids[2]) == run_ids[2].encode() + b"\0"
    assert len(backend.objects) == (0 if limits else 3)
    with pytest.raises(BermError, match="No such apply"):
        store.read_history("../" + run_ids[0])


def test_damaged_history(backend, store):
    store.add_history("a", b"document")
    backend.objects["history/a"] = backend.objects["history/a"][:-3]
    with pytest.raises(BermError, match="history entry a beside"):
        store.read_history("a")
