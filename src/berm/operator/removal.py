"""What deleting a Stack or cloud resource does: destroys its objects, but not those that hold data."""

from __future__ import annotations

from contextlib import suppress

from berm.diagnostics import BermError
from berm.engine.knowledge.facts import Knowledge
from berm.model.addresses import Address, Target
from berm.model.plans import PlanOptions
from berm.store.sides import Sides
from berm.workspace.approval import pets_lost
from berm.workspace.storage import Storage
from berm.workspace.workspace import Workspace


def tracks_nothing(storage: Storage) -> bool:
    """Then no source is needed, so that an object that never worked can still be deleted."""
    with suppress(BermError):  # The key may be named in the source.
        state = storage.store.read()
        return not state.doubts and not any(address.mode == "managed" for address in state.objects)
    return False


def destroy(workspace: Workspace, keeps_pets: bool) -> list[Address]:
    """Returns what was kept: pets, what configures them, and what those depend on."""
    with workspace.storage.locked("OperationTypeApply"):
        kept = _pets(workspace) if keeps_pets else []
        excludes = tuple(Target(each.module, each.mode, each.type, each.name, each.key) for each in kept)
        applied = workspace.plan_and_apply(PlanOptions(mode="destroy", excludes=excludes))
    if applied.failed:
        raise BermError(*applied.diagnostics)
    return sorted((address for address in applied.state.objects if address.mode == "managed"), key=Address.sort_key)


def erase_state(storage: Storage) -> None:
    name = storage.directory.workspace_name
    for side, names in Sides(storage.backend.slot(name), storage.directory.home).named(""):
        side.delete(names)
    storage.backend.delete_workspace(name)


def _pets(workspace: Workspace) -> list[Address]:
    plan = workspace.plan(PlanOptions(mode="destroy"))
    if plan.errored:
        raise BermError(*plan.diagnostics)
    knowledge = Knowledge(workspace.directory.settings)
    return [
        change.address
        for change in plan.changes
        if pets_lost(change) or knowledge.of(change.provider.source, change.address.type).configures_pet
    ]
