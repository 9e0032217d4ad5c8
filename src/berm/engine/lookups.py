"""Looks for an object by the name that its planned values give it: the evidence that a create made something new."""

from __future__ import annotations

import os
import re

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostics
from berm.engine.imports import find_object
from berm.engine.instances import Live
from berm.engine.knowledge.facts import Facts, data_file
from berm.model.addresses import ProviderAddress
from berm.model.plans import Importing
from berm.model.providers import Provider
from berm.model.schemas import ResourceSchema, Schemas
from berm.values.core import Value
from berm.values.paths import at

_FIELD = r"\{([\w.]+)\}"


class Sighting(Struct, frozen=True):
    """With neither field set, nobody knows."""

    absent: bool = False
    found: Live | None = None


class Lookups:
    def __init__(self, schemas: Schemas, directory: str) -> None:
        self._schemas = schemas
        self._directory = directory
        self._context: dict[tuple[ProviderAddress, str], Value] = {}

    async def look(
        self,
        provider: Provider,
        owner: ProviderAddress,
        schema: ResourceSchema,
        type_name: str,
        facts: Facts,
        planned: Value,
    ) -> Sighting:
        if facts.local_path and type(path := planned[facts.local_path]) is str:
            return Sighting(absent=not os.path.lexists(os.path.join(self._directory, path)))
        try:
            for template in facts.lookup:
                if import_id := await self._filled(template, provider, owner, planned):
                    import_id += await self._filled(
                        data_file(owner.source.type).lookup_suffix, provider, owner, planned
                    )
                    found = await find_object(provider, owner, schema, type_name, Importing(import_id), Diagnostics())
                    return Sighting(found is None, found)
        except BermError:
            pass  # A lookup that is denied or fails is no evidence, and no reason to stop.
        return Sighting()

    async def _filled(self, template: str, provider: Provider, owner: ProviderAddress, planned: Value) -> str:
        """Empty if a field has no value."""
        values = {}
        for name in re.findall(_FIELD, template):
            path = tuple(int(step) if step.isdigit() else step for step in name.removeprefix("_").split("."))
            value = at(planned, path)
            if name.startswith("_") and not (value and type(value) is str):
                value = await self._from_context(name, provider, owner)
            if type(value) not in (str, int) or value == "":
                return ""
            values[name] = str(value)
        return re.sub(_FIELD, lambda field: values[field[1]], template)

    async def _from_context(self, name: str, provider: Provider, owner: ProviderAddress) -> Value:
        if (owner, name) not in self._context:
            type_name, attribute = data_file(owner.source.type).context.get(name, ("", ""))
            schema = self._schemas[owner.source].resource("data", type_name)
            reply = schema and await provider.read_data(type_name, schema.block.empty, None)
            self._context[owner, name] = at(reply.remote.value, (attribute,)) if reply and not reply.failed else None
        return self._context[owner, name]
