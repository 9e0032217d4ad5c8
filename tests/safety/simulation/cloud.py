"""A cloud that rejects impossible calls, and its provider. Each type stands for one way that real ones behave."""

import asyncio
import json

from berm.diagnostics import Diagnostic
from berm.model.providers import ProviderLost, Remote, Reply
from berm.model.settings import TypeSettings
from berm.providers.builtin.base import InProcessProvider
from berm.providers.schema_documents import DocumentSchema
from berm.values.core import Object
from berm.values.types import STRING, Null, Unknown

_BY_NAME = ("{parent}/{name}", "{name}")
TYPES = {
    "sim_fresh": TypeSettings(fresh=True),
    "sim_disk": TypeSettings(fresh=True, one_way=("size",)),
    "sim_login": TypeSettings(fresh=True),
    "sim_named": TypeSettings(fresh=True, lookup=_BY_NAME),
    "sim_pet": TypeSettings(pet=True, lookup=_BY_NAME),
    "sim_put": TypeSettings(lookup=_BY_NAME),
    "sim_rule": TypeSettings(hangs_on=("parent",)),
    "sim_unlisted": TypeSettings(),
    "sim_random": TypeSettings(state_only=True),
}
OVERWRITING = ("sim_put", "sim_rule", "sim_unlisted")
NAMED = ("sim_named", "sim_pet", *OVERWRITING)
# `parent` and `link` hold ids. Nothing can be deleted while it is a parent, nor a guarded object while it is linked to.
SETTINGS = ("name", "parent", "link", "guarded", "value", "feed", "size", "zone")


def _schema(type_name):
    roles = dict.fromkeys((*SETTINGS, "password_version"), ("optional",)) | {
        "id": ("computed",),
        "zone": ("optional", "computed"),
        "value": ("computed",) if type_name == "sim_random" else ("optional",),
    }
    if type_name == "sim_login":
        roles["password"] = ("optional", "write_only")
    attributes = {name: {"type": "string", **dict.fromkeys(flags, True)} for name, flags in roles.items()}
    return {"block": {"attributes": attributes}}


SCHEMA = DocumentSchema({"resource_schemas": {name: _schema(name) for name in TYPES}})


class Rejected(Exception):
    pass


class Cloud:
    """Objects are dicts that are replaced, never changed, so that a copy is cheap."""

    def __init__(self, objects=(), serial=0):
        self.objects = dict(objects)
        self.serial = serial

    def copy(self):
        return Cloud(self.objects, self.serial)

    def unique(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial:04}"

    def create(self, type_name, values):
        path = "/".join(filter(None, (values["parent"], values["name"])))
        id = path if type_name in NAMED else self.unique("id")
        existing = self.objects.get(id)
        if existing and type_name not in OVERWRITING:
            raise Rejected(f"{id} already exists")
        self._check_references(values, {})
        born = existing["born"] if existing else self.unique("born")
        self.objects[id] = values | {"id": id, "type": type_name, "born": born, "zone": values["zone"] or "default"}
        return id

    def update(self, id, values):
        if id not in self.objects:
            raise Rejected(f"{id} does not exist")
        if (values.get("size") or "9") < (self.objects[id]["size"] or "0"):
            raise Rejected("a disk cannot shrink")
        self._check_references(values, self.objects[id])
        self.objects[id] = self.objects[id] | values

    def delete(self, id):
        guarded = id in self.objects and self.objects[id]["guarded"]
        for other in self.objects.values():
            if other["parent"] == id or (guarded and other["link"] == id):
                raise Rejected(f"{id} is in use by {other['id']}")
        return self.objects.pop(id, None)

    def _check_references(self, values, before):
        for name in ("parent", "link"):
            if values.get(name) not in (None, before.get(name), *self.objects):
                raise Rejected(f"the {name} {values[name]} does not exist")


def _plain(value):
    return {name: item if type(item) is str else None for name, item in value.items()}


def _value(type_name, values):
    names = SCHEMA.resource("managed", type_name).block.attributes
    return Object({name: (name != "password" and values.get(name)) or STRING.null for name in names})


def _failure(text, value=None):
    return Reply(Remote() if value is None else Remote(value), [Diagnostic(text)])


class SimulatedProviders:
    def __init__(self, world):
        self._world = world

    async def schema(self, source):
        return SCHEMA

    async def start(self, source):
        return SimulatedProvider(self._world)


class SimulatedProvider(InProcessProvider):
    def __init__(self, world):
        self._world = world
        self._cloud = world.cloud

    async def _fault(self, call):
        await self._travel()
        return self._world.step(call)

    async def _travel(self):
        for _ in range(self._world.delays.randrange(4)):
            await asyncio.sleep(0)

    async def upgrade(self, type_name, stored):
        if await self._fault("upgrade"):
            return _failure("Injected")
        return Reply(Remote(_value(type_name, json.loads(stored.attributes))))

    async def read(self, type_name, current, meta):
        if await self._fault("read"):
            return _failure("Injected")
        if type_name == "sim_random":
            return Reply(current)
        found = self._cloud.objects.get(current.value["id"])
        return Reply(Remote(_value(type_name, _plain(current.value) | found))) if found else Reply()

    async def import_object(self, type_name, import_id, identity):
        if await self._fault("import"):
            return _failure("Injected")
        return Reply(Remote(_value(type_name, {"id": import_id})))

    async def plan(self, type_name, prior, proposed, config, meta):
        if await self._fault("plan"):
            return _failure("Injected")
        if type(proposed) is Null:
            return Reply(Remote(proposed))
        if type(prior.value) is not Null:
            fixed = SETTINGS if type_name == "sim_random" else ("name", "parent")
            return Reply(Remote(proposed), requires_replace=[(name,) for name in fixed])
        computed = SCHEMA.resource("managed", type_name).block.computed
        return Reply(Remote(Object(proposed | {n: Unknown(STRING) for n in computed if type(config[n]) is Null})))

    async def apply(self, type_name, prior, planned, config, meta):
        action = "create" if type(prior) is Null else "delete" if type(planned.value) is Null else "update"
        fault = await self._fault("state-only" if type_name == "sim_random" else action)
        if fault == "lost before":
            raise ProviderLost(Diagnostic("The provider crashed"))
        if fault not in (None, "half done", "lost after", "timed out", "ignored"):
            return _failure("Injected")
        try:
            result = self._change(type_name, action, prior, planned.value, config, fault)
        except Rejected as rejection:
            return _failure(str(rejection))
        self._world.changed()
        await self._travel()
        if fault == "lost after":
            raise ProviderLost(Diagnostic("The provider crashed"))
        if fault == "timed out":
            return _failure("context deadline exceeded")
        if fault == "half done":
            return _failure("Injected", result if action == "create" else prior)
        return Reply(Remote(result))

    def _change(self, type_name, action, prior, planned, config, fault):
        cloud = self._cloud
        if action == "delete":
            if type_name != "sim_random" and (gone := cloud.delete(prior["id"])):
                self._world.note_deleted(gone)
            return planned
        given = _plain(planned)
        if type_name == "sim_random":
            return _value(type_name, given | {"id": cloud.unique("random"), "value": cloud.unique("secret")})
        values = {name: given[name] for name in SETTINGS}
        if type_name == "sim_login" and (action == "create" or prior["password_version"] != config["password_version"]):
            values["password"] = _plain(config)["password"]
        if action == "create":
            return _value(type_name, given | cloud.objects[cloud.create(type_name, values)])
        if fault != "ignored":
            cloud.update(prior["id"], values)
        return planned
