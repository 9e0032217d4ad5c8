"""Decides what a rollback does about each of an apply's effects, from the record of the apply and the state now.

Nothing here depends on how far an earlier attempt at the rollback got, which is what makes one resumable.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from berm.engine.knowledge.facts import Facts, Knowledge
from berm.engine.undo import rules
from berm.engine.undo.pinning import Holder, Pins
from berm.engine.undo.progress import net_effects
from berm.model.addresses import Address
from berm.model.plans import REPLACEMENTS, Undo
from berm.model.runs import Effect, Run, UndoStep
from berm.model.state import State, StoredObject


class Decisions:
    def __init__(self, run: Run, state: State, knowledge: Knowledge, delete_kept: bool = False) -> None:
        self._run = run
        self._state = state
        self._knowledge = knowledge
        self._delete_kept = delete_kept
        self._doubted = {each.address: each for each in state.doubts.values() if each.action != "update"}
        self._parsed: dict[int, rules.Attributes] = {}
        self._hanging: list[UndoStep] = []
        choices = map(self._first_choice, net_effects(run, state))
        self._steps = {step.effect.address: step for step in choices if step}

    def steps(self, later: Iterable[Effect] = ()) -> list[UndoStep]:
        """`later` are the effects of the applies that have run since."""
        self._keep_what_others_use()
        pins = Pins(
            self._run.reads,
            new=[a for a, step in self._steps.items() if step.effect.action != "update" and step.effect.after],
            updated={a: self._changed(step) for a, step in self._steps.items() if step.effect.action == "update"},
        )
        self._keep_for(later, pins)
        # Each thing that has to stay can be the reason for another to.
        while self._pin(pins) | self._drop_unfounded() | self._drop_dangling():
            pass
        return [*self._steps.values(), *self._followers()]

    def _attributes(self, stored: StoredObject | None) -> rules.Attributes:
        if id(stored) not in self._parsed:
            self._parsed[id(stored)] = rules.attributes_of(stored)
        return self._parsed[id(stored)]

    def _facts(self, address: Address, stored: StoredObject) -> Facts:
        facts = self._knowledge.of(stored.provider.source, address.type)
        return facts.about(self._attributes(stored)) if facts.pet_switch else facts

    def _changed(self, step: UndoStep) -> set[str]:
        effect = step.effect
        return rules.changed_attributes(
            self._attributes(effect.before), self._attributes(effect.planned or effect.after)
        )

    def _first_choice(self, effect: Effect) -> UndoStep | None:
        address, current = effect.address, self._state.objects.get(effect.address)
        old = address.with_deposed(effect.deposed) if effect.deposed else address
        doubt = self._doubted.get(address) or self._doubted.get(old)
        known = current or effect.before or (doubt.planned if doubt else None)
        if known is None:
            return None
        facts = self._facts(address, known)
        pet = facts.pet or effect.pet_parts
        step = UndoStep(effect=effect, how="revert", current=current, undo=rules.FULL, pet=pet)
        if doubt:
            advice = "see berm recover" if doubt.action == "create" else "it could not be read"
            return _left(step, Undo("none", f"its {doubt.action} is in doubt: {advice}"))
        before, after = self._attributes(effect.before), self._attributes(effect.after)
        is_waiting = old != address and old in self._state.objects
        is_new = bool(effect.after and (is_waiting or (current and self._is_after(effect, current))))
        gives_back = rules.took_over(effect, facts, after)
        judged = effect if is_waiting else replace(effect, deposed="")
        blocked = rules.obstacle(judged, facts, before, self._attributes(effect.planned) or after if current else {})
        if effect.action == "update":
            if current is None:
                return _left(step, Undo("none", "it has been deleted since"))
        elif effect.action == "create":
            if not is_new:
                return _left(step, Undo("none", "it has been replaced since")) if current else None
            step.how = "revert" if gives_back else "remove"
        elif current is None and is_waiting:
            return replace(step, how="remove")  # Only the old object's place is left to give back.
        elif current is None:
            step.how = "restore" if effect.action == "forget" else "recreate"
        elif is_new:
            step.how = "remove" if is_waiting else "replace"
        elif is_waiting:
            return _left(step, Undo("none", "it has been replaced since"))
        elif not (effect.after and blocked):
            # This is the old object, or the one that an earlier attempt made in its place.
            assert effect.before
            is_intact = self._attributes(current) == before and current.tainted == effect.before.tainted
            # A replacement under the same id can look intact, and have been deleted with the old object.
            if (is_intact and not effect.after) or effect.action == "forget":
                return None
            blocked = None
        if blocked and not (self._delete_kept and blocked.extent == "kept"):
            step.can_delete = blocked.extent == "kept"
            return _left(step, blocked)
        if effect.provisioned:
            step.undo = Undo("partial", "what its provisioner did is not undone")
        has_evidence = gives_back or effect.absent_before or rules.is_fresh(facts, after)
        if facts.state_only:
            step.how = "restore"
        elif step.how in ("remove", "replace") and not has_evidence:
            self._hanging.append(step)
        return step

    def _is_after(self, effect: Effect, current: StoredObject) -> bool:
        """Whether the object at the address is still the one that the apply made."""
        before, after, now = map(self._attributes, (effect.before, effect.after, current))
        if now == after:
            return not before or before != after
        if now.get("id") != after.get("id"):
            return False
        return not any(now.get(name) == before[name] for name in rules.changed_attributes(before, after))

    def _keep_what_others_use(self) -> None:
        """A later apply may have built on what this one made."""
        removed: dict[str, UndoStep] = {}
        for step in self._steps.values():
            if step.how in ("remove", "restore") and step.effect.action == "create":
                removed |= dict.fromkeys(rules.identifiers(self._attributes(step.current)), step)
        names = {step.effect.address.declaration for step in removed.values()}
        for address, stored in self._state.objects.items():
            if address not in self._steps and not names.isdisjoint(stored.dependencies):
                for text in removed.keys() & set(rules.strings_in(self._attributes(stored))):
                    if removed[text].effect.address.declaration in stored.dependencies:
                        _left(removed[text], Undo("kept", f"{address} uses it"))

    def _keep_for(self, later: Iterable[Effect], pins: Pins) -> None:
        """What a later apply took from a new object need not show in its values, as with a write-only password."""
        for effect in later:
            address, stored = effect.address, self._state.objects.get(effect.address)
            if stored is None or address in self._steps or effect.action == "no-op":
                continue
            if effect.write_only or self._attributes(stored) != rules.attributes_of(effect.before):
                for held in map(self._steps.__getitem__, pins.held_by(Holder(address, stored.dependencies))):
                    if held.how not in ("leave", "recreate"):
                        _left(held, Undo("kept", f"{address}, from a later apply, depends on it"))

    def _pin(self, pins: Pins) -> bool:
        holders = [step for step in self._steps.values() if step.how == "leave"]
        pinned = False
        while holders:
            step = holders.pop()
            address = step.effect.address
            stays = (self._doubted[address].planned if address in self._doubted else None) or step.current
            if stays is None:
                continue
            for held in map(self._steps.__getitem__, pins.held_by(Holder(address, stays.dependencies))):
                if held.how not in ("leave", "recreate"):
                    holders.append(_left(held, Undo("kept", f"{address} stays, and depends on it")))
                    pinned = True
        return pinned

    def _drop_unfounded(self) -> bool:
        """With no other evidence, an object is new only if it hangs on one that is new and is being deleted."""
        waiting = [step for step in self._hanging if step.how != "leave"]
        unproven = set(map(id, waiting))
        removed = (step for step in self._steps.values() if step.how in ("remove", "replace"))
        found = [step for step in removed if id(step) not in unproven and not step.effect.overwrote]
        owners: dict[str, set[str]] = {}
        while found and waiting:
            for step in found:
                for name in rules.names_of(self._attributes(step.current)):
                    owners.setdefault(name, set()).add(step.effect.address.declaration)
            found = [step for step in waiting if self._hangs_on(step, owners)]
            proven = set(map(id, found))
            waiting = [step for step in waiting if id(step) not in proven]
        for step in waiting:
            _left(step, rules.NOT_PROVABLY_NEW)
        return bool(waiting)

    def _hangs_on(self, step: UndoStep, owners: dict[str, set[str]]) -> bool:
        assert step.current
        attributes = self._attributes(step.current)
        named = [attributes.get(name) for name in self._facts(step.effect.address, step.current).hangs_on]
        return any(
            not owners[each].isdisjoint(step.current.dependencies)
            for each in named
            if type(each) is str and each in owners
        )

    def _old_identifiers(self, *hows: str) -> dict[str, Address]:
        """Of the objects that the apply deleted, by what others would know them by."""
        found: dict[str, Address] = {}
        for address, step in self._steps.items():
            effect = step.effect
            deleted = effect.action == "delete" or effect.action in REPLACEMENTS
            if step.how in hows and deleted and not address.deposed:
                stays = rules.identifiers(self._attributes(step.current)) if step.how in ("leave", "revert") else set()
                if effect.deposed:
                    waiting = self._state.objects.get(address.with_deposed(effect.deposed))
                    stays |= rules.identifiers(self._attributes(waiting))
                found |= dict.fromkeys(rules.identifiers(self._attributes(effect.before)) - stays, address)
        return found

    def _mentioned(self, stored: StoredObject, identifiers: dict[str, Address]) -> Address | None:
        texts = identifiers.keys() & set(rules.strings_in(self._attributes(stored)))
        return next((identifiers[each] for each in texts if identifiers[each].declaration in stored.dependencies), None)

    def _drop_dangling(self) -> bool:
        """Earlier values that point at something gone for good are worse than the present ones."""
        gone, dropped = self._old_identifiers("leave"), False
        for step in self._steps.values() if gone else ():
            before = step.effect.before
            if step.how != "leave" and before and (owner := self._mentioned(before, gone)):
                _left(step, Undo("none", f"its earlier values refer to the old {owner}, which is gone"))
                dropped = True
        return dropped

    def _followers(self) -> Iterator[UndoStep]:
        """Objects that the apply never reached, but that point at one which will come back under a new id."""
        returning = self._old_identifiers("recreate", "replace", "revert", "remove")
        names = {address.declaration for address in returning.values()}
        planned = {effect.address for effect in self._run.effects if effect.action == "update"}
        for address, stored in self._state.objects.items() if returning else ():
            if address in self._steps or address.deposed or names.isdisjoint(stored.dependencies):
                continue
            if address in planned or self._mentioned(stored, returning):
                yield UndoStep(
                    effect=Effect(address=address, action="no-op", before=stored, after=stored),
                    how="restore" if self._facts(address, stored).state_only else "revert",
                    current=stored,
                    undo=Undo("full", "it follows what it refers to, if that gets a new id"),
                )


def _left(step: UndoStep, why: Undo) -> UndoStep:
    step.how, step.undo = "leave", why
    return step
