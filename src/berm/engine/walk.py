"""One pass over a program, shared by validate, plan and apply: everything but what each does with a resource."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from berm.diagnostics import BermError, Diagnostic, Diagnostics, error
from berm.engine.building import variable_marks
from berm.engine.conditions import ASSERTION_FAILED, Conditions, as_warnings
from berm.engine.ephemerals import Ephemerals
from berm.engine.expansion import Census, Instances, collection, expand
from berm.engine.instances import Instance, report
from berm.engine.nodes import (
    CallNode,
    CheckNode,
    LocalNode,
    Node,
    OutputNode,
    ProviderNode,
    Repeat,
    ResourceNode,
    Rule,
    TriggerNode,
    VariableNode,
)
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Action, Job, Scheduler, Task
from berm.engine.scopes import Scope
from berm.lang.compiler import make_host
from berm.lang.frames import Frame
from berm.model.addresses import Address, InstanceKey, ModuleInstance, ModulePath, ProviderAddress, in_module
from berm.model.declarations import Configuration
from berm.model.providers import Provider
from berm.values.convert import convert
from berm.values.core import ANY_UNKNOWN, EPHEMERAL, SENSITIVE, BadValue, Value, is_null, traits
from berm.values.marks import bare, mark
from berm.values.types import STRING


class Walk:
    applying = False

    def __init__(self, runtime: Runtime, variables: Mapping[str, Value], timestamp: str | None) -> None:
        self.runtime = runtime
        self.program = program = runtime.program
        self.schemas = runtime.schemas
        self.context = context = runtime.context
        self.pool = runtime.pool
        self.problems = Diagnostics()
        self.conditions = Conditions()
        self.ephemerals = Ephemerals(self.problems, context.listener)
        self.scopes: dict[ModulePath, list[Scope]] = {}
        self.scope_at: dict[ModuleInstance, Scope] = {}
        self.variables = variables
        self._host = make_host(context.directory, self.applying, timestamp)
        self.census = Census()
        self._unreadable: dict[str, list[str]] = {}
        limits = context.settings.concurrency_limits
        self.scheduler = Scheduler(context.parallelism, self.problems, self.halted, limits, context.self_paced)
        self.root = self.new_scope(program.configuration, (), None)
        self._evaluators: dict[type, Callable[[Any], Sequence[Job] | None]] = {
            VariableNode: partial(self._in_each_scope, self._variable),
            LocalNode: partial(self._in_each_scope, self._local),
            OutputNode: partial(self._in_each_scope, self._output),
            CheckNode: partial(self._in_each_scope, self._check),
            CallNode: self._call,
            ProviderNode: self._provider,
            ResourceNode: self.resource,
            TriggerNode: self.triggers,
        }

    def resource(self, node: ResourceNode) -> Sequence[Job] | None:
        raise NotImplementedError

    def triggers(self, node: TriggerNode) -> Sequence[Job] | None:
        return None

    def unknown_instances(self, node: Node, repeat: Repeat, frame: Frame) -> Instances:
        """What to do when `count`, `for_each` or `enabled` is not known."""
        raise NotImplementedError

    def halted(self) -> object:
        return self.context.interrupt.count or self.census.is_over

    def action(self, node: Node) -> Action | None:
        evaluator = self._evaluators.get(type(node))
        return evaluator and partial(evaluator, node)

    async def visit(self, nodes: Iterable[Node]) -> dict[Node, Task]:
        """The nodes must be in program order."""
        tasks: dict[Node, Task] = {}
        for node in nodes:
            task = tasks[node] = Task(
                self.action(node), node, node.declaration.type if type(node) is ResourceNode else ""
            )
            for need in node.needs:
                if need in tasks:
                    task.needs(tasks[need])
        await self.scheduler.run(tasks.values())
        return tasks

    def expand(self, node: Node, repeat: Repeat | None, scope: Scope) -> Instances:
        try:
            instances = expand(repeat, scope.frame)
            if instances is None:
                assert repeat is not None
                return self.unknown_instances(node, repeat, scope.frame)
            self.census.add(node, instances)
        except BermError as cause:
            raise scope.failure(cause, in_module(scope.address, node.key), node.span) from None
        return instances

    def instance(self, node: ResourceNode, scope: Scope, key: InstanceKey, bound: dict[Any, Value]) -> Instance:
        resource = node.declaration
        frame = scope.frame_with(bound) if bound else scope.frame
        address = Address(scope.address, resource.mode, resource.type, resource.name, key)
        provider = self._keyed_provider(node, scope, frame) if node.provider_key else node.binding.address
        return Instance(node, scope, address, frame, provider)

    def check(self, instance: Instance, rules: Sequence[Rule], own: Value | None = None) -> None:
        """Preconditions, or with the instance's `own` value, postconditions."""
        if not rules:
            return
        frame = instance.frame if own is None else instance.scope.frame_with({**instance.frame.bound, "self": own})
        summary = f"Resource {'pre' if own is None else 'post'}condition failed"
        if failures := self.conditions.check(instance.node, str(instance.address), rules, frame, summary):
            self.conditions_failed(instance.placed(failures))

    def conditions_failed(self, failures: list[Diagnostic]) -> None:
        raise BermError(*failures)

    def node_for(self, scope: Scope, key: str) -> ResourceNode:
        return self.program.resources["".join([f"module.{name}." for name in scope.config.path]) + key]

    def new_scope_values(self, scope: Scope) -> None:
        pass

    def resource_value(self, scope: Scope, key: str) -> Value:
        node = self.node_for(scope, key)
        if key not in scope.instances:
            return ANY_UNKNOWN
        return collection(node.repeat, scope.instances[key], node.schema.block.type.null)

    def transient_jobs(self, node: ResourceNode) -> list[Job]:
        """Ephemeral resources and actions, which no state holds and each walk works out afresh."""
        jobs: list[Job] = []
        for scope in self.scopes.get(node.config.path, ()):
            scope.instances[node.key] = {}
            for key, bound in self.expand(node, node.repeat, scope).items():
                jobs.append(partial(self._transient, self.instance(node, scope, key, bound)))
        return jobs

    async def _transient(self, instance: Instance) -> None:
        node = instance.node
        try:
            self.check(instance, node.preconditions)
            value = node.code.evaluate(instance.frame)
            if node.mode == "ephemeral":
                provider = await self.pool.serving(instance.provider, instance.address)
                value = await self.open(provider, instance, value)
                self.check(instance, node.postconditions, value)
        except BermError as cause:
            raise instance.failure(cause) from None
        instance.scope.instances[node.key][instance.address.key] = value

    async def open(self, provider: Provider, instance: Instance, config: Value) -> Value:
        return await self.ephemerals.open(provider, instance, config)

    def new_scope(self, config: Configuration, address: ModuleInstance, caller: tuple[Scope, Frame] | None) -> Scope:
        scope = self.scope_at[address] = Scope(config, address, self._host, self.resource_value, caller)
        scope.update(self.program.constants[config.path])
        scope["terraform.applying"] = scope["tofu.applying"] = mark(self.applying, EPHEMERAL)
        self.new_scope_values(scope)
        self.scopes.setdefault(config.path, []).append(scope)
        return scope

    def _in_each_scope(self, evaluate: Callable[[Any, Scope], None], node: Node) -> None:
        failures: list[Diagnostic] = []
        if getattr(node, "rules", None):
            self.conditions.expect(node)
        for scope in self.scopes.get(node.config.path, ()):
            try:
                evaluate(node, scope)
            except BermError as cause:
                address = in_module(scope.address, node.key) if scope.address else ""
                failures += scope.placed(cause.diagnostics, address, node.span)
        if failures:
            raise BermError(*failures)

    def variable_value(self, node: VariableNode, scope: Scope) -> Value:
        variable = node.declaration
        if scope.caller is None:
            value = self.variables.get(variable.name)
            if variable.deprecated and value is not None and not self.applying:
                self.problems.warn("Deprecated variable got a value", variable.deprecated, variable.span)
        else:
            value = node.argument.evaluate(scope.caller[1]) if node.argument else None
        span = node.expression.span if node.expression else variable.span
        if value is not None:
            if traits(value) & EPHEMERAL and not variable.ephemeral:
                detail = f"{node.name} is not declared with ephemeral = true, so it cannot take an ephemeral value."
                raise error("Ephemeral value not allowed", detail, span)
            try:
                value = variable.constraint.apply(value)
            except BadValue as cause:
                why = cause.message if variable.sensitive else cause
                raise error(
                    "Invalid value for input variable", f"This does not suit {node.name}: {why}.", span
                ) from None
        if value is not None and (variable.nullable or not is_null(value)):
            return value
        if variable.default is not None:
            return variable.default
        if value is None:
            detail = f'The variable "{variable.name}" is not set and has no default. Set it with -var or -var-file.'
            raise error("No value for required variable", detail, span)
        raise error("Required variable not set", f"{node.name} may not be null.", span)

    def _variable(self, node: VariableNode, scope: Scope) -> None:
        value = self.variable_value(node, scope)
        declared = node.declaration
        scope[node.key] = mark(value, variable_marks(declared)) if declared.sensitive or declared.ephemeral else value
        if node.rules:
            address = in_module(scope.address, node.key)
            if failures := self.conditions.check(node, address, node.rules, scope.frame, "Invalid value for variable"):
                raise BermError(*failures)

    def _local(self, node: LocalNode, scope: Scope) -> None:
        scope[node.key] = node.code.evaluate(scope.frame)

    def _output(self, node: OutputNode, scope: Scope) -> None:
        output = node.declaration
        if node.rules:
            address, summary = in_module(scope.address, node.key), "Module output value precondition failed"
            if failures := self.conditions.check(node, address, node.rules, scope.frame, summary):
                self.conditions_failed(failures)
        value = node.code.evaluate(scope.frame)
        if output.constraint:
            try:
                value = output.constraint.apply(value)
            except BadValue as cause:
                raise error(
                    "Invalid output value", f"It does not fit the output's type: {cause}.", output.span
                ) from None
        found = traits(value)
        if found & EPHEMERAL and not output.ephemeral:
            detail = "This output is not declared with ephemeral = true, so it cannot hold an ephemeral value."
            raise error("Ephemeral value not allowed", detail, output.expression.span)
        if found & SENSITIVE and not (output.sensitive or output.infers_sensitive) and scope.caller is None:
            detail = "This root output would show a secret. If you mean to export it, add sensitive = true."
            raise error("Output refers to sensitive values", detail, output.span)
        scope.outputs[output.name] = mark(value, (output.sensitive and SENSITIVE) | (output.ephemeral and EPHEMERAL))

    def _check(self, node: CheckNode, scope: Scope) -> None:
        address = in_module(scope.address, node.key)
        if messages := self._unreadable.get(address):
            self.conditions.fail(node, address, messages)
            return
        failures = self.conditions.check(node, address, node.rules, scope.frame, ASSERTION_FAILED)
        self.check_block_failed(scope.placed(failures, address))

    def scoped_read_failed(self, instance: Instance, cause: BermError) -> None:
        """A check block's own data source fails only that check."""
        self.problems += as_warnings(instance.placed(cause.diagnostics))
        address = in_module(instance.address.module, f"check.{instance.node.declaration.check}")
        self._unreadable[address] = [f"{each.summary}: {each.detail}" for each in cause.diagnostics]

    def check_block_failed(self, failures: list[Diagnostic]) -> None:
        self.problems += as_warnings(failures)

    def _call(self, node: CallNode) -> None:
        name = node.called.path[-1]
        expanded = [(scope, self.expand(node, node.repeat, scope)) for scope in self.scopes.get(node.config.path, ())]
        for scope, instances in expanded:
            children = {
                key: self.new_scope(node.called, (*scope.address, (name, key)), (scope, scope.frame_with(bound)))
                for key, bound in instances.items()
            }
            scope.children[name] = (node.repeat, children)

    def _provider(self, node: ProviderNode) -> None:
        for scope in self.scopes.get(node.config.path, ()):
            for key, bound in self.expand(node, node.repeat, scope).items():
                address = ProviderAddress(node.address.source, node.address.module, node.address.alias, key)  # type: ignore[arg-type]
                try:
                    config = node.code.evaluate(scope.frame_with(bound))
                except BermError as cause:
                    raise scope.failure(cause, str(address)) from None
                self.pool.offer(address, bare(config), partial(self._report_provider, node, scope, address, config))
                self.provider_offered(address)

    def provider_offered(self, address: ProviderAddress) -> None:
        pass

    def _report_provider(
        self, node: ProviderNode, scope: Scope, address: ProviderAddress, config: Value, found: Sequence[Diagnostic]
    ) -> None:
        if not node.block and any(each.severity == "error" for each in found):
            detail = f"The configuration has no provider block for {address.source}, and it may need one."
            found = [Diagnostic("Invalid provider configuration", detail), *found]
        report(scope.placed(found, str(address), node.span), self.problems, config)

    def _keyed_provider(self, node: ResourceNode, scope: Scope, frame: Frame) -> ProviderAddress:
        assert node.provider_key and node.binding.key
        if node.binding.key_module is not None:
            while scope.caller and len(scope.address) >= len(node.binding.key_module):
                scope, frame = scope.caller
        try:
            key = convert(node.provider_key.evaluate(frame), STRING)
        except BadValue:
            key = None
        plain = node.binding.address
        address = ProviderAddress(plain.source, plain.module, plain.alias, key) if type(key) is str else None
        if address is None or not self.pool.is_offered(address):
            detail = f"This must be one of the for_each keys of {plain}, known before apply and not sensitive."
            raise error("Provider instance not present", detail, node.binding.key.span)
        return address
