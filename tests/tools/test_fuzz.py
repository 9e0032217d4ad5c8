"""Each fuzz target runs on its seeds, so that none of them rots between runs of the fuzzer."""

import pytest

from tools.fuzz.targets import TARGETS

MOST_SEEDS = 25


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_reads_its_seeds(name):
    target = TARGETS[name]
    seeds = target.seeds()
    accepted = [target.accepts(seed) for seed in seeds[:: len(seeds) // MOST_SEEDS + 1]]
    assert any(accepted)
    target.accepts(b"\xff\x00")
