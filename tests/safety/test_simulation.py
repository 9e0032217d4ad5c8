"""The seeded simulation. `BERM_SIMULATION_SEEDS=FIRST:END` runs other seeds."""

import os
from collections import Counter

from tests.safety.simulation.exploration import Exploration

CHOSEN = os.environ.get("BERM_SIMULATION_SEEDS")
# In 2016 a create-first replacement takes over its own old object.
# In 3034 a rollback gives an object an old dependency back, with nowhere but the state to record that.
SEEDS = range(*map(int, CHOSEN.split(":"))) if CHOSEN else [*range(10), 2016, 3034]


def test_every_failure_and_crash_is_safe(tmp_path, capsys):
    runs = Counter()
    for seed in SEEDS:
        runs += Exploration(seed, tmp_path / str(seed)).explore()
    with capsys.disabled():
        print(f"\nSimulation: {len(SEEDS)} seeds, {runs['failures']} failures and {runs['crashes']} crashes injected")
    assert runs["failures"]
    assert runs["crashes"]
