"""A colleague on OpenTofu or Terraform shares each backend with Berm: its state, its workspaces and its lock."""

import contextlib
import re
import subprocess

import pytest

from tests.lab.commands import kill_group
from tests.store.backends.conftest import PLACES
from tests.store.backends.places import failure, lock_briefly
from tests.store.memory import apply, at, create, ids, store_things

RESOURCE = 'resource "terraform_data" "theirs" {}\n'
pytestmark = pytest.mark.parametrize("place", [name for name in PLACES if name != "local"], indirect=True)


@pytest.fixture(params=["tofu", "terraform"])
def peer(request, place):
    command = place.configure(request.getfixturevalue(request.param), RESOURCE)
    command.timeout = 60
    command.init()
    return command


@contextlib.contextmanager
def waiting_for_approval(peer):
    with peer.start("apply", "-no-color", stdin=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            assert any("Only 'yes'" in line for line in process.stdout)
            yield process
        finally:
            kill_group(process)


def test_state_and_lock_are_shared(place, peer):
    store = place.store()
    with waiting_for_approval(peer) as process:
        assert "Who:" in failure(lock_briefly, store)
        process.communicate("yes\n")
    assert list(store.read().objects) == [at("theirs")]

    with store.locked("OperationTypeApply"):
        state = store.read()
        state.objects[at("ours")] = state.objects[at("theirs")]
        store.write(state)
        refusal = peer.plan(status=1).stderr
        assert "Error acquiring the state lock" in refusal
        assert place.type == "pg" or "berm pid=" in refusal
    assert "terraform_data.ours: Destruction complete" in peer.apply().stdout
    assert list(ids(store.read())) == ["theirs"]

    if place.type == "http":
        return
    peer("workspace", "new", "made-by-peer")
    for name in ("default", "made-by-berm"):
        store_things(place.store(name), a="a")
        place.store(name).add_history("run", b"document")
        apply(place.store(name), lambda run: create(run, "unfinished"), finish=False)
    listed = re.findall(r"(?m)^[* ] (\S+)$", peer("workspace", "list").stdout)
    assert listed == place.backend().workspaces() == ["default", "made-by-berm", "made-by-peer"]
    assert peer("state", "list", env={"TF_WORKSPACE": "made-by-berm"}).stdout == "terraform_data.a\n"

    if place.type == "pg":
        return
    store = place.store("made-by-peer")
    with waiting_for_approval(peer):
        pass
    store.force_unlock(store.lock_holder().id)
    with store.locked("left behind"):
        peer("force-unlock", "-force", store.lock_holder().id)
        assert "lock lost" in failure(store.check_lock)
