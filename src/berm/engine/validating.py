"""`validate`: a walk in which no input is known, every block has one instance, and no provider is configured."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from berm.diagnostics import BermError, Diagnostic, Diagnostics, error
from berm.engine.building import variable_marks
from berm.engine.conditions import ASSERTION_FAILED
from berm.engine.expansion import Instances, expand, unknown_instance
from berm.engine.instances import Instance, report
from berm.engine.nodes import Node, OutputNode, ProviderNode, Repeat, ResourceNode, VariableNode
from berm.engine.program import upstream
from berm.engine.proposal import without_write_only
from berm.engine.scheduler import Action, Job
from berm.engine.scopes import Scope
from berm.engine.walk import Walk
from berm.model.addresses import Address
from berm.model.providers import Provider
from berm.values.core import ANY_UNKNOWN, EPHEMERAL, Value, traits
from berm.values.limits import LIMIT_EXCEEDED, LimitExceeded, check_arguments
from berm.values.marks import bare, mark, marked_paths
from berm.values.paths import show_path


async def validate_config(provider: Provider, instance: Instance, config: Value, problems: Diagnostics) -> None:
    node = instance.node
    try:
        check_arguments(config)
    except LimitExceeded as cause:
        raise error(LIMIT_EXCEEDED, f"This block is too large: {cause}. Split it.") from None
    if traits(config) & EPHEMERAL and node.mode != "ephemeral":
        for path in marked_paths(without_write_only(node.schema.block, config), EPHEMERAL):
            detail = (
                f'"{show_path(path)}" is not a write-only attribute, so it would be stored, and cannot be ephemeral.'
            )
            raise BermError(Diagnostic("Invalid use of ephemeral value", detail, path=path))
    reply = await provider.validate(instance.address.mode, instance.address.type, bare(config))
    instance.report(reply.diagnostics, problems, config)


class Validation(Walk):
    def action(self, node: Node) -> Action | None:
        return partial(self._provider_block, node) if type(node) is ProviderNode else super().action(node)

    def expand(self, node: Node, repeat: Repeat | None, scope: Scope) -> Instances:
        try:
            instances = expand(repeat, scope.frame)
        except BermError as cause:
            raise scope.failure(cause, node.name, node.span) from None
        return (instances or {}) if scope.config.module.show else {None: unknown_instance()}

    def variable_value(self, node: VariableNode, scope: Scope) -> Value:
        # Another format has no one block that stands for all its objects, so it is rendered with what is known.
        declared = node.declaration
        if scope.config.module.show and (
            scope.caller or declared.name in self.variables or declared.default is not None
        ):
            return super().variable_value(node, scope)
        return (
            super().variable_value(node, scope) if scope.caller else node.declaration.constraint.type.concrete.unknown
        )

    def _variable(self, node: VariableNode, scope: Scope) -> None:
        """Only its own validations see a variable's value: the rest of a module must hold for any."""
        super()._variable(node, scope)
        if not scope.config.module.show:
            scope[node.key] = mark(node.declaration.constraint.type.concrete.unknown, variable_marks(node.declaration))

    def _output(self, node: OutputNode, scope: Scope) -> None:
        """As in the peers, a caller must hold for any value: it may use one only where its `count` allows."""
        super()._output(node, scope)
        name = node.declaration.name
        scope.outputs[name] = bare(scope.outputs[name]) if scope.config.module.show else ANY_UNKNOWN

    def new_scope_values(self, scope: Scope) -> None:
        for name, variable in () if scope.config.module.show else scope.config.module.variables.items():
            scope[f"var.{name}"] = variable.constraint.type.concrete.unknown
        scope["terraform.workspace"] = scope["tofu.workspace"] = ANY_UNKNOWN
        for name, call in scope.config.module.calls.items():
            if call.repetition:
                scope.opaque_calls.add(name)

    def check_block_failed(self, failures: list[Diagnostic]) -> None:
        self.problems += [each for each in failures if each.summary != ASSERTION_FAILED]

    def resource_value(self, scope: Scope, key: str) -> Value:
        node = self.node_for(scope, key)
        value = ANY_UNKNOWN if node.repeat else node.schema.block.type.unknown
        return mark(value, EPHEMERAL if node.mode == "ephemeral" else 0)

    def resource(self, node: ResourceNode) -> Sequence[Job]:
        if node.config.module.show:
            return [
                partial(self._instance, self.instance(node, scope, key, bound))
                for scope in self.scopes[node.config.path]
                for key, bound in self.expand(node, node.repeat, scope).items()
            ]
        return (
            [] if node.generated else [partial(self._resource, node, scope) for scope in self.scopes[node.config.path]]
        )

    async def _resource(self, node: ResourceNode, scope: Scope) -> None:
        resource = node.declaration
        address = Address(scope.address, resource.mode, resource.type, resource.name)
        frame = scope.frame_with(unknown_instance() | {"self": node.schema.block.type.unknown})
        instance = Instance(node, scope, address, frame, node.binding.address)
        # An invalid block does not hold up those that refer to it: to them it is unknown anyway.
        with self.problems.collecting():
            self.expand(node, node.repeat, scope)
        await self._instance(instance)

    async def _instance(self, instance: Instance) -> None:
        node = instance.node
        try:
            config = node.code.evaluate(instance.frame)
            await validate_config(await self.pool.started(instance.provider), instance, config, self.problems)
            for each in node.provisioners:
                each.provisioner.validate(bare(each.config.evaluate(instance.frame)))
            for rule in (*node.preconditions, *node.postconditions):
                rule.condition.evaluate(instance.frame)
        except BermError as cause:
            self.problems += instance.placed(cause.diagnostics)

    def _provider_block(self, node: ProviderNode) -> Sequence[Job]:
        async def validate(scope: Scope) -> None:
            with self.problems.collecting():
                self.expand(node, node.repeat, scope)
                config = node.code.evaluate(scope.frame_with(unknown_instance()))
                if config != node.schema.empty:
                    reply = await (await self.pool.started(node.address)).validate_configuration(bare(config))
                    report(scope.placed(reply.diagnostics, str(node.address), node.span), self.problems, config)

        return [partial(validate, scope) for scope in self.scopes[node.config.path]] if node.block else []


class PartialValidation(Validation):
    """Of the nodes that a plan did not evaluate, with only the values that they need. It renders no other format."""

    async def of(self, nodes: Iterable[Node]) -> None:
        wanted = {node for node in nodes if not self._is_rendered(node)}

        def is_left_unknown(node: Node) -> bool:
            return node not in wanted and (type(node) in (ResourceNode, ProviderNode) or self._is_rendered(node))

        needed = upstream(wanted, stop=is_left_unknown)
        await self.visit(node for node in self.program.nodes if node in needed and not is_left_unknown(node))

    def resource_value(self, scope: Scope, key: str) -> Value:
        """Of any type, as in the peers, so that a latent fault in a block that is turned off stops no plan."""
        return mark(ANY_UNKNOWN, traits(super().resource_value(scope, key)) & EPHEMERAL)

    def _is_rendered(self, node: Node) -> bool:
        config = node.config
        while config.path and not config.module.show:
            config = self.program.calls[config.path].config
        return config.module.show is not None
