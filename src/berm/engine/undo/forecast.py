"""Says in a plan which changes touch pets, and how far each could be undone if the apply failed."""

from __future__ import annotations

from collections.abc import Collection

from berm.engine.applying import new_deposed_key, provisioners_for
from berm.engine.influence import attributes_read
from berm.engine.knowledge.facts import Facts
from berm.engine.program import Program
from berm.engine.refresh import schema_for
from berm.engine.runtime import Runtime
from berm.engine.undo import rules
from berm.engine.undo.pinning import Holder, Pins
from berm.model.addresses import Address
from berm.model.plans import REPLACEMENTS, Change, Plan, Undo
from berm.model.runs import Effect
from berm.model.schemas import Schemas
from berm.values.core import Value
from berm.values.marks import bare

_NEW_ID = Undo("partial", "it can be made again, but may get a new id")


def planned_effects(runtime: Runtime, plan: Plan) -> dict[Address, Effect]:
    effects = {}
    for change in plan.changes:
        if change.action != "read" and (change.action != "no-op" or change.importing):
            address = change.address
            effects[address] = Effect(
                address=address,
                action=change.action,
                before=plan.prior.objects.get(address),
                deposed=new_deposed_key() if change.action == "create-delete" else "",
                provisioned=change.action not in ("update", "forget", "no-op")
                and bool(provisioners_for(runtime.program, address)),
                write_only=bool(change.write_only_paths) or _had_write_only(runtime.schemas, change),
                imported=change.importing is not None,
                stage=change.stage,
                pet_parts=any(p.importing or p.loses_data or (p.pet and p.action == "create") for p in change.parts),
            )
    return effects


def _had_write_only(schemas: Schemas, change: Change) -> bool:
    """The state never shows a write-only value, but providers pair each with a version argument that it does show."""
    if not isinstance(change.before, dict):
        return False
    names = schema_for(schemas, change.provider, change.address).block.write_only
    return any(rules.is_set(change.before.get(f"{name}_version")) for name in names)


def reads_of(program: Program, effects: Collection[Effect]) -> dict[str, dict[str, list[str]]]:
    """As `Run.reads`."""
    updated = {effect.address.declaration for effect in effects if effect.action == "update"}
    if not updated:
        return {}
    changed = {effect.address.declaration for effect in effects if effect.action not in ("no-op", "delete", "forget")}
    found = attributes_read((program.resources[name] for name in changed), updated)
    return {reader: {name: sorted(each) for name, each in reads.items()} for reader, reads in found.items() if reads}


def forecast(runtime: Runtime, plan: Plan) -> None:
    """Sets `pet` and `undo` on the plan's changes."""
    program, effects = runtime.program, planned_effects(runtime, plan)
    created = {effect.address.declaration for effect in effects.values() if effect.action == "create"}
    holders, changes = [], {}
    for change in plan.changes:
        effect = effects.get(change.address)
        if effect is None:
            continue
        facts = runtime.knowledge.of(change.provider.source, change.address.type).about(change.before, change.after)
        change.pet = facts.pet
        if plan.options.mode == "destroy":
            continue
        changes[change.address] = change
        change.undo = _undo(program, effect, facts, change, created)
        if change.undo.extent in ("kept", "none") and change.action != "delete":
            holders.append(Holder(change.address, program.resources[change.address.declaration].dependencies()))
    if not holders:
        return
    pins = Pins(
        reads_of(program, effects.values()),
        new=[a for a, c in changes.items() if c.action == "create" or c.action in REPLACEMENTS],
        updated={
            a: rules.changed_attributes(bare(c.before), bare(c.after))
            for a, c in changes.items()
            if c.action == "update"
        },
    )
    while holders:
        holder = holders.pop()
        for address in pins.held_by(holder):
            change = changes[address]
            if change.undo and change.undo.extent not in ("kept", "none"):
                change.undo = Undo("partial", f"it stays once {holder.address}, which depends on it, has been applied")
                holders.append(Holder(address, program.resources[address.declaration].dependencies()))


def _undo(program: Program, effect: Effect, facts: Facts, change: Change, created: set[str]) -> Undo:
    if change.action == "no-op" or (facts.state_only and not effect.provisioned):
        return rules.FULL
    before, after = _attributes(change.before), _attributes(change.after)
    if blocked := rules.obstacle(effect, facts, before, after):
        return blocked
    if change.action in ("update", "forget"):
        return rules.FULL
    if change.action != "delete":
        dependencies = program.resources[change.address.declaration].dependencies()
        hangs = facts.hangs_on and not created.isdisjoint(dependencies)
        if not (rules.is_fresh(facts, after) or facts.lookup or facts.local_path or hangs):
            return rules.NOT_PROVABLY_NEW
    return _NEW_ID if change.action in ("delete", "delete-create") else rules.FULL


def _attributes(value: Value) -> rules.Attributes:
    return bare(value) if isinstance(value, dict) else {}
