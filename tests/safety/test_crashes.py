"""Applies that are killed, or lose their disk, connection or lock. `BERM_KILLS` is the number of kills per backend."""

import itertools
import os
import random
import threading

import psutil
import pytest

from tests.safety.stage import BACKENDS, BUCKET, KEY, UNAVAILABLE, WINDOW, Front, Stage

KILLS = int(os.environ.get("BERM_KILLS", "2"))


@pytest.fixture
def stage(request, berm, moto):
    database = request.getfixturevalue("postgres") if request.param == "pg" else None
    with Front(moto) as front:
        yield Stage(berm, moto, front, request.param, database)


def at_second_vpc(event):
    """A watcher that calls `event` once, while the second VPC is being made."""
    numbers = itertools.count(1)

    def watch(request):
        if b"Action=CreateVpc&" in request.body and next(numbers) == 2:
            event()

    return watch


@pytest.mark.parametrize("stage", BACKENDS, indirect=True)
def test_kill_at_random_moments(stage, request, capsys):
    moments = random.Random(request.node.name)
    kills = asked = 0
    requests = 50
    while kills < KILLS:
        numbers, chosen, delay = itertools.count(), moments.randrange(requests), moments.uniform(0, 0.05)
        timer = threading.Timer(delay, lambda: stage.process.kill())

        def watch(request, numbers=numbers, chosen=chosen, timer=timer):
            if next(numbers) == chosen:
                timer.start()

        status, output = stage.apply(watch)
        timer.cancel()
        assert status in (0, -9), output
        if status == 0:
            requests = next(numbers)
        else:
            kills, requests = kills + 1, requests + 2
            stage.change_machine()
            asked += stage.check_and_recover()
        # Half of the names stay, so that what was cut off is tried again.
        stage.first += WINDOW // 2 * (status == 0 or kills % 2)
    stage.check_converges()
    with capsys.disabled():
        print(f"\n{request.node.name}: {kills} kills, {asked} creates settled with berm recover")


@pytest.mark.parametrize("stage", ["local"], indirect=True)
def test_a_create_in_doubt_stops_the_next_apply_until_it_is_recovered(stage):
    stage.apply(at_second_vpc(lambda: stage.process.kill()))
    refusal = stage.berm.apply(status=1).stderr
    assert "A create is in doubt" in refusal
    assert 'cidr_block is "10.0.0.0/16"' in refusal
    ids = {name: id for type_name, name, id in stage.live() if type_name == "aws_vpc"}
    for name in (f"n{number}" for number in range(WINDOW)):
        address = f'aws_vpc.each["{name}"]'
        if f"berm recover '{address}' ID" in refusal:
            stage.berm("recover", *((address, ids[name]) if name in ids else ("-absent", address)))
    stage.check_converges()
    assert set(ids.values()) <= {id for _, _, id in stage.live()}


@pytest.mark.parametrize("stage", ["s3"], indirect=True)
def test_sigterm_lets_running_calls_finish_and_starts_no_more(stage):
    status, output = stage.apply(at_second_vpc(lambda: stage.process.terminate()))
    assert (status, "Operation cancelled" in output) == (1, True), output
    assert 2 <= len(stage.live()) < 2 * WINDOW
    assert stage.check_and_recover() == 0
    keys = [each["Key"] for each in stage.moto.client("s3").list_objects_v2(Bucket=BUCKET)["Contents"]]
    assert [key for key in keys if "history" not in key] == [KEY]


def full_disk(stage):
    return at_second_vpc(lambda: psutil.Process(stage.process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0)))


def lost_connection(stage):
    if stage.database:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        return at_second_vpc(
            lambda: stage.database.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        )
    is_cut = threading.Event()
    watch = at_second_vpc(is_cut.set)
    return lambda request: UNAVAILABLE if is_cut.is_set() and request.path != "/" else watch(request)


def lost_lock(stage):
    s3 = stage.moto.client("s3")
    return at_second_vpc(lambda: s3.delete_object(Bucket=BUCKET, Key=f"{KEY}.tflock"))


@pytest.mark.parametrize(
    ("stage", "mishap"),
    [("local", full_disk), ("s3", lost_connection), ("pg", lost_connection), ("s3", lost_lock)],
    indirect=["stage"],
)
def test_losing_the_store_loses_nothing(stage, mishap):
    status, output = stage.apply(mishap(stage))
    assert (status, "Failed to save state" in output, "Traceback" in output) == (1, True, False), output
    assert "Rollback" not in output
    assert len(stage.live()) < 2 * WINDOW
    stage.change_machine()
    stage.check_and_recover()
    stage.check_converges()
