"""The index gives what trying every target would."""

from itertools import product

from berm.model.addresses import Address, Target
from berm.model.target_index import TargetIndex

KEYS = (None, 0, "k")
STEPS = list(product("ab", KEYS))
MODULES = [(), *product(STEPS), *product(STEPS, STEPS)]


def test_it_agrees_with_contains():
    targets = [*map(Target, MODULES), *(Target(m, "managed", "t", "x", key) for m, key in product(MODULES, KEYS))]
    index = TargetIndex((each, each) for each in targets)
    for module, mode, key in product(MODULES, ("managed", "data"), KEYS):
        address = Address(module, mode, "t", "x", key)
        assert set(index.containing(address)) == {each for each in targets if each.contains(address)}
