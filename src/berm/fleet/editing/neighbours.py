"""What stands around a resource that is being changed: what its module declares, and what configures it already."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import cache

from berm.fleet.conditions import look_up
from berm.fleet.editing.changes import Refusal, Target
from berm.fleet.folders import load_folder
from berm.fleet.kinds import without_keys
from berm.fleet.readers.modules import NESTED, StaticModule
from berm.fleet.readers.scopes import pure_function
from berm.fleet.records import Resource
from berm.hcl.ast import Block, Expression
from berm.lang.compiler import compile_expression

_NAMES = (("bucket",), ("bucket_name",), ("name",))
_ALWAYS_THERE = ("path.", "terraform.", "tofu.", "self")


class Neighbours:
    def __init__(self, resources: list[Resource]) -> None:
        self._by_type: dict[str, list[Resource]] = defaultdict(list)
        for resource in resources:
            self._by_type[resource.type].append(resource)
        self._module = cache(lambda directory: StaticModule(load_folder(directory)))
        self._index = cache(self._index_of)
        self._addresses = cache(lambda name: {(each.scope, each.address) for each in self._by_type[name]})
        self._claims: dict[tuple[str, str], Target] = {}

    def module(self, target: Target) -> StaticModule:
        return self._module(os.path.dirname(target.resource.file))

    def require_declared(self, target: Target, node: Expression | Block, added: frozenset[str] = frozenset()) -> None:
        """New text must refer only to what its module has."""
        if isinstance(node, Block):
            content = node.body.content(NESTED)
            own = {"count": {"count.index"}, "for_each": {"each.key", "each.value"}}
            added = added.union(*(own[name] for name in own.keys() & content.attributes.keys()))
            if node.type == "dynamic":
                return
            for name, attribute in content.attributes.items():
                if name not in ("provider", "ignore_changes"):
                    self.require_declared(target, attribute.expression, added)
            for block in content.blocks:
                self.require_declared(target, block, added)
            return
        module = self.module(target)
        for key in (reference.key for reference in compile_expression(node, pure_function).references):
            kind, _, name = key.partition(".")
            declaration = {"var": f"variable.{name}", "module": f"module.{name.partition('.')[0].removesuffix('[]')}"}
            is_declared = name in module.locals if kind == "local" else declaration.get(kind, key) in module.declared
            if not is_declared and key not in added and not key.startswith(_ALWAYS_THERE):
                raise Refusal(f"{key} is not declared here")

    def has(self, type_name: str, scope: str, address: str) -> bool:
        return (scope, address) in self._addresses(type_name)

    def admit(self, target: Target, where: str, address: str, type_name: str) -> None:
        """Two policies for one bucket overwrite each other, so a companion must be the first of its type."""
        if self._claims.setdefault((where, address), target) is not target:
            raise Refusal(f"{address} is being added for another resource")
        index = self._index(type_name)
        keys = [(view.scope, without_keys(view.address)) for view in target.views]
        keys += [("", name) for path in _NAMES for name in target.values_at(path) if type(name) is str]
        for other in (index[key] for key in keys if key in index and index[key] not in target.views):
            raise Refusal(f"It already has {other.address} ({os.path.basename(other.file)}:{other.line})")

    def _index_of(self, type_name: str) -> dict[tuple[str, str], Resource]:
        """By what they refer to, and by the bucket that they name in plain text."""
        index: dict[tuple[str, str], Resource] = {}
        for resource in self._by_type[type_name]:
            index |= {(resource.scope, use.address): resource for use in resource.uses}
            names = (look_up(resource, instance, _NAMES[0]) for instance in resource.instances)
            index |= {("", name): resource for name in names if type(name) is str}
        return index
