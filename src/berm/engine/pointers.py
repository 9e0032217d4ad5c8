"""Follows the expressions that name objects: `replace_triggered_by`, and the actions that a resource triggers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from berm.diagnostics import error
from berm.engine.instances import Instance
from berm.engine.nodes import Pointer
from berm.model.addresses import Address, InstanceKey
from berm.model.plans import REPLACEMENTS, Change
from berm.values.core import Path
from berm.values.equality import same
from berm.values.marks import bare
from berm.values.paths import at


def followed(pointer: Pointer, instance: Instance) -> tuple[list[Address], Path]:
    """The instances that it names, and the path into them."""
    steps = [step if isinstance(step, str) else bare(step.evaluate(instance.frame)) for step in pointer.steps]
    if any(type(step) not in (str, int) for step in steps):
        raise error("Invalid index", "A key here must be a known string or whole number.", pointer.span)
    existing = instance.scope.instances.get(pointer.node.key, {})
    keys: list[InstanceKey] = list(existing)
    if steps and not isinstance(pointer.steps[0], str):
        keys = [steps.pop(0)]
        if keys[0] not in existing:
            raise error("Invalid index", f"{pointer.node.key} has no such instance.", pointer.span)
    resource = pointer.node.declaration
    return [Address(instance.address.module, resource.mode, resource.type, resource.name, key) for key in keys], tuple(
        steps
    )


def replacement_is_triggered(instance: Instance, changes: Mapping[Address, Change]) -> bool:
    for pointer in instance.node.replace_triggers:
        addresses, path = followed(pointer, instance)
        for change in filter(None, map(changes.get, addresses)):
            if change.action == "update" or change.action in REPLACEMENTS:
                before, after = at(bare(change.before), path), at(bare(change.after), path)
                if not path or (before is None) != (after is None) or not same(before, after):
                    return True
    return False


def triggered_actions(instance: Instance, event: str) -> Iterator[tuple[Pointer, Address]]:
    for trigger in instance.node.triggers:
        if event not in trigger.events:
            continue
        wanted = bare(trigger.condition.evaluate(instance.frame)) if trigger.condition else True
        if type(wanted) is not bool:
            raise error(
                "Invalid action trigger condition", "It must be true or false, and known before apply.", trigger.span
            )
        for pointer in trigger.actions if wanted else ():
            yield from ((pointer, address) for address in followed(pointer, instance)[0])
