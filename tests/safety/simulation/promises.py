"""What must hold after any failure, judged by the cloud itself and never by Berm's own records of it."""

from msgspec.structs import replace

from tests.safety.simulation.cloud import NAMED, SETTINGS
from tests.safety.simulation.world import attributes

_PUT_BACK = (None, "restored", "removed")


class Picture:
    """A world at one moment."""

    def __init__(self, world, state=None):
        state = state or world.fork().state()
        self.cloud = dict(world.cloud.objects)
        self.stored = {address: attributes(stored) for address, stored in state.objects.items()}
        self.tainted = {address for address, stored in state.objects.items() if stored.tainted}
        self.doubts = [intent for intent in state.doubts.values() if intent.action == "create"]
        self.tracked = {values["id"] for values in self.stored.values()}
        self.key = repr(
            (
                sorted(self.cloud.items()),
                sorted(repr((a.with_deposed("old" * bool(a.deposed)), o)) for a, o in state.objects.items()),
                sorted(repr(replace(intent, id="")) for intent in state.doubts.values()),
            )
        )

    def live(self, address):
        values = self.stored.get(address)
        return values if values is None or address.type == "sim_random" else self.cloud.get(values["id"])

    def candidates(self, intent):
        """What a person would find, looking for a doubted create by the planned values that Berm shows."""
        planned = attributes(intent.planned)
        return [
            id
            for id, found in self.cloud.items()
            if id not in self.tracked and all(found[name] == planned[name] for name in ("name", "parent", "value"))
        ]

    def untracked(self):
        return self.cloud.keys() - self.tracked - {id for intent in self.doubts for id in self.candidates(intent)}


def check_nothing_lost(before, now, world):
    foreign = before.untracked()
    assert now.untracked() <= foreign, f"untracked and unnamed: {now.untracked() - foreign}"
    existed = {found["born"] for found in before.cloud.values()}
    wrecked = [gone["id"] for gone in world.deleted_by_undo if gone["born"] in existed]
    assert not wrecked, f"an undo deleted what existed before: {wrecked}"
    pets = [gone["id"] for gone in world.deleted_by_undo if gone["type"] == "sim_pet"]
    assert world.deletes_kept or not pets, f"an undo deleted a pet: {pets}"


def check_untouched(before, now):
    """For a failure after which Berm saw nothing to roll back."""
    for address in before.stored:
        was = before.live(address)
        assert not was or was in (now.cloud.get(was["id"]), *now.stored.values()), f"{address} changed, and stays so"


def check_report(before, now, undone, moves):
    """Whatever is called restored, or is not listed, is as it began. `moves` gives each moved address's earlier one."""

    def original(address):
        return moves.get(address.with_deposed(""), address.with_deposed(""))

    results = {original(each.address): each.result for each in undone if each.result not in _PUT_BACK}
    results = {original(each.address): each.result for each in undone} | results
    current = {original(address): address for address in now.stored if not address.deposed}
    new_ids = {old["id"]: now.stored[current[a]]["id"] for a, old in before.stored.items() if a in current}
    waiting = [values["id"] for address, values in now.stored.items() if address.deposed]
    for address in {*before.stored, *map(original, now.stored)}:
        result = results.get(address)
        if result not in _PUT_BACK:
            continue
        was, found = before.live(address), now.live(current.get(address))
        said = f"{address} is {result or 'not listed'}, but was {was} and is {found}"
        assert bool(was) == bool(found), said
        assert not any(each.deposed and original(each) == address for each in now.stored), f"{address} is still deposed"
        if not was:
            continue
        assert (address in before.tainted) == (current[address] in now.tainted), f"{address} is tainted"
        for name in (*SETTINGS, "password"):
            old = was.get(name)
            allowed = [old]
            if name in ("parent", "link") and old:
                still_there = old in now.cloud or old not in before.cloud
                allowed = [new_ids.get(old, old), *waiting] + [old] * (
                    still_there or not result or address.type == "sim_random"
                )
            assert found.get(name) in allowed, said
        if address.type == "sim_pet":
            assert found["born"] == was["born"], f"{address} has lost its data"
    for id in before.untracked() & now.untracked():
        assert now.cloud[id] == before.cloud[id], f"{id} was someone else's, and is changed"


def check_upstream(before, now, excused):
    """A new value that something still holds is still known where it came from."""
    old = {values.get(name) for values in (*before.cloud.values(), *before.stored.values()) for name in _HELD}
    sources = {values["value"] for values in (*now.cloud.values(), *now.stored.values())}
    for id, found in now.cloud.items():
        for name in _HELD[1:]:
            assert found.get(name) in {None, *old, *sources, *excused}, (
                f"{id} keeps the {name} {found[name]}, which is lost"
            )


_HELD = ("value", "feed", "password")


def recover(world, configuration, state):
    doubts = [intent for intent in state.doubts.values() if intent.action == "create"]
    for intent in doubts:
        found = next(iter(Picture(world).candidates(intent)), None)
        world.recover(configuration, intent.address.with_deposed(""), found)
    return doubts


def check_converges(before, world, configuration):
    """Does what a person would: answers `berm recover`, and applies again."""
    plan = world.plan(configuration)
    if recover(world, configuration, plan.prior):
        plan = None
    if _untaint_unreplaceable(world, configuration, plan):
        plan = None
    applied = world.apply(configuration, plan)
    assert not applied.failed, f"the next apply fails: {[str(each) for each in applied.diagnostics]}"
    left = [f"{c.action} {c.address}" for c in world.plan(configuration).changes if c.action != "no-op"]
    assert not left, f"the next apply leaves {left}"
    now = Picture(world)
    assert not now.doubts
    assert now.untracked() <= before.untracked(), f"duplicated: {now.untracked() - before.untracked()}"
    assert len(now.tracked) == len(now.stored), "two addresses have one object"


def _untaint_unreplaceable(world, configuration, plan):
    """With any tool, an object that has a fixed name cannot be made before the tainted one is gone."""
    plan = plan or world.plan(configuration)
    stuck = [
        change.address
        for change in plan.changes
        if change.reason == "replace_because_tainted" and change.action == "create-delete"
        if change.address.type in NAMED
    ]
    if stuck:
        store = world.store()
        store.read()
        for address in stuck:
            plan.prior.objects[address] = replace(plan.prior.objects[address], tainted=False)
        store.write(plan.prior)
    return stuck
