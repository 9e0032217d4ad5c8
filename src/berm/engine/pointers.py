"""Follows the expressions that name objects: `replace_triggered_by`, and the actions that a resource triggers."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from berm.diagnostics import error
from berm.engine.instances import Instance
from berm.engine.nodes import Pointer
from berm.model.addresses import Address, InstanceKey, ModuleInstance
from berm.model.plans import REPLACEMENTS, Change
from berm.values.core import Path
from berm.values.equality import same
from berm.values.marks import bare
from berm.values.paths import at


def _steps(pointer: Pointer, instance: Instance) -> Path:
    steps = tuple(step if isinstance(step, str) else bare(step.evaluate(instance.frame)) for step in pointer.steps)
    if any(type(step) not in (str, int) for step in steps):
        raise error("Invalid index", "A key here must be a known string or whole number.", pointer.span)
    return steps


def _followed(pointer: Pointer, instance: Instance, steps: Path) -> tuple[list[Address], Path]:
    """The instances that it names, and the path into them."""
    keys: Collection[InstanceKey] = instance.scope.instances.get(pointer.node.key, {})
    if steps and not isinstance(pointer.steps[0], str):
        if steps[0] not in keys:
            raise error("Invalid index", f"{pointer.node.key} has no such instance.", pointer.span)
        keys, steps = steps[:1], steps[1:]
    resource, module = pointer.node.declaration, instance.address.module
    return [Address(module, resource.mode, resource.type, resource.name, key) for key in keys], steps


class ReplaceTriggers:
    def __init__(self, changes: Mapping[Address, Change]) -> None:
        self._changes = changes
        self._answers: dict[tuple[int, ModuleInstance, Path], bool] = {}
        """Many instances can name one resource with many of its own."""

    def fire(self, instance: Instance) -> bool:
        for pointer in instance.node.replace_triggers:
            steps = _steps(pointer, instance)
            question = (id(pointer), instance.address.module, steps)
            if question not in self._answers:
                self._answers[question] = self._differs(*_followed(pointer, instance, steps))
            if self._answers[question]:
                return True
        return False

    def _differs(self, addresses: list[Address], path: Path) -> bool:
        for change in filter(None, map(self._changes.get, addresses)):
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
            yield from ((pointer, address) for address in _followed(pointer, instance, _steps(pointer, instance))[0])
