"""Evaluates expressions against the state as it is, calling no provider but for its functions."""

from __future__ import annotations

from collections.abc import Mapping

from berm.diagnostics import Diagnostics
from berm.engine.expansion import Instances
from berm.engine.instances import stored_value
from berm.engine.linking import Linker
from berm.engine.nodes import Node, ProviderNode, Repeat, ResourceNode, VariableNode
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Action, Skip
from berm.engine.scopes import Scope
from berm.engine.walk import Walk
from berm.hcl.ast import Expression
from berm.lang.frames import Frame
from berm.model.addresses import Address
from berm.model.state import State
from berm.values.core import ANY_UNKNOWN, Value


class Console(Walk):
    applying = True

    def __init__(self, runtime: Runtime, variables: Mapping[str, Value], timestamp: str, state: State) -> None:
        super().__init__(runtime, variables, timestamp)
        self._state = state
        self._unfinished: set[Node] = set()

    async def load(self) -> None:
        """An error elsewhere in the configuration shows only if an expression needs the part that has it."""
        tasks = await self.visit(self.program.nodes)
        self._unfinished = {node for node, task in tasks.items() if not task.done}
        for key in self.program.names[()]:
            if key.startswith(("var.", "local.")):
                self.root.setdefault(key, ANY_UNKNOWN)

    def evaluate(self, expression: Expression) -> Value:
        problems = Diagnostics()
        linker = Linker(self.schemas, self.context.providers, problems)
        linker.names = self.program.names
        asking = Node(self.program.configuration, "console", None)
        code = linker.expression(asking, asking.config, expression)
        problems.raise_errors()
        if not self._unfinished.isdisjoint(asking.needs):
            self.problems.raise_errors()
        return code.evaluate(self.root.frame_with({}))

    def action(self, node: Node) -> Action | None:
        return None if type(node) is ProviderNode else super().action(node)

    def unknown_instances(self, node: Node, repeat: Repeat, frame: Frame) -> Instances:
        raise Skip

    def variable_value(self, node: VariableNode, scope: Scope) -> Value:
        unset = (
            scope.caller is None and node.declaration.default is None and node.declaration.name not in self.variables
        )
        return node.declaration.constraint.type.concrete.unknown if unset else super().variable_value(node, scope)

    def resource(self, node: ResourceNode) -> None:
        resource = node.declaration
        for scope in self.scopes.get(node.config.path, ()):
            keys = self.expand(node, node.repeat, scope)
            addresses = (Address(scope.address, resource.mode, resource.type, resource.name, key) for key in keys)
            scope.instances[node.key] = {
                address.key: stored_value(node.schema, self._state.objects.get(address)) for address in addresses
            }
