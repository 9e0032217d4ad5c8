"""What every backend must do, seen through the store."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.store.backends.conftest import PLACES
from tests.store.backends.places import failure, lock_briefly
from tests.store.memory import apply, at, create, creating, ids, local_store, store_things, thing


def all_but(*names):
    return pytest.mark.parametrize("place", [name for name in PLACES if name not in names], indirect=True)


def test_a_state_is_read_as_it_was_written(place):
    assert (place.store().pull(), place.backend().workspaces()) == (b"", ["default"])
    first = store_things(place.store(), a="é 100% 'quoted' \\ 😀")
    second = store_things(place.store(), b="2")
    found = place.store().read()
    assert ids(found) == {"a": "é 100% 'quoted' \\ 😀", "b": "2"}
    assert (found.lineage, found.serial) == (first.lineage, second.serial) == (first.lineage, 2)


@all_but("http")
def test_workspaces_are_apart(place):
    for name in ("prod", "default", "dev-1", "dev"):
        store_things(place.store(name), a=name)
        place.store(name).add_history(name, b"document")
    if place.type != "local":
        lock_briefly(place.store("never-written"))
    assert place.backend().workspaces() == ["default", "dev", "dev-1", "prod"]
    with place.store("dev").locked("one"):
        lock_briefly(place.store("prod"))
    assert "not empty" in failure(place.store("dev").delete_workspace)
    place.store("dev").delete_workspace(force=True)
    assert place.backend().workspaces() == ["default", "dev-1", "prod"]
    assert (place.store("dev").pull(), place.store("dev").history_ids()) == (b"", [])
    for name in ("default", "dev-1"):
        assert (ids(place.store(name).read()), place.store(name).history_ids()) == ({"a": name}, [name])


def test_a_lock_excludes_others_before_and_after_the_first_write(place):
    first, second = place.store(), place.store()
    with first.locked("OperationTypeApply"):
        assert "Error acquiring the state lock" in failure(lock_briefly, second)
        first.write(first.read())
        assert "Who:" in failure(lock_briefly, second)
        first.check_lock()
    assert second.lock_holder() is None
    lock_briefly(second)


def test_the_lock_of_a_dead_process_is_taken_over(place):
    with place.locking_process() as process:
        assert "is locked by another command" in failure(lock_briefly, place.store())
        process.kill()
    lock_briefly(place.store(), timeout=10)


def held_id(place):
    return failure(lock_briefly, place.store()).partition("force-unlock ")[2].partition("`")[0]


@all_but("local", "pg")
def test_force_unlock_needs_the_id(place):
    with place.store().locked("held"):
        lock_id = held_id(place)
        assert "does not have the id" in failure(place.store().force_unlock, "12345678-0000-0000-0000-000000000000")
        assert held_id(place) == lock_id
        place.store().force_unlock(lock_id)
        lock_briefly(place.store())


def test_force_unlock_says_when_there_is_no_lock(place):
    assert "is not locked" in failure(place.store().force_unlock, "12345678-0000-0000-0000-000000000000")
    lock_briefly(place.store())


def test_a_copy_has_the_history_and_notes_of_its_source_alone(place, tmp_path):
    source, destination = local_store(tmp_path / "source"), place.store()
    for store, name in ((source, "kept"), (destination, "overwritten")):
        store_things(store, **{name: "1"})
        store.add_history(name, name.encode())
        store.write_note(name, b"note")
    with destination.locked("copy"):
        destination.copy_from(source)
    assert (ids(destination.read()), destination.history_ids()) == ({"kept": "1"}, ["kept"])
    assert destination.read_history("kept") == b"kept"
    assert [destination.read_note(name) for name in ("kept", "overwritten")] == [b"note", None]


@pytest.mark.parametrize("place", ["local", "pg"], indirect=True)
def test_a_lock_that_ends_with_its_holder_cannot_be_forced(place):
    with place.store().locked("held"):
        assert "still running" in failure(place.store().force_unlock, held_id(place))


def break_lock(place):
    if place.type == "local":
        path = place.folder / "shared.tfstate"
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content)
    elif place.type == "pg":
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        place.server.sql(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE {others}")
    else:
        place.store().force_unlock(held_id(place))


def test_a_lost_lock_overwrites_nothing_and_leaves_the_next_lock_alone(place):
    loser, winner = place.store(), place.store()
    store_things(loser, a="1")
    loser_lock = loser.locked("loser")
    loser_lock.__enter__()
    state = loser.read()
    break_lock(place)
    store_things(winner, b="2")
    with winner.locked("winner"):
        state.objects[at("c")] = thing("3")
        assert ("changed during" if place.type == "http" else "lock lost") in failure(loser.write, state)
        loser_lock.__exit__(None, None, None)
        assert "is locked" in failure(lock_briefly, place.store())
    assert ids(place.store().read()) == {"a": "1", "b": "2"}


@all_but("local", "http")
@pytest.mark.parametrize("existing", [None, b'{"first": 1}'])
def test_a_write_replaces_only_what_was_read(place, existing):
    slow, quick = (place.backend().slot("default") for _ in range(2))
    if existing:
        quick.write(existing)
    assert slow.read() == existing
    quick.write(b'{"quick": 1}')
    assert "changed during the command" in failure(slow.write, b'{"slow": 1}')
    assert slow.read() == b'{"quick": 1}'


def test_another_machine_takes_up_a_crashed_run(place):
    async def steps(run):
        for name in "abcde":
            await create(run, name)
        await asyncio.gather(run.intend(creating("f")), run.intend(creating("g")))

    apply(place.store(), steps, finish=False)
    state = store_things(place.store(), h="h")
    for found in (state, place.store().read()):
        assert ids(found) == {name: name for name in "abcdeh"}
        assert set(found.doubts) == {"create-f", "create-g"}


@all_but("http")
def test_history_is_shared_and_a_finished_run_leaves_nothing_else(place):
    store = place.store()
    apply(store, lambda run: create(run, "a"))
    document = random.Random(0).randbytes(1_200_000)
    for number in range(22):
        store.add_history(f"run-{number:02}", document if number in (0, 21) else b"")
    other = place.store()
    assert other.history_ids() == [f"run-{number:02}" for number in range(2, 22)]
    assert (other.read_history("run-21"), other.read_history("run-20")) == (document, b"")
    assert len(place.backend().slot("default").side.names()) == 20


def test_eight_runs_at_once_lose_no_update(place):
    def add(name):
        store = place.store()
        with store.locked("add", timeout=120):
            state = store.read()
            state.objects[at(name)] = thing(name)
            store.write(state)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, "abcdefgh"))
    state = place.store().read()
    assert (ids(state), state.serial) == ({name: name for name in "abcdefgh"}, 8)
