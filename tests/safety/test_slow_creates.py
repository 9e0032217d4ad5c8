"""A create that fails after a long wait, as one that runs into its timeout does, on the simulation's cloud."""

import pytest

from berm.engine.undo import rules
from tests.safety.simulation.cloud import Cloud
from tests.safety.simulation.world import World, load
from tests.store.memory import Memory

MAIN = 'resource "sim_fresh" "slow" {\n  name = "slow"\n  value = "new"\n}\n'


@pytest.mark.parametrize(
    ("threshold", "expected", "objects"),
    [(0, ("kept", "it took over five minutes to make"), 1), (3600, ("removed", ""), 0)],
)
def test_a_failed_create_is_kept_if_it_was_slow(threshold, expected, objects, tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "SLOW_CREATE_SECONDS", threshold)
    configuration = load({"main.tf": MAIN}, tmp_path / "configuration")
    start = World(Cloud(), Memory(), tmp_path, seed=0)
    clean = start.fork()
    clean.apply(configuration)
    world = start.fork({clean.steps.index("create"): "half done"})
    applied = world.apply(configuration)
    assert applied.failed
    [undone] = world.roll_back(configuration, applied.run_id).rollback
    assert ((undone.result, undone.reason), len(world.cloud.objects)) == (expected, objects)
