"""Finds the secrets that are about to be stored for the first time, so that nothing is changed before someone decides.

A secret is a value that a schema or the configuration marks sensitive, and that is neither null nor empty. An unknown
one counts. It is new unless the state already holds it somewhere.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from berm.engine.knowledge.facts import Knowledge
from berm.model.addresses import Address, ProviderAddress
from berm.model.declarations import Module
from berm.model.plans import Change, Plan
from berm.model.schemas import Block, Schemas
from berm.model.sensitive_paths import decode_sensitive_paths
from berm.model.state import State
from berm.values.core import SENSITIVE, Path, Value, traits
from berm.values.json_codec import inferred, parse_json
from berm.values.marks import bare, marked_paths
from berm.values.paths import at, show_path
from berm.values.types import Null, Unknown


class NewSecrets:
    """Each method gives the places of the new secrets, such as `random_password.db.result`."""

    def __init__(self, base: State, schemas: Schemas, knowledge: Knowledge) -> None:
        self._base = base
        self._schemas = schemas
        self._knowledge = knowledge

    def in_apply(self, plan: Plan) -> list[str]:
        return self._in_plan(plan, unknown_counts=True)

    def in_saved_plan(self, plan: Plan, root: Module) -> list[str]:
        """What is still unknown is not in the file, but the variables are."""
        variables = [
            name for name, value in plan.variables.items() if root.variables[name].sensitive and self._is_new(value)
        ]
        configs = [str(each.action) for each in plan.invocations if self._marked_and_new(each.config)]
        configs += [str(each.address) for each in plan.changes if each.config and self._marked_and_new(each.config)]
        return [*(f"var.{name}" for name in variables), *configs, *self._in_plan(plan, unknown_counts=False)]

    def in_state(self, state: State) -> Iterator[str]:
        """What a refresh, an import or a data source has brought in."""
        for address, stored in state.objects.items():
            if stored.sensitive_attributes == b"[]":
                continue
            earlier = self._base.objects.get(address)
            if earlier is None or earlier.attributes != stored.attributes:
                paths = decode_sensitive_paths(stored.sensitive_attributes)
                yield from self._among(address, stored.provider, inferred(parse_json(stored.attributes)), paths, False)

    def in_change(self, change: Change, unknown_counts: bool = True) -> Iterator[str]:
        if change.action in ("no-op", "delete", "forget"):
            return
        after = bare(change.after)
        paths = list(marked_paths(change.after))
        schema = self._schemas[change.provider.source].resource(change.address.mode, change.address.type)
        if unknown_counts and schema and schema.block.holding_sensitive:
            paths += _unknown_holders(schema.block, after, ())
        yield from self._among(change.address, change.provider, after, paths, unknown_counts)

    def _in_plan(self, plan: Plan, unknown_counts: bool) -> list[str]:
        found = [place for change in plan.changes for place in self.in_change(change, unknown_counts)]
        for name, output in plan.outputs.items():
            if (
                output.after_sensitive
                and output.action in ("create", "update")
                and self._is_new(output.after, unknown_counts)
            ):
                found.append(f"output.{name}")
        return list(dict.fromkeys([*found, *self.in_state(plan.prior)]))

    def _among(
        self, address: Address, provider: ProviderAddress, value: Value, paths: list[Path], unknown_counts: bool
    ) -> Iterator[str]:
        for path in paths:
            name = ".".join(step for step in path if isinstance(step, str))
            harmless = name in self._knowledge.of(provider.source, address.type).harmless
            if not harmless and self._is_new(at(value, path), unknown_counts):
                yield f"{address}.{show_path(path)}".removesuffix(".")

    def _marked_and_new(self, value: Value) -> bool:
        return bool(traits(value) & SENSITIVE) and any(
            self._is_new(bare(at(value, path))) for path in marked_paths(value)
        )

    def _is_new(self, value: Value | None, unknown_counts: bool = False) -> bool:
        return any(unknown_counts if type(leaf) is Unknown else leaf not in self._held for leaf in _leaves(value))

    @cached_property
    def _held(self) -> set[Value]:
        objects = (parse_json(each.attributes) for each in self._base.objects.values() if each.attributes)
        return {
            leaf
            for value in (*objects, *(each.value for each in self._base.outputs.values()))
            for leaf in _leaves(value)
        }


def _leaves(value: Value | None) -> Iterator[Value]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and type(value) is not Null and value != "":
        yield value


def _unknown_holders(block: Block, value: Value, prefix: Path) -> Iterator[Path]:
    """Structures that are wholly unknown carry no marks yet, though the schema puts a secret inside them."""
    for name in block.holding_sensitive if isinstance(value, dict) else ():
        nested, inner = block.nested[name], value[name]
        if type(inner) is Unknown:
            yield (*prefix, name)
        elif nested.nesting in ("single", "group"):
            yield from _unknown_holders(nested.block, inner, (*prefix, name))
        elif isinstance(inner, list | dict):
            for step, item in inner.items() if isinstance(inner, dict) else enumerate(inner):
                yield from _unknown_holders(nested.block, item, (*prefix, name, step))
