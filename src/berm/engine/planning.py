"""The walk that makes a plan: each instance is refreshed, evaluated and planned as soon as what it refers to is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Span, error
from berm.engine.conditions import ASSERTION_FAILED, as_warnings, has_conditions
from berm.engine.data_sources import awaited_resources, read_data
from berm.engine.expansion import Instances, invalid
from berm.engine.imports import find_object, not_found, requested_imports
from berm.engine.instances import Instance, Live, stored_value, with_marks
from berm.engine.moves import apply_moves, statements
from berm.engine.nodes import Node, Repeat, ResourceNode, TriggerNode
from berm.engine.pointers import ReplaceTriggers, triggered_actions
from berm.engine.proposal import proposed_new, without_write_only
from berm.engine.refresh import Refresher
from berm.engine.removals import Removals
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Job, Skip
from berm.engine.scopes import Scope
from berm.engine.targeting import Selection
from berm.engine.twins import Twins
from berm.engine.undo.rules import attributes_of
from berm.engine.validating import validate_config
from berm.engine.walk import Walk
from berm.lang.frames import Frame
from berm.model.addresses import Address, InstanceKey, ModuleInstance, ProviderAddress
from berm.model.events import StepStarted
from berm.model.plans import REPLACEMENTS, Change, Deferral, Importing, Invocation, PlanOptions
from berm.model.providers import Provider
from berm.model.state import State
from berm.values.core import ANY_UNKNOWN, EPHEMERAL, Value, is_wholly_known
from berm.values.marks import bare, mark, marked_paths


class Planning(Walk):
    def __init__(
        self, runtime: Runtime, variables: Mapping[str, Value], timestamp: str, state: State, options: PlanOptions
    ) -> None:
        super().__init__(runtime, variables, timestamp)
        program = self.program
        self.options = options
        self.timestamp = timestamp
        self.prior = state.copy()
        self.move_statements = statements(program, self.problems)
        self.problems.raise_errors()
        self.moved_from = apply_moves(program, self.move_statements, self.prior.objects, self.problems)
        self.selection = Selection(program, options, self.prior.objects)
        self.refresher = Refresher(self.prior.objects, self.moved_from, runtime, self.problems)
        self.removals = Removals(self)
        self._twins = Twins(self.problems)
        self.changes: dict[Address, Change] = {}
        self.changing: dict[str, set[ModuleInstance]] = {}
        """For each resource, the module instances in which it has a change."""
        self.deferred: dict[Node, Deferral] = {}
        self.invocations: list[Invocation] = []
        self.stored: dict[str, list[Address]] = {}
        """By declaration, the stored objects that no visited resource has claimed yet."""
        self._unread: dict[ProviderAddress, list[Address]] = {}
        self._in_doubt = {intent.address for intent in state.doubts.values()}
        self._imports: dict[Address, tuple[Importing, Span]] = {}
        self._owners: dict[str, dict[Value, Address]] = {}
        self._to_replace = frozenset(options.replace)
        self._replace_triggers = ReplaceTriggers(self.changes)
        self._triggering: dict[ResourceNode, list[Instance]] = {}
        for address, stored in self.prior.objects.items():
            self.stored.setdefault(address.declaration, []).append(address)
            node = program.resources.get(address.declaration)
            ahead = node is None or not (node.provider_key or (node.meta and node.meta.references))
            if ahead and address.mode == "managed" and options.refresh == "all" and self.selection.includes(address):
                self._unread.setdefault(node.binding.address if node else stored.provider, []).append(address)

    def reads(self, address: Address) -> bool:
        """An interrupted update or delete is settled by reading its object, whatever was asked."""
        return self.options.refresh == "all" or address in self._in_doubt

    def add(self, change: Change) -> None:
        change.previous_address = self.moved_from.get(change.address)
        self.changes[change.address] = change
        if change.action != "no-op":
            self.changing.setdefault(change.address.declaration, set()).add(change.address.module)

    def provider_offered(self, address: ProviderAddress) -> None:
        unread = self._unread.pop(address, ())
        self.scheduler.when_idle((each.type, partial(self._read_ahead, each, address)) for each in unread)

    async def _read_ahead(self, address: Address, provider: ProviderAddress) -> None:
        node = self.program.resources.get(address.declaration)
        try:
            meta = bare(node.meta.evaluate(self.root.frame)) if node and node.meta else None
            await self.refresher.current(address, provider, True, meta)
        except BermError as cause:
            raise self.root.failure(cause, str(address), node.span if node else None) from None

    def unknown_instances(self, node: Node, repeat: Repeat, frame: Frame) -> Instances:
        if self.options.mode == "normal" and self.changing.keys().isdisjoint(node.dependencies()):
            raise invalid(
                repeat, frame, f"The value of {repeat.kind} is unknown, and no change in this plan settles it."
            )
        reason = f"its {repeat.kind} depends on values known only after apply"
        self.deferred[node] = Deferral(node.name, reason, repeat.expression.span)
        raise Skip

    def conditions_failed(self, failures: list[Diagnostic]) -> None:
        if failures and self.options.mode == "normal":
            raise BermError(*failures)
        self.problems += as_warnings(failures) if self.options.mode == "refresh-only" else ()

    def check_block_failed(self, failures: list[Diagnostic]) -> None:
        """An assertion that cannot be evaluated is a mistake in the configuration, not a finding."""
        super().check_block_failed([each for each in failures if each.summary == ASSERTION_FAILED])
        self.conditions_failed([each for each in failures if each.summary != ASSERTION_FAILED])

    def resource(self, node: ResourceNode) -> Sequence[Job]:
        if node.mode in ("ephemeral", "action"):
            return self.transient_jobs(node)
        expanded = [(scope, self.expand(node, node.repeat, scope)) for scope in self.scopes.get(node.config.path, ())]
        if has_conditions(node):
            self.conditions.expect(node)
        for scope, instances in expanded:
            scope.instances[node.key] = dict.fromkeys(instances, ANY_UNKNOWN)
        work = self._managed if node.mode == "managed" else self._data
        jobs: list[Job] = [
            partial(self._guarded, work, node, scope, key, bound)
            for scope, instances in expanded
            for key, bound in instances.items()
        ]
        if node.imports and self.options.mode == "normal":
            self._expect_imports(node)
        if self.options.mode != "destroy":
            left_over = [each for each in self.stored.pop(node.name, ()) if each.deposed or not self.declares(each)]
            jobs += self.removals.jobs(left_over)
        return jobs

    def declares(self, address: Address) -> bool:
        scope = self.scope_at.get(address.module)
        return scope is not None and address.key in scope.instances.get(address.local_name, ())

    def _expect_imports(self, node: ResourceNode) -> None:
        managed = set(self.stored.get(node.name, ()))  # Unlike `prior`, this does not depend on how far refresh is.
        for address, (source, span) in requested_imports(node, self.root).items():
            if not self.declares(address) or (node.generated and not self.options.generate_config):
                detail = f"The configuration has no {address}. Add it, or use plan -generate-config-out=FILE."
                raise error("Configuration for import target does not exist", detail, span)
            if address not in managed:
                self._imports[address] = (source, span)

    async def _guarded(
        self, work: Any, node: ResourceNode, scope: Scope, key: InstanceKey, bound: dict[Any, Value]
    ) -> None:
        instance = self.instance(node, scope, key, bound)
        try:
            if self.selection.includes(instance.address) or (self.options.mode == "destroy" and node.mode == "data"):
                value = await work(await self.pool.serving(instance.provider, instance.address), instance)
            else:
                value = stored_value(node.schema, self.prior.objects.get(instance.address))
        except BermError as cause:
            raise instance.failure(cause) from None
        scope.instances[node.key][key] = value

    async def _managed(self, provider: Provider, instance: Instance) -> Value:
        node, address = instance.node, instance.address
        live = await self.refresher.current(address, instance.provider, self.reads(address), instance.meta)
        if self.options.mode != "normal":
            if live and self.options.refresh != "none":
                self.note_dependencies(node, address, live, False)
            value = live.value if live else node.schema.block.type.unknown
            self.check(instance, node.preconditions)
            self.check(instance, node.postconditions, value)
            return value
        importing = None
        if address in self._imports:
            importing = self._imports[address][0]
            live = await self._import(provider, instance, importing)
            if importing.identity and live.remote.identity:
                importing = replace(importing, identity=live.remote.identity)  # With what the provider filled in.
        self.check(instance, node.preconditions)
        if node.generated:
            if live is None or importing is None:
                raise error("Configuration for import target does not exist", f"The configuration has no {address}.")
            change = Change(
                address=address, provider=instance.provider, action="no-op", before=live.value, after=live.value
            )
        else:
            config = node.code.evaluate(instance.frame)
            forced = self._forced(instance) if live else ""
            change, _ = await self._twins.plan_change(provider, instance, config, live, forced)
            if change.importing:
                # Who has an authoritative provider's object is settled once the plan is whole: see `claims`.
                take = self._adopt if change.config is None else self._import
                importing, live = change.importing, await take(provider, instance, change.importing)
                change, _ = await self._twins.plan_change(provider, instance, config, live)
            if live and change.action != "no-op" and self.options.refresh == "changed" and not importing:
                seen, live = live, await self.refresher.current(address, instance.provider, True, instance.meta)
                if live is not seen:
                    change, _ = await self._twins.plan_change(provider, instance, config, live, forced)
        change.importing = importing
        self.add(change)
        if live:
            self.note_dependencies(node, address, live, change.action == "no-op")
            if change.action in REPLACEMENTS:
                self.removals.guard(node, instance.scope, address, live.stored)
        if change.action != "no-op" and node.triggers:
            self._triggering.setdefault(node, []).append(instance)
        self.check(instance, node.postconditions, change.after)
        return change.after

    def _forced(self, instance: Instance) -> str:
        if instance.address in self._to_replace:
            return "replace_by_request"
        triggered = instance.node.replace_triggers and self._replace_triggers.fire(instance)
        return "replace_by_triggers" if triggered else ""

    async def _import(self, provider: Provider, instance: Instance, source: Importing) -> Live:
        address = instance.address
        self.context.listener(StepStarted(address, "import", f"id={source.id}" if source.id else ""))
        live = await find_object(provider, instance.provider, instance.node.schema, address.type, source, self.problems)
        if live is None:
            raise not_found(address)
        self.prior.objects[address] = live.stored
        return live

    async def _adopt(self, provider: Provider, instance: Instance, source: Importing) -> Live:
        """Two addresses must never share an object: removing one would delete it under the other."""
        kind = instance.address.type
        if kind not in self._owners:
            objects = self.prior.objects.items()
            self._owners[kind] = {attributes_of(each).get("id"): at for at, each in objects if at.type == kind}
        if (owner := self._owners[kind].setdefault(source.id, instance.address)) != instance.address:
            detail = f"{source.id} is managed as {owner}. Give this one another name, or use a moved block."
            raise error("Object already managed", detail)
        return await self._import(provider, instance, source)

    def note_dependencies(self, node: ResourceNode, address: Address, live: Live, unchanged: bool) -> None:
        """Until a change is applied, its object may still rely on what it used to."""
        stored, dependencies = live.stored, node.dependencies()
        if stored.dependencies != dependencies or stored.create_before_destroy != node.create_before_destroy:
            if not unchanged:
                dependencies = tuple(sorted({*dependencies, *stored.dependencies}))
            flag = node.create_before_destroy
            self.prior.objects[address] = replace(stored, dependencies=dependencies, create_before_destroy=flag)

    async def _data(self, provider: Provider, instance: Instance) -> Value:
        node, address = instance.node, instance.address
        self.check(instance, node.preconditions)
        config = node.code.evaluate(instance.frame)
        await validate_config(provider, instance, config, self.problems)
        reason = "read_because_config_unknown" if not is_wholly_known(config) else ""
        if not reason and self._awaits_change(instance):
            reason = "read_because_dependency_pending"
        block = node.schema.block
        pending = with_marks(
            node.schema, proposed_new(block, block.type.unknown, bare(config)), list(marked_paths(config))
        )
        change = Change(
            address=address,
            provider=instance.provider,
            action="read",
            before=block.type.null,
            after=pending,
            span=node.span,
        )
        if reason:
            if self.options.mode == "normal":
                self.prior.objects.pop(address, None)
                self.add(replace(change, reason=reason))
                self.check(instance, node.postconditions, pending)
            return pending
        if node.declaration.check and self.options.mode == "normal":
            self.changes[address] = replace(change, reason="read_because_check_nested")
        try:
            live = await read_data(provider, instance, config, self.problems, self.context.listener)
            self.prior.objects[address] = live.stored
            if address in self.changes:
                self.changes[address].after = live.value
            self.check(instance, node.postconditions, live.value)
        except BermError as cause:
            if not node.declaration.check:
                raise
            self.scoped_read_failed(instance, cause)
            return pending
        return live.value

    async def open(self, provider: Provider, instance: Instance, config: Value) -> Value:
        """What it reads may not exist until this plan is applied. Terraform opens it anyway, and OpenTofu waits."""
        try:
            return await super().open(provider, instance, config)
        except BermError:
            if not self._awaits_change(instance):
                raise
            await validate_config(provider, instance, config, self.problems)
            return mark(instance.node.schema.block.type.unknown, EPHEMERAL)

    def _awaits_change(self, reader: Instance) -> bool:
        return any(
            each.config is not reader.node.config or reader.address.module in self.changing[each.name]
            for each in awaited_resources(self.program, reader.node, self.changing)
        )

    def triggers(self, node: TriggerNode) -> Sequence[Job]:
        return [partial(self._plan_triggered, instance) for instance in self._triggering.get(node.resource, ())]

    async def _plan_triggered(self, instance: Instance) -> None:
        operation = "update" if self.changes[instance.address].action == "update" else "create"
        for event in (f"before_{operation}", f"after_{operation}"):
            for pointer, address in triggered_actions(instance, event):
                await self.plan_invocation(pointer.node, address, instance.address, event)

    async def plan_invocation(self, node: ResourceNode, address: Address, trigger: Address | None, event: str) -> None:
        scope = self.scope_at[address.module]
        action = Instance(node, scope, address, scope.frame, node.binding.address)
        config = scope.instances[node.key][address.key]
        try:
            provider = await self.pool.serving(action.provider, address)
            await validate_config(provider, action, config, self.problems)
            action.report((await provider.plan_action(address.type, bare(config))).diagnostics, self.problems, config)
        except BermError as cause:
            raise action.failure(cause) from None
        shown = node.schema.block.with_sensitive_marks(without_write_only(node.schema.block, config))
        self.invocations.append(Invocation(address, action.provider, shown, trigger, event))
