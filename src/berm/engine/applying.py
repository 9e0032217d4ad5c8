"""The walk that carries out a plan. Each instance is planned again with its final inputs, and held to the plan."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from berm.diagnostics import BermError, error
from berm.engine.conditions import Conditions
from berm.engine.contract import departures
from berm.engine.data_sources import read_data
from berm.engine.expansion import Instances, collection, invalid
from berm.engine.instances import Instance, Live, display_id, live_object, provider_fault, report, stored_value
from berm.engine.lookups import Lookups
from berm.engine.nodes import Node, Provisioning, Repeat, ResourceNode, TriggerNode
from berm.engine.operations import Call, Operations, deletion, planned_object
from berm.engine.parts import check_parts
from berm.engine.program import Program, upstream
from berm.engine.provisioning import provision
from berm.engine.refresh import schema_for
from berm.engine.removals import removal_for
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Job
from berm.engine.scopes import Scope
from berm.engine.secrets import NewSecrets
from berm.engine.steps import is_settled
from berm.engine.takeovers import Takeovers
from berm.engine.twins import Twins
from berm.engine.validating import validate_config
from berm.engine.walk import Walk
from berm.lang.frames import Frame
from berm.model.addresses import Address, InstanceKey, ModuleInstance, module_path
from berm.model.events import StepOutput
from berm.model.plans import Change, Invocation, Plan
from berm.model.providers import Provider, Remote
from berm.model.runs import Counts, Effect
from berm.model.state import State, StoredObject
from berm.values.core import SENSITIVE, BadValue, Value, is_wholly_known, traits
from berm.values.equality import same
from berm.values.marks import bare, marked_paths
from berm.values.paths import show_path

_CHANGED_SINCE = "A file, or a value that it refers to, is no longer what it was in the plan. Plan again."


def new_deposed_key() -> str:
    return os.urandom(4).hex()


def provisioners_for(program: Program, address: Address) -> Sequence[Provisioning]:
    owner = program.resources.get(address.declaration) or removal_for(program, address)
    return owner.provisioners if owner and not address.deposed else ()


def _created_first(program: Program, plan: Plan) -> set[Node]:
    """As in OpenTofu, a new object stores `create_before_destroy` only if a block with instances asks for it."""
    asking = {name: node for name, node in program.resources.items() if node.declaration.create_before_destroy}
    if not asking:
        return set()
    staying = {each.address.declaration for each in plan.changes if each.action not in ("delete", "forget")}
    return upstream(asking[name] for name in staying & asking.keys())


def _refuse(secrets: Sequence[str], why: str) -> None:
    if secrets:
        detail = f"{', '.join(secrets)} {why}. Configure a key, or set BERM_SECRETS=plaintext."
        raise error("New secrets would be stored in plaintext", detail)


class Applying(Walk):
    applying = True

    def __init__(
        self,
        runtime: Runtime,
        variables: Mapping[str, Value],
        plan: Plan,
        effects: Mapping[Address, Effect],
        guard: NewSecrets | None,
    ) -> None:
        super().__init__(runtime, variables, plan.timestamp)
        self.conditions = Conditions(plan.checks)
        self.counts = Counts()
        self.operations: Operations
        self._plan = plan
        self._knowledge = runtime.knowledge
        self._effects = effects
        self._guard = guard
        self._created_first = _created_first(self.program, plan)
        self._twins = Twins(self.problems)
        self._takeovers = Takeovers(runtime.knowledge, self.problems)
        self._stops_at_first_error = self.context.settings.rollback and plan.options.mode == "normal"
        self._lookups = Lookups(self.schemas, self.context.directory)
        self._expansions: dict[tuple[Node, ModuleInstance], Instances] = {}
        self._changes = {change.address: change for change in plan.changes}
        self._existing: dict[tuple[ModuleInstance, str], list[Address]] = {}
        for address in plan.prior.objects:
            change = self._changes.get(address)
            leaving = change and change.action in ("delete", "forget") and plan.options.mode != "destroy"
            if not address.deposed and not leaving:
                self._existing.setdefault((address.module, address.local_name), []).append(address)
        self._triggered: dict[tuple[Address | None, bool], list[Invocation]] = {}
        for each in plan.invocations:
            self._triggered.setdefault((each.trigger, each.event.startswith("before_")), []).append(each)

    def halted(self) -> object:
        stopped = self._stops_at_first_error and self.scheduler.failed
        return stopped or self.context.interrupt.count or self.operations.journal_failed

    def unknown_instances(self, node: Node, repeat: Repeat, frame: Frame) -> Instances:
        raise invalid(repeat, frame, f"The value of {repeat.kind} is still unknown during apply.")

    def resource(self, node: ResourceNode) -> Sequence[Job]:
        return self.transient_jobs(node)

    def resource_value(self, scope: Scope, key: str) -> Value:
        node = self.node_for(scope, key)
        values: dict[InstanceKey, Value] = dict(scope.instances.get(key, ()))
        for address in self._existing.get((scope.address, key), ()):
            if address.key not in values:
                values[address.key] = self._unchanged_value(node, address)
        return collection(node.repeat, values, node.schema.block.type.null)

    def _unchanged_value(self, node: ResourceNode, address: Address) -> Value:
        if (change := self._changes.get(address)) and change.action != "read":
            return change.before
        return stored_value(node.schema, self._plan.prior.objects[address])

    def expand_group(self, node: ResourceNode, module: ModuleInstance) -> None:
        if module in self.scope_at:
            self._expansions[node, module] = self.expand(node, node.repeat, self.scope_at[module])

    async def make(self, node: ResourceNode, change: Change) -> None:
        address = change.address
        scope = self.scope_at.get(address.module)
        bound = self._expansions.get((node, address.module), {}).get(address.key) if node.repeat else {}
        settled = is_settled(node, change)
        bound = {} if settled else bound
        if scope is None or bound is None:
            raise error(
                "Configuration changed", f"{address} is no longer in the configuration. {_CHANGED_SINCE}", node.span
            )
        instance = self.instance(node, scope, address.key, bound)
        try:
            self.check(instance, node.preconditions)
            if change.action == "no-op":
                value = change.after
            else:
                provider = await self.pool.serving(change.provider, address)
                config = change.config if settled else node.code.evaluate(instance.frame)
                if not is_wholly_known(config):
                    raise error(
                        "Configuration contains unknown value",
                        "Something that it refers to was left out of this apply.",
                    )
                value = await (self._read if change.action == "read" else self._write)(
                    provider, instance, change, config
                )
            scope.instances.setdefault(node.key, {})[address.key] = value
            self.check(instance, node.postconditions, value)
        except BermError as cause:
            if not node.declaration.check:
                raise instance.failure(cause) from None
            self.scoped_read_failed(instance, cause)
            scope.instances.setdefault(node.key, {})[address.key] = change.after

    async def _read(self, provider: Provider, instance: Instance, change: Change, config: Value) -> Value:
        await validate_config(provider, instance, config, self.problems)
        live = await read_data(provider, instance, config, self.problems, self.context.listener)
        self._refuse_secrets(replace(change, after=live.value))
        self.operations.write((instance.address, live.stored))
        return live.value

    def _refuse_secrets(self, change: Change) -> None:
        """Some expressions, such as `try`, give an unknown that shows no mark until it is known."""
        if self._guard and traits(change.after) & SENSITIVE:
            _refuse(list(self._guard.in_change(change)), "turned out to be secret")

    def _before(self, change: Change) -> Live:
        stored = self._plan.prior.objects[change.address]
        return Live(Remote(bare(change.before), stored.private, change.before_identity), change.before, stored)

    async def _write(self, provider: Provider, instance: Instance, change: Change, config: Value) -> Value:
        node, address = instance.node, instance.address
        before = self._before(change) if change.action == "update" else None
        if config is change.config:
            final, given = change, bare(config)
        else:
            final, given = await self._twins.plan_change(provider, instance, config, before)
        check_parts(change, final)
        planned = bare(final.after)
        if change.config is None:
            faults = list(departures(bare(change.after), planned))
        elif faults := list(departures(bare(change.config), bare(config))):
            places = ", ".join(show_path(fault.path) for fault in faults)
            raise error("Configuration changed", f"With all values known, it differs in {places}. Plan again.")
        if before and final.action not in ("update", "no-op"):
            faults.append(BadValue("it was to be updated, and would now be replaced"))
        if faults:
            raise provider_fault("Provider produced inconsistent final plan", change.provider, faults, _CHANGED_SINCE)
        self._refuse_secrets(final)
        like = StoredObject(
            provider=change.provider,
            attributes=b"",
            dependencies=node.dependencies(),
            create_before_destroy=change.action == "create-delete" or node in self._created_first,
            # Until its provisioners have run, a crash must leave the object marked as unfinished.
            tainted=not before and any(each.declaration.when == "create" for each in node.provisioners),
        )
        call = Call(
            address=address,
            action="update" if before else "create",
            schema=node.schema,
            like=like,
            before=before,
            planned=Remote(planned, final.private, final.after_identity),
            config=given,
            secrets=config,
            sensitive=list(marked_paths(final.after)),
            meta=instance.meta,
            deposes=self._effects[address].deposed,
            has_parts=bool(final.parts),
        )
        for invocation in self._triggered.get((address, True), ()):
            await self.invoke(invocation)
        self.operations.begin(address, call.action, display_id(change.before) if before else "", provider)
        effect = self._effects[address]
        try:
            value = await self._call_and_provision(provider, instance, call, effect)
        except BermError:
            effect.failed = True
            effect.planned = planned_object(call)
            effect.seconds = self.operations.end(address, failed=True)
            raise
        effect.seconds = self.operations.end(address, display_id(value))
        if not before:
            self._takeovers.note_created(address, change.provider, value)
        self.counts.changed += bool(before)
        self.counts.added += not before
        return value

    async def _call_and_provision(self, provider: Provider, instance: Instance, call: Call, effect: Effect) -> Value:
        node, address = instance.node, instance.address
        if call.before and not call.has_parts and same(call.before.remote.value, call.planned.value):
            live = live_object(node.schema, call.before.remote, call.sensitive, call.like)  # Only its marks change.
            effect.started, effect.after = True, live.stored
            self.operations.write((address, live.stored))
            return live.value
        facts = self._knowledge.of(instance.provider.source, address.type)
        if not call.before and (facts.lookup or facts.local_path):
            seen = await self._lookups.look(
                provider, instance.provider, node.schema, address.type, facts, call.planned.value
            )
            if seen.found and self._guard:
                found = list(self._guard.in_state(State(objects={address: seen.found.stored})))
                _refuse(found, "exists already, and the history would keep its secret value for a rollback")
            effect.absent_before, effect.overwrote = seen.absent, seen.found.stored if seen.found else None
            call = replace(call, absent_before=seen.absent)
        effect.started = True
        result = await self.operations.perform(provider, call)
        effect.after = result.live.stored if result.live else None
        instance.report(result.diagnostics, self.problems)
        assert result.live
        if call.like.tainted:
            frame = instance.scope.frame_with({**instance.frame.bound, "self": result.live.value})
            instance.scope.instances.setdefault(node.key, {})[address.key] = result.live.value
            frame.values = _WithSelf(instance, self.resource_value)
            await provision(node.provisioners, "create", address, frame, self.context, self.problems)
            effect.after = replace(result.live.stored, tainted=False)
            self.operations.write((address, effect.after))
        return result.live.value

    async def delete(self, change: Change) -> None:
        effect = self._effects[change.address]
        address = change.address.with_deposed(effect.deposed) if effect.deposed else change.address
        provider = await self.pool.serving(change.provider, change.address)
        schema, before = schema_for(self.schemas, change.provider, address), self._before(change)
        call = deletion(address, schema, before, change.private if change.action == "delete" else before.remote.private)
        self.operations.begin(address, "delete", display_id(change.before), provider)
        effect.started = True
        try:
            if (provisioners := provisioners_for(self.program, address)) and not before.stored.tainted:
                frame = self._destroy_frame(address, change.before)
                await provision(provisioners, "destroy", address, frame, self.context, self.problems)
            objects = self.operations.recording.state.objects
            if change.action != "delete-create" and (heir := await self._takeovers.heir(provider, call, objects)):
                self.operations.write((address, None))
                detail = f"{heir} has taken over the object of {address}. Deleting that would leave none."
                self.problems.warn("Old object not deleted", detail, change.span)
            elif (result := await self.operations.perform(provider, call)).diagnostics:
                report(self.root.placed(result.diagnostics, str(address), change.span), self.problems)
        except BermError as cause:
            effect.failed = True
            self.operations.end(address, failed=True)
            raise self.root.failure(cause, str(address), change.span) from None
        self.operations.end(address)
        self.counts.destroyed += 1

    def _destroy_frame(self, address: Address, value: Value) -> Frame:
        """A destroy provisioner sees only its own object, its key and paths: its module instance may be gone."""
        constants = self.program.constants
        values = constants.get(module_path(address.module), constants[()])
        return Frame(
            values, self.root.frame.host, {}, {"self": value, "count.index": address.key, "each.key": address.key}
        )

    def triggers(self, node: TriggerNode) -> Sequence[Job]:
        owners = [
            each for each, early in self._triggered if each and not early and each.declaration == node.resource.name
        ]
        return [partial(self.invoke_all, owner) for owner in owners]

    async def invoke_all(self, trigger: Address | None) -> None:
        for invocation in self._triggered.get((trigger, False), ()):
            await self.invoke(invocation)

    async def invoke(self, invocation: Invocation) -> None:
        address = invocation.action
        node, scope = self.program.resources[address.declaration], self.scope_at[address.module]
        action = Instance(node, scope, address, scope.frame, invocation.provider)
        config = scope.instances[node.key][address.key]
        provider = await self.pool.serving(invocation.provider, address)
        self.operations.begin(address, "invoke", "", provider)
        failed = True
        try:
            show = partial(StepOutput, address, "action")
            reply = await provider.invoke_action(
                address.type, bare(config), lambda line: self.context.listener(show(line))
            )
            failed = reply.failed
        finally:
            self.operations.end(address, failed=failed)
        action.report(reply.diagnostics, self.problems, config)


class _WithSelf(dict[str, Value]):
    """A provisioner may name its own resource, whose value must not be settled while instances are still to come."""

    def __init__(self, instance: Instance, resource_value: Callable[[Scope, str], Value]) -> None:
        self._scope = instance.scope
        self._own = instance.node.key
        self._resource_value = resource_value

    def __missing__(self, key: str) -> Value:
        return self._resource_value(self._scope, key) if key == self._own else self._scope[key]
