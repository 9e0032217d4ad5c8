"""How far an apply got. Its history entry lags behind the state after a crash, a `recover` or a rollback."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from berm.engine.undo.rules import attributes_of
from berm.model.addresses import Address
from berm.model.runs import Effect, Run
from berm.model.state import State, StoredObject


def changed_what_existed(run: Run, state: State) -> bool:
    doubted = {intent.address for intent in state.doubts.values()}
    return any(
        effect.started
        and (effect.overwrote or effect.before) is not None
        and effect.action not in ("no-op", "forget")
        and (
            effect.action == "update" or effect.address in doubted or state.objects.get(effect.address) != effect.before
        )
        for effect in run.effects
    )


def fill_in_unfinished(run: Run, state: State) -> None:
    """After a crash, the state (with its journal) is the only record of how far the apply got."""
    doubts = {intent.address: intent for intent in state.doubts.values()}
    for effect in run.effects:
        if effect.started:
            continue  # It belongs to an earlier round, which did finish.
        current, doubt = state.objects.get(effect.address), doubts.get(effect.address)
        is_deposed = bool(effect.deposed) and effect.address.with_deposed(effect.deposed) in state.objects
        moved_on = is_deposed or attributes_of(current) != attributes_of(effect.before)
        # No read shows whether a write-only value was sent.
        unsure = bool(doubt) or (effect.write_only and effect.action == "update")
        effect.started = moved_on or unsure
        effect.failed = unsure or bool(moved_on and current and current.tainted)
        effect.after = current if moved_on else None
        if doubt:
            effect.planned, effect.absent_before = doubt.planned, doubt.absent_before
    run.status = "interrupted"


def with_moves(run: Run, state: State) -> State:
    """An earlier attempt at the rollback moved objects back, but effects know them by their new addresses."""
    state = state.copy()
    created = {effect.address for effect in run.effects if effect.action == "create"}
    for move in run.moves:
        is_back = move.source in state.objects and move.destination not in state.objects
        if is_back and move.original is None and move.source not in created:
            state.objects[move.destination] = state.objects.pop(move.source)
    return state


def net_effects(run: Run, state: State) -> list[Effect]:
    """One for each address that the apply reached, saying where its old and new objects are now."""
    effects = _merged(effect for effect in run.effects if effect.started and effect.action != "no-op")
    for address, stored in state.objects.items():
        effect = effects.get(address.with_deposed("")) if address.deposed and address not in effects else None
        if effect and _is_same(stored, effect.before):
            effects[effect.address] = replace(effect, deposed=address.deposed)  # An adoption picks its own key.
    for address, effect in effects.items():
        current = state.objects.get(address)
        if effect.planned and current and not effect.after and _fulfils(current, effect):
            effects[address] = replace(effect, after=current)  # Its create was in doubt, and has been adopted.
    return list(effects.values())


def _merged(effects: Iterable[Effect]) -> dict[Address, Effect]:
    """An apply of several rounds can change one object more than once."""
    merged: dict[Address, Effect] = {}
    for later in effects:
        earlier = merged.setdefault(later.address, later)
        if earlier is not later:
            main = earlier if later.action == "update" else later
            merged[later.address] = replace(
                main,
                action=main.action if earlier.before else "create",
                before=earlier.before,
                after=later.after,
                planned=later.planned,
                failed=later.failed,
                write_only=earlier.write_only or later.write_only,
                provisioned=earlier.provisioned or later.provisioned,
            )
    return merged


def _is_same(stored: StoredObject, other: StoredObject | None) -> bool:
    one, two = attributes_of(stored), attributes_of(other)
    return one == two or (type(one.get("id")) is str and one["id"] == two.get("id"))


def _fulfils(current: StoredObject, effect: Effect) -> bool:
    """Whether this is the object that a failed create was to make, and neither the old one nor a later one."""
    now, before, planned = map(attributes_of, (current, effect.before, effect.planned))
    telling = [name for name, value in planned.items() if type(value) is str and value != before.get(name)]
    return effect.action != "update" and bool(telling) and all(now.get(name) == planned[name] for name in telling)
