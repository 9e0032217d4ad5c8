"""A cloud and a stored state, with Berm's commands to run on them. Every call to either is a numbered step."""

import asyncio
import json
import random
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from berm.diagnostics import BermError, error
from berm.engine.context import Context, Interrupt
from berm.engine.engine import Engine
from berm.model.events import RollbackStarted
from berm.model.plans import PlanOptions
from berm.model.runs import Applied, Counts
from berm.model.settings import Settings
from berm.sources.terraform import load_configuration
from berm.store.store import StateStore
from tests.safety.simulation.cloud import TYPES, SimulatedProviders
from tests.store.memory import Memory


def load(files, directory):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return load_configuration(
        directory,
        locate=lambda requests: [request.source.removeprefix("./") for request in requests],
        default_registry="registry.opentofu.org",
        variables=dict,
        workspace="default",
    )


class _NoThreads(ThreadPoolExecutor):
    """Keeps the order of steps the same from run to run."""

    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as failure:
            future.set_exception(failure)
        return future


class _Backend(Memory):
    def __init__(self, world, original):
        super().__init__(original.has_side)
        self.data, self.objects = original.data, dict(original.objects)
        self.after_change = world.changed
        self._world = world

    def _faulty(self, change, *arguments):
        fault = self._world.step("store")
        if fault == "outage":
            self.failing |= {"read", "write", "names", "get", "put", "delete"}
        elif fault == "lock lost":
            self.lock_info = None
        if fault in (None, "lock lost", "unacknowledged"):
            change(*arguments)
        if fault not in (None, "lock lost"):
            raise error("Connection lost")

    def write(self, data):
        self._faulty(super().write, data)

    def put(self, name, data):
        self._faulty(super().put, name, data)

    def delete(self, names):
        self._faulty(super().delete, names)


class World:
    def __init__(self, cloud, backend, scratch, seed, faults=None):
        """`faults` says what goes wrong at which steps."""
        self.cloud = cloud.copy()
        self.backend = _Backend(self, backend)
        self.delays = random.Random(seed)
        self.faults = faults or {}
        self.steps = []
        self.undo_began = None
        """The number of the first step of a rollback."""
        self.deleted_by_undo = []
        self.deletes_kept = False
        self.crashes = None
        """If a list, it gets what a crash would leave after each change to the cloud or the store."""
        self._scratch = scratch
        self._seed = seed
        self._interrupt = Interrupt()
        self._directory = scratch if backend.has_side else None

    def fork(self, faults=None):
        """As another machine finds it, with nothing of this one's working directory."""
        return World(self.cloud, self.backend, self._scratch, self._seed, faults)

    def step(self, call):
        self.steps.append(call)
        fault = self.faults.get(len(self.steps) - 1)
        if fault == "interrupt":
            self._interrupt.request()
            return None
        return fault

    def changed(self):
        if self.crashes is not None:
            self.crashes.append(self.fork())

    def note_deleted(self, gone):
        if self.undo_began is not None:
            self.deleted_by_undo.append(gone)

    def store(self):
        self._directory = self._directory or Path(tempfile.mkdtemp(dir=self._scratch))
        return StateStore(self.backend, directory=self._directory)

    def state(self):
        return self.store().read()

    def plan(self, configuration):
        return self._command(configuration, lambda engine, store: engine.plan(store.read(), {}, PlanOptions()))

    def apply(self, configuration, plan=None):
        async def command(engine, store):
            state = store.read()
            return await engine.apply(plan or await engine.plan(state, {}, PlanOptions()), store)

        return self._reported(configuration, command)

    def roll_back(self, configuration, run_id):
        async def command(engine, store):
            plan = await engine.plan_rollback(store.read(), store, {}, run_id, self.deletes_kept)
            return await engine.roll_back(plan, store, {})

        self.deletes_kept = self._seed % 4 == 3

        return self._reported(configuration, command)

    def recover(self, configuration, address, id):
        async def command(engine, store):
            store.write(await engine.recover(store.read(), {}, address, id))

        self._command(configuration, command)

    def _reported(self, configuration, command):
        try:
            return self._command(configuration, command)
        except BermError as failure:
            return Applied(state=None, counts=Counts(), diagnostics=list(failure.diagnostics))

    def _listen(self, event):
        if type(event) is RollbackStarted:
            self.undo_began = len(self.steps)

    def _command(self, configuration, command):
        context = Context(
            providers=SimulatedProviders(self),
            directory=str(self._scratch),
            parallelism=1 + self._seed % 3 * 2,
            settings=Settings(types=TYPES),
            listener=self._listen,
            interrupt=self._interrupt,
        )

        async def run():
            asyncio.get_running_loop().set_default_executor(_NoThreads())
            engine, store = Engine(configuration, context), self.store()
            try:
                with store.locked("simulation"):
                    return await command(engine, store)
            finally:
                await engine.close()

        loop = asyncio.new_event_loop()
        try:
            return loop.run_until_complete(run())
        finally:
            loop.close()


def attributes(stored):
    return json.loads(stored.attributes)
