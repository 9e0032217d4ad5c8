"""A backend in memory that can deny, fail and be copied at any call, and small makers of objects and records."""

import asyncio
import json

from berm.diagnostics import error
from berm.model.address_parsing import parse_address
from berm.model.addresses import BUILTIN_PROVIDER, ProviderAddress
from berm.model.state import Intent, Outcome, StoredObject
from berm.store.backends.protocol import LockHeld, SideDenied
from berm.store.backends.table import open_backend
from berm.store.encryption.cipher import PLAINTEXT
from berm.store.store import StateStore


class Memory:
    """A backend, its only slot and that slot's side objects, all in one."""

    location = "memory://state"

    def __init__(self, has_side=True, denied=()):
        self.has_side = has_side
        self.denied = set(denied)
        self.failing = set()
        self.data = None
        self.objects = {}
        self.lock_info = None
        self.calls = []
        self.after_change = lambda: None

    def copy(self):
        """What another machine would find."""
        other = Memory(self.has_side, self.denied)
        other.data, other.objects = self.data, dict(self.objects)
        return other

    def _call(self, name):
        self.calls.append(name)
        if name in self.denied:
            raise SideDenied(*error("Access denied", name).diagnostics)
        if name in self.failing:
            raise error("Connection lost", name)

    def slot(self, workspace):
        return self

    @property
    def side(self):
        return self if self.has_side else None

    def read(self):
        self._call("read")
        return self.data

    def write(self, data):
        self._call("write")
        self.data = data
        self.after_change()
        self._call("acknowledge")

    def lock(self, info):
        if self.lock_info:
            raise LockHeld(self.lock_info)
        self.lock_info = info
        return info.id

    def holds(self, lock_id):
        return self.lock_info is not None and self.lock_info.id == lock_id

    def unlock(self, lock_id):
        if self.lock_info and not self.holds(lock_id):
            raise LockHeld(self.lock_info)
        self.lock_info = None

    def holder(self):
        return self.lock_info

    def names(self):
        self._call("names")
        return list(self.objects)

    def get(self, name):
        self._call("get")
        return self.objects.get(name)

    def put(self, name, data):
        self._call("put")
        self.objects[name] = data
        self.after_change()

    def delete(self, names):
        self._call("delete")
        for name in reversed(names):
            self.objects.pop(name, None)
            self.after_change()


def local_backend(directory, **settings):
    return open_backend("local", settings, directory=directory, environment={})


def local_store(directory, cipher=PLAINTEXT, workspace="default", **options):
    return StateStore(local_backend(directory), workspace, cipher, directory=directory, **options)


def at(name):
    return parse_address(f"terraform_data.{name}")


def thing(id, **attributes):
    text = json.dumps({"id": id, **attributes}, separators=(",", ":"), sort_keys=True)
    return StoredObject(provider=ProviderAddress(BUILTIN_PROVIDER), attributes=text.encode())


def ids(state):
    return {
        str(address).removeprefix("terraform_data."): json.loads(stored.attributes)["id"]
        for address, stored in state.objects.items()
    }


def creating(name):
    return Intent(id=f"create-{name}", address=at(name), action="create", planned=thing(None))


async def create(run, name, id=None, **attributes):
    await run.intend(creating(name))
    run.record(Outcome(((at(name), thing(id or name, **attributes)),), f"create-{name}"))


async def background_work():
    await asyncio.gather(*(asyncio.all_tasks() - {asyncio.current_task()}))


def apply(store, steps, finish=True):
    """Run `steps(run)` under the lock. Without `finish`, the run ends as a crash would end it."""

    async def main():
        run = await store.begin(store.read())
        await steps(run)
        await (run.finish() if finish else background_work())
        return run.state

    with store.locked("test"):
        store.expect_run()
        return asyncio.run(main())


def store_things(store, **things):
    """Add objects, given as name=id, with a plain write."""
    with store.locked("test"):
        state = store.read()
        state.objects |= {at(name): thing(id) for name, id in things.items()}
        store.write(state)
    return state
