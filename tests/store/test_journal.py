import asyncio
import errno
import json
import os
import random
import tempfile
import time

import pytest
from msgspec.structs import replace

from berm.diagnostics import BermError
from berm.model.state import Intent, Outcome
from berm.store import frames
from berm.store.backends.protocol import LockInfo
from berm.store.comparison import same_content
from berm.store.statefile import decode_state, encode_state
from berm.store.store import StateStore
from tests.store.memory import (
    Memory,
    apply,
    at,
    background_work,
    create,
    creating,
    ids,
    local_store,
    store_things,
    thing,
)

NO_SIDE = [{"has_side": False}, *({"denied": [call]} for call in ("names", "put", "get", "delete"))]


@pytest.fixture
def backend():
    return Memory()


@pytest.fixture
def opened(backend, tmp_path):
    return lambda **options: StateStore(backend, directory=tmp_path, **options)


def written_by_a_peer(backend, remove=(), **things):
    state = decode_state(backend.data, "x")
    state.serial += 1
    state.doubts = {}
    state.objects = {key: value for key, value in state.objects.items() if key not in map(at, remove)}
    state.objects |= {at(name): thing(id) for name, id in things.items()}
    backend.data = encode_state(state)


async def one_made_and_one_open(run):
    await create(run, "a")
    await run.intend(creating("b"))


@pytest.mark.parametrize("has_side", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_a_crash_after_any_write_loses_nothing(seed, has_side, tmp_path):
    """Each crash is a copy of the backend, opened on another machine."""
    chance = random.Random(seed)
    backend = Memory(has_side)
    store = StateStore(backend, directory=tmp_path / "runner", checkpoint_seconds=0.001 * seed)
    store_things(store, old="old", gone="gone")
    apply(store, lambda run: run.intend(creating("earlier")), finish=False)
    live, crashes, moments = {"old"}, [], []
    backend.after_change = lambda: crashes.append((backend.copy(), set(live)))

    async def main():
        start = store.read()
        moments.append(start.copy())
        start.objects[at("moved")] = start.objects.pop(at("gone"))
        run = await store.begin(start)
        moments.append(run.state.copy())

        def record(outcome):
            run.record(outcome)
            moments.append(run.state.copy())

        async def intend(intent):
            moments.append(run.state.copy())
            moments[-1].take(intent)
            await run.intend(intent)

        async def worker(name):
            await intend(creating(name))
            live.add(name)
            await asyncio.sleep(chance.random() / 300)
            record(Outcome(((at(name), thing(name)),), f"create-{name}"))
            if chance.random() < 0.5:
                await intend(Intent(id=f"delete-{name}", address=at(name), action="delete", before=thing(name)))
                live.remove(name)
                record(Outcome(((at(name), None),), f"delete-{name}"))

        await asyncio.gather(*map(worker, "abcdef"))
        await run.finish()
        return run.state

    with store.locked("test"):
        store.expect_run()
        final = asyncio.run(main())
    assert len(crashes) > 2
    for number, (left, alive) in enumerate(crashes):
        elsewhere = StateStore(left, directory=tmp_path / f"elsewhere-{number}")
        found = elsewhere.read()
        assert {*map(at, alive)} <= {*found.objects, *(doubt.address for doubt in found.doubts.values())}
        assert any(same_content(found, moment) for moment in moments)
        store_things(elsewhere)
        assert same_content(elsewhere.read(), found)
    assert same_content(found, final)
    assert list(final.doubts) == ["create-earlier"]


def test_a_finished_run_leaves_only_the_state(backend, opened):
    state = apply(opened(), lambda run: create(run, "a"))
    assert backend.objects == {}
    assert "berm" not in json.loads(backend.data)
    assert (opened().read().serial, ids(opened().read())) == (state.serial, {"a": "a"})


def test_a_run_that_changes_nothing_writes_nothing(backend, opened):
    store_things(opened(), a="1")
    backend.calls.clear()
    assert apply(opened(), lambda run: asyncio.sleep(0)).serial == 1
    assert "write" not in backend.calls


def test_reading_replays_in_memory_only(backend, opened):
    apply(opened(), one_made_and_one_open, finish=False)
    before = backend.copy()
    state = opened().read()
    assert (ids(state), list(state.doubts)) == ({"a": "a"}, ["create-b"])
    assert (backend.data, backend.objects) == (before.data, before.objects)


def test_concurrent_intents_share_a_flush(backend, opened):
    async def steps(run):
        backend.calls.clear()
        await asyncio.gather(*(run.intend(creating(f"a[{index}]")) for index in range(50)))
        assert backend.calls == ["put"]

    apply(opened(), steps)


def test_an_intent_is_synced_before_it_returns_and_an_outcome_is_only_written(tmp_path, monkeypatch):
    async def steps(run):
        await create(run, "first")
        await background_work()
        synced = []
        monkeypatch.setattr("berm.store.files.sync", synced.append)
        await create(run, "a")
        assert len(synced) == 1
        await background_work()
        assert len(synced) == 1
        assert "a" in ids(local_store(tmp_path).read())

    apply(local_store(tmp_path), steps)


def test_a_long_run_is_checkpointed_for_the_peers(backend, opened):
    async def steps(run):
        await create(run, "a")
        while b'"a"' not in backend.data:
            await asyncio.sleep(0.001)

    apply(opened(checkpoint_seconds=0.001), lambda run: asyncio.wait_for(steps(run), 30))


def test_doubts_outlive_every_write_until_they_are_settled(backend, opened):
    apply(opened(), one_made_and_one_open)
    store_things(opened(), c="c")
    written_by_a_peer(backend, d="d")
    apply(opened(), lambda run: create(run, "e"))
    assert list(opened().read().doubts) == ["create-b"]

    async def settle(run):
        run.record(Outcome((), "create-b"))

    apply(opened(), settle, finish=False)
    assert store_things(opened()).doubts == {}
    assert backend.objects == {}


class TestAfterAnotherToolWrote:
    def test_what_was_created_is_added(self, backend, opened):
        apply(opened(), one_made_and_one_open, finish=False)
        written_by_a_peer(backend, theirs="t")
        state = opened().read()
        assert (ids(state), list(state.doubts)) == ({"a": "a", "theirs": "t"}, ["create-b"])

    def test_a_second_object_for_one_address_is_a_doubt(self, backend, opened):
        apply(opened(), lambda run: create(run, "a", "ours"), finish=False)
        written_by_a_peer(backend, a="theirs")
        state = store_things(opened())
        (doubt,) = opened().read().doubts.values()
        assert (ids(state), doubt.address, doubt.planned) == ({"a": "theirs"}, at("a"), thing("ours"))

    @pytest.mark.parametrize("name", ["a", "renamed"])
    def test_an_object_that_it_imported_is_not_added_again(self, backend, opened, name):
        apply(opened(), lambda run: create(run, "a", "ours"), finish=False)
        written_by_a_peer(backend, **{name: "ours"})
        state = opened().read()
        assert (ids(state), state.doubts) == ({name: "ours"}, {})

    def test_nothing_is_overwritten_removed_or_listed_twice(self, backend, opened):
        async def steps(run):
            run.record(Outcome(((at("from"), None), (at("to"), thing("1")))))
            await run.intend(Intent(id="u", address=at("updated"), action="update"))
            run.record(Outcome(((at("updated"), thing("2", changed=True)),), "u"))
            await run.intend(Intent(id="d", address=at("deleted"), action="delete"))
            run.record(Outcome(((at("deleted"), None),), "d"))
            await create(run, "undone")
            run.record(Outcome(((at("undone"), None),)))

        store_things(opened(), **{"from": "1", "updated": "2", "deleted": "3"})
        apply(opened(), steps, finish=False)
        written_by_a_peer(backend, remove=["updated"])
        assert same_content(opened().read(), decode_state(backend.data, "x"))

    def test_what_it_removed_after_a_checkpoint_stays_removed(self, backend, opened):
        async def steps(run):
            await create(run, "a")
            while b'"a"' not in backend.data:
                await asyncio.sleep(0.001)

        apply(opened(checkpoint_seconds=0.001), steps, finish=False)
        written_by_a_peer(backend, remove=["a"])
        assert ids(opened().read()) == {}

    def test_another_lineage_stops_every_command(self, backend, opened):
        apply(opened(), one_made_and_one_open, finish=False)
        backend.data = None
        with pytest.raises(BermError, match="Journal of another state"):
            opened().read()

    def test_a_run_with_no_lock_does_not_overwrite_it(self, backend, opened):
        async def steps(run):
            await create(run, "a")
            written_by_a_peer(backend, theirs="t")

        with pytest.raises(BermError, match="State changed during the command"):
            apply(opened(), steps)
        assert ids(opened().read()) == {"a": "a", "theirs": "t"}


class TestWithoutSideObjects:
    @pytest.mark.parametrize("limits", NO_SIDE, ids=str)
    def test_open_creates_are_in_the_state(self, limits, tmp_path):
        backend = Memory(**limits)
        apply(StateStore(backend, directory=tmp_path / "lost"), one_made_and_one_open, finish=False)
        state = StateStore(backend, directory=tmp_path / "new").read()
        assert (ids(state), list(state.doubts)) == ({"a": "a"}, ["create-b"])

    def test_a_new_dependency_is_in_the_state_before_the_next_call(self, tmp_path):
        backend, writes = Memory(has_side=False), []

        async def updates(run):
            await create(run, "a")
            run.record(Outcome(((at("a"), replace(thing("a"), dependencies=("terraform_data.b",))),)))
            for id in ("first", "second"):
                await run.intend(Intent(id=id, address=at("a"), action="update", before=thing("a")))
                writes.append(backend.data)

        apply(StateStore(backend, directory=tmp_path), updates, finish=False)
        assert json.loads(writes[0])["resources"][0]["instances"][0]["dependencies"] == ["terraform_data.b"]
        assert writes[1] == writes[0]

    def test_the_local_copy_outlives_a_peer_that_drops_the_key(self, tmp_path):
        backend = Memory(has_side=False)
        apply(StateStore(backend, directory=tmp_path), one_made_and_one_open)
        written_by_a_peer(backend)
        assert list(StateStore(backend, directory=tmp_path).read().doubts) == ["create-b"]

    @pytest.mark.parametrize("name", ["tofu", "terraform"])
    def test_the_peers_read_such_a_state(self, name, request, tmp_path):
        backend = Memory(has_side=False)
        apply(StateStore(backend, directory=tmp_path), one_made_and_one_open)
        assert "berm" in json.loads(backend.data)
        (tmp_path / "terraform.tfstate").write_bytes(backend.data)
        assert request.getfixturevalue(name)("state", "list").stdout == "terraform_data.a\n"


class TestFailures:
    def test_no_change_starts_after_a_failed_flush(self, backend, opened):
        async def steps(run):
            await run.intend(creating("a"))
            backend.failing = {"put"}
            for name in "bc":
                with pytest.raises(BermError, match="Connection lost"):
                    await run.intend(creating(name))
                backend.failing = set()
            run.record(Outcome(((at("a"), thing("a")),), "create-a"))

        apply(opened(), steps)
        state = opened().read()
        assert (ids(state), state.doubts, backend.objects) == ({"a": "a"}, {}, {})

    def test_a_cancelled_intent_is_no_doubt(self, opened):
        async def steps(run):
            waiting = asyncio.create_task(run.intend(creating("a")))
            await asyncio.sleep(0)
            waiting.cancel()
            await create(run, "b")

        assert apply(opened(), steps).doubts == {}

    def test_a_lost_connection_leaves_a_state_to_push(self, backend, opened, tmp_path):
        async def steps(run):
            await run.intend(creating("a"))
            backend.failing = {"put", "write", "read"}
            run.record(Outcome(((at("a"), thing("a")),), "create-a"))

        with pytest.raises(BermError, match=r"may lack results.*errored\.tfstate"):
            apply(opened(), steps)
        backend.failing = set()
        assert list(opened().read().doubts) == ["create-a"]
        opened().push((tmp_path / "errored.tfstate").read_bytes())
        state = opened().read()
        assert (ids(state), state.doubts) == ({"a": "a"}, {})

    @pytest.mark.parametrize("call", ["write", "acknowledge", "delete"])
    def test_the_journal_covers_a_failed_last_write(self, backend, opened, tmp_path, call):
        async def steps(run):
            await create(run, "a")
            backend.failing = {call}

        (tmp_path / "errored.tfstate").write_text("earlier")
        if call == "delete":
            apply(opened(), steps)
        else:
            with pytest.raises(BermError, match="journal has every change"):
                apply(opened(), steps)
        backend.failing = set()
        state = store_things(opened())
        assert (ids(state), state.doubts, backend.objects) == ({"a": "a"}, {}, {})
        assert (tmp_path / "errored.tfstate").read_text() == "earlier"

    def test_a_lost_lock(self, backend, opened):
        async def steps(run):
            await run.intend(creating("a"))
            opened().force_unlock(backend.lock_info.id)
            store_things(opened(), theirs="t")
            backend.lock_info = LockInfo(id="another")
            with pytest.raises(BermError, match="State lock lost"):
                await run.intend(creating("b"))
            run.record(Outcome(((at("a"), thing("a")),), "create-a"))

        with pytest.raises(BermError, match="State lock lost"):
            apply(opened(), steps)
        assert backend.lock_info.id == "another"
        assert ids(decode_state(backend.data, "x")) == {"theirs": "t"}
        state = opened().read()
        assert (ids(state), state.doubts) == ({"a": "a", "theirs": "t"}, {})

    def test_a_full_disk(self, tmp_path, monkeypatch):
        write = os.write

        def half_then_full(descriptor, data):
            write(descriptor, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        async def steps(run):
            await one_made_and_one_open(run)
            patch.setattr(tempfile, "tempdir", str(tmp_path))
            patch.setattr(os, "write", half_then_full)
            run.record(Outcome(((at("b"), thing("b")),), "create-b"))
            with pytest.raises(BermError, match="No space left"):
                await run.intend(creating("c"))

        with monkeypatch.context() as patch, pytest.raises(BermError, match=r"(?s)No space left.*may lack results"):
            apply(local_store(tmp_path), steps)
        state = local_store(tmp_path).read()
        assert (ids(state), list(state.doubts)) == ({"a": "a"}, ["create-b"])
        assert sorted(path.name for path in tmp_path.iterdir()) == ["terraform.tfstate", "terraform.tfstate.berm"]


class TestDamage:
    @pytest.fixture
    def journal(self, tmp_path):
        apply(local_store(tmp_path), one_made_and_one_open, finish=False)
        (path,) = (tmp_path / "terraform.tfstate.berm").iterdir()
        assert path.stat().st_mode & 0o777 == 0o600
        return path

    @pytest.mark.parametrize("padding", [b"", b"\0" * 4096])
    def test_a_torn_tail_is_dropped(self, journal, tmp_path, padding):
        whole = journal.read_bytes()
        for size in range(whole.rindex(b"BERM"), len(whole), 7):
            journal.write_bytes(whole[:size] + padding)
            assert list(local_store(tmp_path).read().doubts) == ["create-a"]

    def test_any_changed_byte_is_an_error(self, journal, tmp_path):
        whole = journal.read_bytes()
        for index in range(0, len(whole) - 1, 3):
            journal.write_bytes(whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :])
            with pytest.raises(BermError, match="fails its checksum"):
                local_store(tmp_path).read()

    def test_a_newer_format_is_refused(self, journal, tmp_path, monkeypatch):
        monkeypatch.setattr(frames, "_VERSION", 0)
        with pytest.raises(BermError, match="newer Berm"):
            local_store(tmp_path).read()

    def test_a_missing_segment_is_an_error(self, backend, opened):
        async def steps(run):
            for name in "abc":
                await run.intend(creating(name))

        apply(opened(), steps, finish=False)
        del backend.objects[sorted(backend.objects)[1]]
        with pytest.raises(BermError, match="beside memory://state is incomplete"):
            opened().read()


class TestOverlappedCalls:
    @pytest.mark.parametrize("limits", [{}, *NO_SIDE], ids=str)
    def test_an_early_probe_finds_the_same(self, limits, tmp_path):
        backend = Memory(**limits)
        store = StateStore(backend, directory=tmp_path)

        async def main():
            await (await store.begin(store.read())).intend(creating("a"))

        with store.locked("test"):
            store.expect_run()
            asyncio.run(main())
        assert (b'"berm"' in backend.data) == bool(limits)
        assert list(StateStore(backend, directory=tmp_path / "elsewhere").read().doubts) == ["create-a"]

    def test_nothing_is_left_running_when_the_lock_is_released(self, backend, opened):
        store, found = opened(), []
        backend.unlock = lambda lock_id: found.append((backend.calls[-1], dict(backend.objects)))
        with store.locked("test"):
            store.expect_run()
        assert found == [("delete", {})]

    def test_a_journal_is_gone_before_the_state_moves_on(self, backend, opened):
        """Otherwise a crash could bring back what the later write removed."""
        store, delete, seen = opened(), backend.delete, []

        async def main():
            run = await store.begin(store.read())
            await create(run, "a")
            backend.delete = lambda names: (time.sleep(0.02), delete(names))
            await run.finish()
            return run.state

        with store.locked("test"):
            store.expect_run()
            state = asyncio.run(main())
            state.objects.clear()
            backend.after_change = lambda: seen.append((b'"a"' in backend.data, bool(backend.objects)))
            store.write(state)
        assert ((False, True) in seen, seen[-1]) == (False, (False, False))

    def test_one_listing_serves_the_journals_and_the_history(self, backend, opened):
        for run_id in "abc":
            store = opened(history_limit=2)
            backend.calls.clear()
            with store.locked("test"):
                store.read()
                store.add_history(run_id, b"{}")
            assert backend.calls.count("names") == 1
        assert opened().history_ids() == ["b", "c"]
