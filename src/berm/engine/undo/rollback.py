"""Carries out a rollback. Nothing is called restored until it has been read back and compared."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from functools import partial

from msgspec.structs import replace

from berm.diagnostics import BermError, Diagnostics, error
from berm.engine.instances import Live, display_id, report
from berm.engine.lookups import Lookups
from berm.engine.operations import Call, Operations, deletion
from berm.engine.refresh import read_live, schema_for, upgraded
from berm.engine.runtime import Runtime
from berm.engine.scheduler import Scheduler, Skip
from berm.engine.undo import rules
from berm.engine.undo.by_values import differing, plan_recreate, plan_revert, settable, substituted
from berm.engine.undo.new_ids import NewIds
from berm.engine.undo.rules import attributes_of
from berm.engine.undo.sequence import Part, UndoSequence
from berm.model.addresses import Address
from berm.model.events import RollbackStarted
from berm.model.providers import Provider
from berm.model.runs import Counts, Run, Undone, UndoStep
from berm.model.schemas import ResourceSchema
from berm.model.state import StoredObject
from berm.values.core import Object, Value, is_null
from berm.values.json_codec import to_json


class Rollback:
    def __init__(self, runtime: Runtime, operations: Operations) -> None:
        self.counts = Counts()
        self._context = runtime.context
        self._schemas = runtime.schemas
        self._pool = runtime.pool
        self._knowledge = runtime.knowledge
        self._operations = operations
        self._objects = operations.recording.state.objects
        self._lookups = Lookups(runtime.schemas, runtime.context.directory)
        self._warnings = Diagnostics()
        self._results: dict[Address, Undone] = {}
        self.new_ids = NewIds()
        self._hanging: dict[str, list[Address]] = {}
        """By the name of what they hung on before the apply."""
        self._returned: list[UndoStep] = []
        self._made_by_apply: dict[tuple[str, Hashable], Address] = {}

    async def run(self, run: Run, steps: Sequence[UndoStep]) -> list[Undone]:
        def halted() -> object:
            return self._context.interrupt.count or self._operations.journal_failed

        for step in steps:
            address = step.effect.address
            if step.how == "leave":
                self._results[address] = Undone(
                    address, "kept" if step.undo.extent == "kept" else "left", step.undo.reason
                )
            else:
                self._results[address] = Undone(address, "left", "the rollback was stopped before it got here")
            if (before := step.effect.before) and step.effect.action != "no-op":
                for name in self._knowledge.of(before.provider.source, address.type).hangs_on:
                    self._hanging.setdefault(str(attributes_of(before).get(name)), []).append(address)
            if successor := self._made_again(step):
                self._note_new_ids(step, successor)
            if step.current and step.effect.action == "create" and (known_as := rules.fingerprint(step.current)):
                self._made_by_apply[address.type, known_as] = address
        sequence = UndoSequence(steps, self._perform, self._blocked)
        self._context.listener(RollbackStarted(sum(step.how not in ("leave", "restore") for step in steps)))
        limits = self._context.settings.concurrency_limits
        scheduler = Scheduler(self._context.parallelism, self._warnings, halted, limits, self._context.self_paced)
        await scheduler.run(sequence.tasks)
        # Last of all, since removing a new object can take an old one with it.
        scheduler.when_idle(("", partial(self._confirm_returned, step)) for step in self._returned)
        await scheduler.run(())
        self._undo_bookkeeping(run)
        return sorted(self._results.values(), key=lambda each: each.address.sort_key())

    def _made_again(self, step: UndoStep) -> StoredObject | None:
        """What an earlier attempt at this rollback may have made in place of a deleted object."""
        effect = step.effect
        if step.how == "remove" and effect.deposed:
            return self._objects.get(effect.address.with_deposed(effect.deposed))
        return step.current if step.how == "revert" and effect.action not in ("update", "create", "no-op") else None

    def _blocked(self, step: UndoStep, cause: UndoStep) -> None:
        self._result(step, "left", f"it could be undone only after {cause.effect.address}, which was not")

    def _result(self, step: UndoStep, result: str, reason: str = "") -> None:
        if step.undo.extent == "partial" and not reason:
            result, reason = "partial", step.undo.reason
        self._results[step.effect.address] = Undone(step.effect.address, result, reason)  # type: ignore[arg-type]

    async def _perform(self, step: UndoStep, part: Part) -> bool:
        try:
            if part == "restore":
                self._restore(step)
                return True
            return await {"revert": self._revert, "remove": self._remove, "recreate": self._recreate}[part](step)
        except BermError as cause:
            first = next(each for each in cause.diagnostics if each.severity == "error")
            self._result(step, "left", " ".join(f"{first.summary}: {first.detail}".removesuffix(": ").split()))
        except Skip:
            self._result(step, "left", "its provider could not be configured")
        return False

    async def _open(self, address: Address, stored: StoredObject) -> tuple[Provider, ResourceSchema, Live]:
        provider, schema = (
            await self._pool.configured(stored.provider),
            schema_for(self._schemas, stored.provider, address),
        )
        return provider, schema, await upgraded(provider, schema, address.type, stored, self._warnings)

    async def _call(self, provider: Provider, call: Call) -> Live | None:
        self._operations.begin(
            call.address, call.action, display_id(call.before.value) if call.before else "", provider
        )
        try:
            result = await self._operations.perform(provider, call)
            if result.live or call.action != "delete":  # Gone is gone, whatever the provider said.
                report(result.diagnostics, self._warnings)
        except BermError:
            self._operations.end(call.address, failed=True)
            raise
        self._operations.end(call.address, display_id(result.live.value) if result.live else "")
        self.counts.added += call.action == "create"
        self.counts.changed += call.action == "update"
        self.counts.destroyed += call.action == "delete"
        return result.live

    def _note_new_ids(self, step: UndoStep, successor: StoredObject) -> None:
        address, stored = step.effect.address, step.effect.before
        assert stored
        schema = self._schemas[stored.provider.source].resource(address.mode, address.type)
        self.new_ids.note(address.declaration, schema, stored, successor)

    def _restore(self, step: UndoStep) -> None:
        effect, earlier = step.effect, step.effect.before
        if earlier and (new_ids := self.new_ids.mentioned_by(earlier)):
            earlier = replace(earlier, attributes=to_json(substituted(attributes_of(earlier), new_ids)))
        if effect.action == "no-op" and attributes_of(earlier) == attributes_of(effect.before):
            del self._results[effect.address]
            return
        leftover = [(effect.address.with_deposed(effect.deposed), None)] if effect.deposed else []
        self._operations.write((effect.address, earlier), *leftover)
        self._result(step, "restored" if earlier else "removed")

    async def _read(self, address: Address) -> tuple[Provider, ResourceSchema, Live | None]:
        provider, schema, last = await self._open(address, self._objects[address])
        live = await read_live(provider, schema, address.type, last, None, self._warnings)
        self._operations.write((address, live.stored if live else None))
        return provider, schema, live

    async def _revert(self, step: UndoStep) -> bool:
        effect = step.effect
        if effect.action == "create":
            return await self._give_back(step)
        assert effect.before
        reverted = await self._put_back(step, effect.before)
        if reverted is None and effect.action not in ("update", "no-op") and not step.pet:
            return await self._recreate(step)
        if reverted is None:
            raise error("It no longer exists")
        return reverted

    async def _give_back(self, step: UndoStep, reinstates: str = "") -> bool:
        """An object that a create only took over was nobody's to manage before."""
        assert step.effect.overwrote
        reverted = await self._put_back(step, step.effect.overwrote)
        if reverted is None:
            raise error("It no longer exists")
        if reverted:
            self._operations.write(*self._operations.removal(step.effect.address, reinstates))
        return reverted

    async def _put_back(self, step: UndoStep, stored: StoredObject) -> bool | None:
        """Give the object the values of `stored`. None if it is gone."""
        effect, address = step.effect, step.effect.address
        provider, schema, current = await self._read(address)
        if current is None:
            return None
        earlier = (await self._open(address, stored))[2]
        target = substituted(earlier.remote.value, self.new_ids.mentioned_by(stored))
        names = settable(schema.block)
        if effect.after and not effect.failed and (effect.action in ("update", "no-op") or stored is effect.overwrote):
            # What changed for other reasons since is not this rollback's to take back.
            since = (await self._open(address, effect.after))[2]
        else:
            since, mirrors = current, self._knowledge.of(stored.provider.source, address.type).mirrors
            is_update = effect.action == "update"
            sent = rules.changed_attributes(attributes_of(stored), attributes_of(effect.planned)) if is_update else ()
            names = [name for name in names if name not in mirrors or name in sent]
        if stored is effect.overwrote:
            # An import leaves out what is only an instruction to the provider, such as `allow_overwrite`.
            names = [name for name in names if name not in schema.block.computed or not is_null(target[name])]
        names = differing(schema.block, target, since.remote.value, names)
        if differing(schema.block, target, current.remote.value, names):
            if call := await plan_revert(provider, address, schema, current, earlier, target, names):
                # Until it is known to be back, it may rely on either its old or its new dependencies.
                either = tuple(sorted({*stored.dependencies, *current.stored.dependencies}))
                like = replace(current.stored, dependencies=either)
                self._operations.write((address, like))
                await self._call(provider, replace(call, like=like, before=replace(current, stored=like)))
                current = (await self._read(address))[2]
            if current is None:
                return None
        elif effect.action == "no-op":
            del self._results[address]
            return True
        if not self._compare(step, schema, target, current, names, stored):
            return False
        restored = replace(
            current.stored,
            dependencies=stored.dependencies,
            sensitive_attributes=earlier.stored.sensitive_attributes,
            create_before_destroy=stored.create_before_destroy,
        )
        self._operations.write((address, restored))
        return True

    def _compare(
        self,
        step: UndoStep,
        schema: ResourceSchema,
        target: Value,
        live: Live,
        names: Collection[str],
        earlier: StoredObject,
    ) -> bool:
        if different := differing(schema.block, target, live.remote.value, names):
            self._result(step, "partial", f"read back, it still differs in {', '.join(different)}")
            return False
        old_ids = self.new_ids.mentioned_by(earlier)
        stale = [
            n
            for n in settable(schema.block)
            if any(old in text for text in rules.strings_in(target[n]) for old in old_ids)
        ]
        if live.stored.tainted and earlier is step.effect.before and not earlier.tainted:
            self._result(step, "partial", "making it again was cut short, so it is tainted")
        elif stale:
            self._result(step, "partial", f"{', '.join(stale)} may still mention an id that has changed")
        else:
            self._result(step, "restored")
        return True

    async def _remove(self, step: UndoStep) -> bool:
        effect, address = step.effect, step.effect.address
        reinstates = effect.deposed if address.with_deposed(effect.deposed) in self._objects else ""
        stored = self._objects.get(address)
        if stored is None:
            self._operations.write(*self._operations.removal(address, reinstates))
        elif rules.took_over(effect, self._knowledge.of(stored.provider.source, address.type), attributes_of(stored)):
            if not await self._give_back(step, reinstates):
                return False
        else:
            provider, schema, live = await self._open(address, stored)
            await self._call(provider, replace(deletion(address, schema, live, stored.private), reinstates=reinstates))
        if reinstates:
            self._await_reading(step)
        elif step.how == "remove":
            self._result(step, "removed")
        else:
            self._result(step, "left", "the new object is gone, but the old one has not been made again")
        return True

    async def _recreate(self, step: UndoStep) -> bool:
        """Beside a new object, the old one returns as deposed: stopping there leaves what the apply itself could."""
        address, stored = step.effect.address, step.effect.before
        assert stored
        provider, schema, earlier = await self._open(address, stored)
        target = substituted(earlier.remote.value, self.new_ids.mentioned_by(stored))
        heir = self._made_by_apply.get((address.type, rules.fingerprint(stored)))
        if heir and heir in self._objects:
            raise error(f"It is now managed as {heir}")
        facts = self._knowledge.of(stored.provider.source, address.type)
        place = address.with_deposed(step.effect.deposed) if address in self._objects else address
        mirrors = facts.mirrors if self._hanging_on(step) else ()
        call = await plan_recreate(provider, place, schema, earlier, target, mirrors)
        seen = await self._lookups.look(provider, stored.provider, schema, address.type, facts, call.planned.value)
        live = await self._call(provider, replace(call, absent_before=seen.absent))
        assert live
        self._note_new_ids(step, live.stored)
        if not place.deposed:
            self._await_reading(step)
        return True

    def _hanging_on(self, step: UndoStep) -> list[Address]:
        """The resources that its mirrored attributes reflected. With none, those were its own settings."""
        names = rules.names_of(attributes_of(step.effect.before))
        return [address for name in names for address in self._hanging.get(name, ()) if address != step.effect.address]

    def _await_reading(self, step: UndoStep) -> None:
        self._result(step, "partial", "it is back, but could not be read")
        self._returned.append(step)

    async def _confirm_returned(self, step: UndoStep) -> None:
        address, stored = step.effect.address, step.effect.before
        assert stored
        try:
            _, schema, live = await self._read(address)
            earlier = (await self._open(address, stored))[2]
        except (BermError, Skip):
            return
        if live is None:
            self._result(step, "left", "the old object no longer exists")
            return
        mirrors = self._knowledge.of(stored.provider.source, address.type).mirrors
        target = substituted(earlier.remote.value, self.new_ids.mentioned_by(stored))
        # A mirror shows what its dependents refer to, and lacks what those that are listed as left would add.
        target = Object(
            target | {name: substituted(target[name], self.new_ids.all) for name in mirrors if name in target}
        )
        is_short = any(self._results[each].result in ("left", "kept") for each in self._hanging_on(step))
        names = [name for name in settable(schema.block) if not (is_short and name in mirrors)]
        self._compare(step, schema, target, live, names, stored)
        old_id, new_id = display_id(earlier.value), display_id(live.value)
        if self._results[address].result == "restored" and new_id and old_id != new_id:
            self._result(step, "restored", f"as a new object, {new_id}")

    def _undo_bookkeeping(self, run: Run) -> None:
        """Imports and moves changed only the state."""
        for effect in run.effects:
            result = self._results.get(effect.address)
            if effect.imported and effect.address in self._objects and (result is None or result.result == "restored"):
                self._operations.write((effect.address, None))
                self._results[effect.address] = Undone(
                    effect.address, "restored", "it is no longer managed, as before the import"
                )
        doubted = {intent.address for intent in self._operations.recording.state.doubts.values()}
        for move in run.moves:
            result, stored = self._results.get(move.destination), self._objects.get(move.destination)
            unchanged = result is None or (result.result == "restored" and not result.reason)
            is_free = move.source not in self._objects and doubted.isdisjoint((move.source, move.destination))
            if stored and is_free and (unchanged or move.original is None):
                self._operations.write((move.destination, None), (move.source, move.original or stored))
