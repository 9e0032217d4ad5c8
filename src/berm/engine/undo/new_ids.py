"""What the identifiers of deleted objects have become, now that a rollback has made them again."""

from __future__ import annotations

from berm.engine.undo.by_values import settable
from berm.engine.undo.rules import IDENTIFIERS, attributes_of, strings_in
from berm.model.schemas import ResourceSchema
from berm.model.state import StoredObject

# Dependents follow a generated address or key as they do an id, but a short value could be theirs by chance.
_SHORTEST_FOLLOWED = 8


class NewIds:
    def __init__(self) -> None:
        self.all: dict[str, str] = {}
        self._by_resource: dict[str, dict[str, str]] = {}
        """For each old identifier, what it has become in each resource that had it."""
        self._lengths: set[int] = set()

    def note(self, resource: str, schema: ResourceSchema | None, gone: StoredObject, successor: StoredObject) -> None:
        generated = set(schema.block.attributes) - set(settable(schema.block)) if schema else set()
        old, new = attributes_of(gone), attributes_of(successor)
        for name in (*sorted(generated), *IDENTIFIERS):
            before, after = old.get(name), new.get(name)
            shortest = 1 if name in IDENTIFIERS else _SHORTEST_FOLLOWED
            if type(before) is str is type(after) and len(before) >= shortest and before != after:
                self._by_resource.setdefault(before, {})[resource] = self.all[before] = after
                self._lengths.add(len(before))

    def mentioned_by(self, stored: StoredObject) -> dict[str, str]:
        """Those of its dependencies that are in its text. The cost follows that text, however many ids are new."""
        if not (self.all and stored.dependencies):
            return {}
        pieces = (
            text[start : start + length]
            for text in strings_in(attributes_of(stored))
            for length in self._lengths
            for start in range(len(text) - length + 1)
        )
        return {
            old: new
            for old in self.all.keys() & pieces
            for resource, new in self._by_resource[old].items()
            if resource in stored.dependencies
        }
