"""`synth`: a walk that knows the variables but no state, and collects what the modules of other formats declare."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from berm.diagnostics import BermError
from berm.engine.expansion import Instances, expand
from berm.engine.instances import Instance
from berm.engine.nodes import Node, ProviderNode, Repeat, ResourceNode, VariableNode
from berm.engine.scheduler import Action, Job
from berm.engine.scopes import Scope
from berm.engine.validating import Validation
from berm.engine.walk import Walk
from berm.model.addresses import Address, ModuleInstance
from berm.values.core import Value


class Rendering(Validation):
    @cached_property
    def rendered(self) -> dict[ModuleInstance, list[tuple[Address, Value]]]:
        """The configuration of each managed instance, by module."""
        return {}

    def action(self, node: Node) -> Action | None:
        return None if type(node) is ProviderNode else super().action(node)

    def expand(self, node: Node, repeat: Repeat | None, scope: Scope) -> Instances:
        instances = expand(repeat, scope.frame)
        if instances is None:
            detail = f"The instances of {node.name} depend on values that are known only after apply."
            self.problems.warn("Not rendered", detail, node.span)
        self.census.add(node, instances or {})
        return instances or {}

    def variable_value(self, node: VariableNode, scope: Scope) -> Value:
        return Walk.variable_value(self, node, scope)

    def new_scope_values(self, scope: Scope) -> None:
        pass

    def resource(self, node: ResourceNode) -> Sequence[Job]:
        for scope in (
            self.scopes.get(node.config.path, ()) if node.config.module.show and node.mode == "managed" else ()
        ):
            for key, bound in self.expand(node, node.repeat, scope).items():
                self._collect(self.instance(node, scope, key, bound))
        return ()

    def _collect(self, instance: Instance) -> None:
        try:
            config = instance.node.code.evaluate(instance.frame)
        except BermError as cause:
            raise instance.failure(cause) from None
        self.rendered.setdefault(instance.address.module, []).append((instance.address, config))
