"""The engine's one entrance: a configuration with its running providers, and all that can be done with them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostic, Diagnostics, error
from berm.engine.building import build_program
from berm.engine.claims import settle_claims
from berm.engine.context import Context
from berm.engine.execution import Execution, is_to_be_undone, now
from berm.engine.history import changed_since, run_to_undo, save_run
from berm.engine.imports import find_object, not_found
from berm.engine.knowledge.facts import Knowledge
from berm.engine.moves import statements
from berm.engine.nodes import Node
from berm.engine.planner import make_plan
from berm.engine.planning import Planning
from berm.engine.pool import Pool
from berm.engine.program import Program, upstream
from berm.engine.recovery import (
    adopt,
    adopt_proven,
    doubt_diagnostics,
    doubted_providers,
    doubtful_creates,
    settle_by_reading,
)
from berm.engine.refresh import schema_for
from berm.engine.runtime import Runtime
from berm.engine.secrets import NewSecrets
from berm.engine.steps import build_tasks
from berm.engine.undo.decisions import Decisions
from berm.engine.undo.forecast import forecast
from berm.engine.undo.progress import fill_in_unfinished, with_moves
from berm.engine.validating import Validation
from berm.hcl.ast import Expression
from berm.model.addresses import Address, ProviderAddress, ProviderSource
from berm.model.declarations import Configuration
from berm.model.plans import REPLACEMENTS, Importing, Plan, PlanOptions
from berm.model.providers import Watch, Watching
from berm.model.runs import Applied, RollbackPlan
from berm.model.schemas import ProviderSchema, Schemas
from berm.model.state import State, Store
from berm.values.core import Value


class Engine:
    """Use one for both plan and apply, so that providers keep running in between; then `close` it."""

    def __init__(self, configuration: Configuration, context: Context) -> None:
        self._configuration = configuration
        self._context = context
        self._pool = Pool(context.providers, context.stand_in)
        self._knowledge = Knowledge(context.settings)
        self._schemas: dict[ProviderSource, ProviderSchema] = {}
        self._program: Program | None = None
        self._stored: set[ProviderAddress] = set()
        """The providers that states have named, and that the program was built for."""
        self._watcher: Callable[[], object] | None = None

    async def schemas(self, state: State | None = None) -> Schemas:
        await self._load_schemas(_providers_of(state))
        return self._schemas

    async def validate(self, variables: Mapping[str, Value] = {}) -> list[Diagnostic]:
        try:
            runtime = await self._prepare(())
        except BermError as cause:
            return list(cause.diagnostics)
        program, walk = runtime.program, Validation(runtime, variables, None)
        statements(program, walk.problems)
        await walk.visit(program.nodes)
        for lint in filter(None, (each.module.lint for each in self._configuration.walk())):
            try:
                walk.problems += lint()
            except BermError as cause:  # What stops a linter has usually stopped the module's rendering too.
                said = {(each.summary, each.detail) for each in walk.problems}
                walk.problems += [each for each in cause.diagnostics if (each.summary, each.detail) not in said]
        return list(dict.fromkeys([*self._configuration.warnings, *program.warnings, *walk.problems]))

    async def synth(self, variables: Mapping[str, Value], problems: Diagnostics) -> str:
        """What the modules of other formats render to. Warnings go to `problems`."""
        from berm.engine.rendering import Rendering

        walk = Rendering(await self._prepare(()), variables, now())
        await walk.visit(walk.program.nodes)
        Diagnostics(dict.fromkeys(walk.problems)).raise_errors()
        problems += walk.problems
        shown = [(walk.scope_at[module].config.module.show, found) for module, found in walk.rendered.items()]
        return "".join(show(found) for show, found in shown if show)

    async def plan(self, state: State, variables: Mapping[str, Value], options: PlanOptions) -> Plan:
        if options.invoke:
            options = replace(options, mode="refresh-only")
        start, notes = state, []
        if any(intent.absent_before for intent in doubtful_creates(state)):
            start = state.copy()
            notes = await self._settle(start, variables)
        planning = await self._planning(start, variables, options)
        plan = await make_plan(planning, state, variables)
        settle_claims(plan, self._knowledge)
        plan.diagnostics += [*notes, *doubt_diagnostics(plan.prior, "warning")]
        if not plan.errored:
            forecast(planning.runtime, plan)
            if options.mode == "normal" and any(
                each.action == "delete" or each.action in REPLACEMENTS for each in plan.changes
            ):
                try:
                    build_tasks(planning.program, plan, None)
                except BermError as cause:
                    plan.diagnostics += cause.diagnostics
        return plan

    async def apply(
        self,
        plan: Plan,
        store: Store,
        ephemeral_variables: Mapping[str, Value] = {},
        *,
        refuse_secrets: bool = False,
        continues: str = "",
    ) -> Applied:
        """`refuse_secrets` stops a change that turns out to store a secret which the plan did not show as one.

        `continues` is the id of the apply that this is a further round of: they are recorded and undone as one.
        """
        if plan.errored:
            raise error("Cannot apply an incomplete plan", "Planning failed. Fix the errors and plan again.")
        if missing := [name for name in plan.apply_time_variables if name not in ephemeral_variables]:
            detail = f"Ephemeral variables are not saved in a plan. Set these again: {', '.join(missing)}."
            raise error("No value for required variable", detail)
        runtime = await self._prepare({*_providers_of(plan.prior), *(each.provider for each in plan.changes)})
        guard = self.new_secrets(plan.base) if refuse_secrets else None
        variables = {**ephemeral_variables, **plan.variables}
        return await Execution(runtime, store).apply(plan, variables, guard, continues)

    async def abandon(
        self, state: State, store: Store, variables: Mapping[str, Value], run_id: str, cause: Sequence[Diagnostic]
    ) -> Applied:
        """End an apply whose next round cannot be planned, as one that fails is ended."""
        plan = await self.plan_rollback(state, store, variables, run_id)
        run = plan.run
        run.status = "interrupted" if self._context.interrupt.count else "failed"
        if is_to_be_undone(run, state, self._context.settings):
            undone = await self.roll_back(plan, store, variables)
            return replace(undone, run_id=run.id, diagnostics=[*cause, *undone.diagnostics])
        save_run(store, run)
        return Applied(state=state, counts=run.counts, diagnostics=list(cause), run_id=run.id)

    def new_secrets(self, base: State) -> NewSecrets:
        """The schemas must have been loaded."""
        return NewSecrets(base, self._schemas, self._knowledge)

    async def plan_rollback(
        self, state: State, store: Store, variables: Mapping[str, Value], run_id: str | None, delete_kept: bool = False
    ) -> RollbackPlan:
        run = run_to_undo(store, run_id, state.lineage)
        if run.status == "unfinished":
            fill_in_unfinished(run, state)
        state = with_moves(run, state)
        if state.doubts:
            await self._settle(state, variables)
        steps = Decisions(run, state, self._knowledge, delete_kept).steps(changed_since(store, run))
        return RollbackPlan(run=run, base=state, steps=steps)

    async def roll_back(self, plan: RollbackPlan, store: Store, variables: Mapping[str, Value]) -> Applied:
        calling = [step for step in plan.steps if step.how not in ("leave", "restore")]
        owners = {stored.provider for step in calling for stored in (step.current, step.effect.before) if stored}
        async with self._connected(plan.base, variables, owners) as walk:
            return await Execution(walk.runtime, store).roll_back(plan)

    async def recover(
        self, state: State, variables: Mapping[str, Value], address: Address, import_id: str | None
    ) -> State:
        """Settle a create that is in doubt: adopt the object with this id, or with None, declare that there is none."""
        intent = next((each for each in doubtful_creates(state) if each.address.with_deposed("") == address), None)
        if intent is None or intent.planned is None:
            raise error("Nothing to recover", f"No create of {address} is in doubt. berm recover lists those that are.")
        result, owner = state.copy(), intent.planned.provider
        if import_id is None:
            del result.doubts[intent.id]
            return result
        async with self._connected(state, variables, [owner]) as walk:
            provider, schema = await self._pool.configured(owner), schema_for(self._schemas, owner, address)
            found = await find_object(provider, owner, schema, address.type, Importing(import_id), walk.problems)
        if found is None:
            raise not_found(address)
        if not adopt(result, self._schemas, intent, found, tainted=False):
            detail = f"Another object is {address} now. Delete {import_id} or import it elsewhere, then use -absent."
            raise error("Address in use", detail)
        return result

    async def import_object(self, state: State, variables: Mapping[str, Value], address: Address, id: str) -> State:
        node = (await self.program(state)).resources.get(address.declaration)
        if node is None or node.mode != "managed":
            detail = f"The configuration has no managed resource {address.declaration}. Add its block before importing."
            raise error("Configuration for import target does not exist", detail)
        if address in state.objects:
            raise error(
                "Resource already managed", f"The state already has {address}. Remove it with berm state rm first."
            )
        async with self._walked(state, variables, lambda _: [node]) as walk:
            scope = walk.scope_at.get(address.module)
            instances = walk.expand(node, node.repeat, scope) if scope and node not in walk.deferred else {}
            if scope and node not in walk.deferred and address.key in instances:
                owner = walk.instance(node, scope, address.key, instances[address.key]).provider
            elif walk.deferred and not node.provider_key:
                owner = node.binding.address
            else:
                raise error(
                    "Configuration for import target does not exist", f"The configuration has no {address}.", node.span
                )
            provider = await self._pool.configured(owner)
            found = await find_object(provider, owner, node.schema, address.type, Importing(id), walk.problems)
        if found is None:
            raise not_found(address)
        result = state.copy()
        result.objects[address] = found.stored
        result.doubts = {key: intent for key, intent in state.doubts.items() if intent.address != address}
        return result

    async def evaluator(self, state: State, variables: Mapping[str, Value]) -> Callable[[Expression], Value]:
        from berm.engine.console import Console

        console = Console(await self.runtime(state), variables, now(), state)
        await console.load()
        return console.evaluate

    async def graph(self) -> dict[str, list[str]]:
        return (await self.program()).edges()

    async def program(self, state: State | None = None) -> Program:
        return (await self.runtime(state)).program

    async def runtime(self, state: State | None = None) -> Runtime:
        return await self._prepare(_providers_of(state))

    async def watches(self, state: State) -> list[Watch]:
        """From those providers of the last plan or apply that can watch their objects."""
        watches = []
        for owner, provider in self._pool.running().items():
            if isinstance(provider, Watching):
                own = [(a.type, s) for a, s in state.objects.items() if s.provider == owner and a.mode == "managed"]
                watches.append(await provider.watch(own))
        return [watch for watch in watches if watch]

    async def close(self) -> None:
        if self._watcher:
            self._context.interrupt.watchers.remove(self._watcher)
            self._watcher = None
        await self._pool.close()

    async def _settle(self, state: State, variables: Mapping[str, Value]) -> list[Diagnostic]:
        """Changes `state` by what the providers can tell of its doubts."""
        async with self._connected(state, variables, doubted_providers(state)) as walk:
            await settle_by_reading(walk.runtime, state, state.take)
            return await adopt_proven(walk.runtime, state)

    async def _load_schemas(self, stored: Iterable[ProviderAddress]) -> None:
        required = {
            each.source for config in self._configuration.walk() for each in config.module.requirements.values()
        }
        missing = sorted(required.union(each.source for each in stored) - self._schemas.keys())
        problems = Diagnostics()

        async def load(source: ProviderSource) -> None:
            with problems.collecting():
                self._schemas[source] = await self._context.providers.schema(source)

        await asyncio.gather(*map(load, missing))
        problems.raise_errors()

    async def _prepare(self, stored: Iterable[ProviderAddress]) -> Runtime:
        """Ready for another walk."""
        fresh = {each.unkeyed for each in stored} - self._stored
        await self._load_schemas(fresh)
        if self._program is None or not fresh <= self._program.providers.keys():
            self._program = build_program(self._configuration, self._schemas, self._context, self._stored | fresh)
        self._stored |= fresh
        self._pool.begin_walk()
        if self._watcher is None:
            self._watch_for_interrupts()
        return Runtime(self._program, self._schemas, self._context, self._pool, self._knowledge)

    def _watch_for_interrupts(self) -> None:
        loop, interrupt = asyncio.get_running_loop(), self._context.interrupt

        def on_interrupt() -> None:
            if interrupt.count == 2 and not loop.is_closed():
                asyncio.run_coroutine_threadsafe(self._pool.stop(), loop)

        self._watcher = on_interrupt
        interrupt.watchers.append(on_interrupt)

    async def _planning(
        self, state: State, variables: Mapping[str, Value], options: PlanOptions, more: Iterable[ProviderAddress] = ()
    ) -> Planning:
        runtime = await self._prepare({*_providers_of(state), *more})
        return Planning(runtime, variables, now(), state, options)

    @asynccontextmanager
    async def _walked(
        self,
        state: State,
        variables: Mapping[str, Value],
        wanted: Callable[[Program], Iterable[Node]],
        providers: Iterable[ProviderAddress] = (),
    ) -> AsyncIterator[Planning]:
        """Evaluate some nodes against the state as it is, planning nothing."""
        walk = await self._planning(state, variables, PlanOptions(mode="refresh-only", refresh="none"), providers)
        needed = upstream(wanted(walk.program))
        try:
            await walk.visit(node for node in walk.program.nodes if node in needed)
            walk.problems.raise_errors()
            yield walk
        finally:
            await walk.ephemerals.close()

    @asynccontextmanager
    async def _connected(
        self, state: State, variables: Mapping[str, Value], providers: Iterable[ProviderAddress]
    ) -> AsyncIterator[Planning]:
        """With these providers' configurations worked out, so that the pool can start them."""
        owners = {each.unkeyed for each in providers}

        def nodes(program: Program) -> list[Node]:
            return [program.providers[owner] for owner in owners if owner in program.providers]

        async with self._walked(state, variables, nodes, owners) as walk:
            yield walk


def _providers_of(state: State | None) -> set[ProviderAddress]:
    return {stored.provider for stored in state.objects.values()} if state else set()
