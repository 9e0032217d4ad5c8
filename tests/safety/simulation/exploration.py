"""Runs one seed's edit again and again, each time with a fault at another step."""

import contextlib
import random
from collections import Counter

from tests.safety.simulation import promises
from tests.safety.simulation.cloud import OVERWRITING, Cloud
from tests.safety.simulation.designs import Designer
from tests.safety.simulation.promises import Picture
from tests.safety.simulation.world import World, load
from tests.store.memory import Memory

_CHANGE_FAULTS = ("error", "half done", "lost before", "lost after", "timed out", "interrupt")
FAULTS = {
    "create": _CHANGE_FAULTS,
    "update": _CHANGE_FAULTS,
    "delete": _CHANGE_FAULTS,
    "store": ("error", "unacknowledged", "outage", "lock lost"),
}


class Exploration:
    def __init__(self, seed, scratch):
        self.runs = Counter()
        self._random = random.Random(seed)
        self._trail = [f"seed {seed}"]
        self._converged = set()
        self._resumed = set()
        self._recovers_first = seed % 2
        designer = Designer(self._random)
        old = designer.design()
        self._files = (old.files(), designer.edited(old).files())
        self._old, self._new = (load(files, scratch / str(n)) for n, files in enumerate(self._files))
        # One seed in five has a backend that can hold nothing but the state.
        self._start = World(Cloud(), Memory(has_side=seed % 5 != 4), scratch, seed)
        assert not self._start.apply(self._old).failed
        self._meddle()
        self._before = Picture(self._start)
        self._plan = self._start.plan(self._new)
        self._moves = {each.address: each.previous_address for each in self._plan.changes if each.previous_address}
        self._earlier_runs = set(self._start.fork().store().history_ids())
        # Some edits cannot be applied by any tool. Their failures must be as safe, but nothing converges after them.
        clean = self._start.fork()
        self._is_feasible = not clean.apply(self._new).failed and not clean.plan(self._new).has_changes

    def _meddle(self):
        """Outside Berm: change a managed object, and make some that the edit is about to overwrite."""
        cloud, done = self._start.cloud, self._start.fork()
        done.apply(self._new)
        if cloud.objects and self._random.random() < 0.4:
            cloud.update(self._random.choice(sorted(cloud.objects)), {"value": "drifted"})
        for id, made in done.cloud.objects.items():
            parent = cloud.objects.get(made["parent"])
            has_place = not made["parent"] or (parent and parent["born"] == done.cloud.objects[parent["id"]]["born"])
            if made["type"] in OVERWRITING and id not in cloud.objects and has_place and self._random.random() < 0.5:
                cloud.create(made["type"], made | {"value": "foreign", "feed": None, "link": None, "guarded": None})

    def explore(self):
        if self._plan.errored:
            return self.runs
        with self._explained():
            clean = self._at_every_step(self._start, self._apply, {}, "apply")
            changes = [n for n, call in enumerate(clean.steps) if call in ("create", "update", "delete")]
            if changes:
                failing = self._random.choice(changes[-2:])
                first = {failing: self._random.choice(("error", "error", "half done"))}
                self._at_every_step(self._start, self._apply, first, "automatic rollback")
            if self._run_id(clean):
                self._at_every_step(clean, self._roll_back, {}, "later rollback")
        return self.runs

    def _apply(self, world):
        return world.apply(self._new, self._plan)

    def _roll_back(self, world):
        return world.roll_back(self._new, self._run_id(world))

    def _run_id(self, world):
        return min(set(world.fork().store().history_ids()) - self._earlier_runs, default=None)

    def _at_every_step(self, start, command, first, phase):
        """Runs `command` with the faults in `first`, and then with each further fault or crash after those."""
        plain = start.fork(first)
        plain.crashes = []
        self._judge(plain, command, phase)
        for number in range(max(first, default=-1) + 1, len(plain.steps)):
            call = plain.steps[number]
            undoing = plain.undo_began is not None and number >= plain.undo_began
            for fault in FAULTS.get(call, ("error",)) + ("ignored",) * (undoing and call == "update"):
                self._judge(start.fork(first | {number: fault}), command, phase)
        for number, crashed in enumerate(plain.crashes):
            self.runs["crashes"] += 1
            with self._within(f"{phase} with {first}, crashed after change {number}"):
                self._check_aftermath(crashed, Picture(crashed))
        return plain

    def _judge(self, world, command, phase):
        self.runs["failures"] += bool(world.faults)
        with self._within(f"{phase} with {world.faults}"):
            applied = command(world)
            self._trail.append(f"steps {[world.steps[n] for n in world.faults if n < len(world.steps)]}")
            now = self._check_result(world, applied)
            self._check_aftermath(world, now)

    def _check_result(self, world, applied):
        before, now = self._before, Picture(world)
        self._trail += map(str, [*applied.diagnostics, *(applied.rollback or ())])
        promises.check_nothing_lost(before, now, world)
        disturbed = any(world.steps[n : n + 1] == ["store"] or f == "interrupt" for n, f in world.faults.items())
        if applied.rollback is not None:
            # A state that could not be stored is in errored.tfstate.
            reported = Picture(world, applied.state) if disturbed else now
            promises.check_report(before, reported, applied.rollback, self._moves)
            promises.check_upstream(before, reported, self._excused(world))
        elif applied.failed and applied.run_id and not disturbed:
            promises.check_untouched(before, now)
        return now

    def _excused(self, world):
        """What replaced an object delete-first has to go before its dependents can return, and their undo may fail."""
        if world.undo_began is None or max(world.faults, default=-1) < world.undo_began:
            return []
        replaced = (each for each in self._plan.changes if each.action == "delete-create")
        return [each.after["value"] for each in replaced if each.address.type != "sim_random"]

    def _check_aftermath(self, world, now):
        """Both ways on must work: forwards by applying again, and backwards by `berm rollback`."""
        promises.check_nothing_lost(self._before, now, world)
        self._check_converges(world, now)
        run_id = self._run_id(world)
        key = (now.key, run_id and world.fork().store().read_history(run_id).count(b'"unfinished"'))
        if run_id and key not in self._resumed:
            self._resumed.add(key)
            with self._within("then berm rollback"):
                resumed = world.fork()
                if self._recovers_first:
                    promises.recover(resumed, self._new, resumed.state())
                self._check_converges(resumed, self._check_result(resumed, self._roll_back(resumed)))

    def _check_converges(self, world, now):
        if self._is_feasible and now.key not in self._converged:
            self._converged.add(now.key)
            with self._within("then apply"):
                promises.check_converges(self._before, world.fork(), self._new)

    @contextlib.contextmanager
    def _within(self, description):
        length = len(self._trail)
        self._trail.append(description)
        yield
        del self._trail[length:]

    @contextlib.contextmanager
    def _explained(self):
        try:
            yield
        except Exception as failure:
            changes = [f"{each.action} {each.address}" for each in self._plan.changes]
            failure.add_note("\n".join([*self._trail, f"plan: {changes}"]))
            for title, files in zip(("before", "after"), self._files, strict=True):
                failure.add_note(f"{title}: {' '.join(' '.join(files.values()).split())}")
            raise
