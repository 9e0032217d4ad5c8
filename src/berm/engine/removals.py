"""Plans what becomes of stored objects that the configuration no longer has: deleted, or forgotten."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from berm.diagnostics import BermError, error
from berm.engine.instances import report
from berm.engine.nodes import ResourceNode
from berm.engine.parts import shown_parts
from berm.engine.program import Program, Removal
from berm.engine.refresh import schema_for
from berm.engine.scheduler import Job
from berm.engine.scopes import Scope
from berm.model.addresses import Address, ProviderAddress, module_path
from berm.model.plans import Change
from berm.model.state import StoredObject
from berm.values.convert import convert
from berm.values.core import BadValue
from berm.values.marks import bare
from berm.values.types import BOOL

if TYPE_CHECKING:
    from berm.engine.planning import Planning


def removal_for(program: Program, address: Address) -> Removal | None:
    """The most specific `removed` block that covers the object."""
    covering = program.removals.containing(address)
    return max(covering, key=lambda each: (len(each.target.module), each.target.type), default=None)


def owner_of(program: Program, address: Address, stored: StoredObject) -> ProviderAddress:
    """An instance that `for_each` no longer has can only be traced to its provider instance through the state."""
    node = program.resources.get(address.declaration)
    return node.binding.address if node and not node.provider_key else stored.provider


class Removals:
    def __init__(self, planning: Planning) -> None:
        self._planning = planning

    def jobs(self, addresses: Iterable[Address]) -> list[Job]:
        planning = self._planning
        jobs: list[Job] = []
        for address in addresses:
            if not planning.selection.includes(address):
                continue
            if address.mode == "managed":
                jobs.append(partial(self._plan, address))
            elif planning.options.mode != "destroy":
                planning.prior.objects.pop(address, None)
        return jobs

    def guard(self, node: ResourceNode | None, scope: Scope | None, address: Address, stored: StoredObject) -> None:
        if stored.skip_destroy:
            detail = f"The state says that {address} must never be deleted. Take it out with berm state rm to go on."
            raise error("Instance cannot be destroyed", detail)
        if node is None or node.prevent_destroy is None:
            return
        if scope is None and node.prevent_destroy.references:
            detail = (
                f"The module instance of {address} is gone, and with it the values that decide its prevent_destroy. "
                "Put the instance back with that setting false, and destroy it with -target before removing it."
            )
            raise error("Instance cannot be destroyed", detail, node.span)
        try:
            prevented = convert(bare(node.prevent_destroy.evaluate((scope or self._planning.root).frame)), BOOL)
        except BadValue:
            prevented = None
        if type(prevented) is not bool:
            raise error(
                "Invalid value for prevent_destroy", "It must be true or false, and known before apply.", node.span
            )
        if prevented:
            detail = (
                f"{address} has lifecycle.prevent_destroy set, but this plan would destroy it. "
                "Remove that setting, or leave the object out with -target or -exclude."
            )
            raise error("Instance cannot be destroyed", detail, node.span)

    async def _plan(self, address: Address) -> None:
        planning = self._planning
        node = planning.program.resources.get(address.declaration)
        try:
            await self._plan_removal(address, node)
        except BermError as cause:
            raise planning.root.failure(cause, str(address), node.span if node else None) from None

    async def _plan_removal(self, address: Address, node: ResourceNode | None) -> None:
        planning = self._planning
        stored = planning.prior.objects.get(address)
        if stored is None:
            return
        owner = owner_of(planning.program, address, stored)
        removal = None if node else removal_for(planning.program, address)
        forget = not removal.declaration.destroy if removal else stored.skip_destroy
        if node and node.declaration.forgets_dropped and planning.options.mode == "normal":
            forget = forget or address.module in planning.scope_at
        read = planning.options.refresh != "none" or planning.reads(address)
        live = await planning.refresher.current(address, owner, read, None)
        if live is None or planning.options.mode == "refresh-only":
            return
        if node and read and planning.options.mode == "destroy":
            planning.note_dependencies(node, address, live, False)  # A depends_on added just now orders a destroy too.
        change = Change(
            address=address,
            provider=owner,
            action="forget" if forget else "delete",
            before=live.value,
            after=schema_for(planning.schemas, owner, address).block.type.null,
            span=node.span if node else removal.declaration.span if removal else None,
            reason="" if address.deposed or planning.options.mode == "destroy" else self._reason(address, node),
            private=live.remote.private,
            before_identity=live.remote.identity,
        )
        planning.add(change)
        if not forget:
            if not address.deposed and not removal:
                self.guard(node, planning.scope_at.get(address.module), address, stored)
            provider = await planning.pool.serving(owner, address)
            reply = await provider.plan(address.type, live.remote, change.after, change.after, None)
            report(planning.root.placed(reply.diagnostics, str(address), change.span), planning.problems, live.value)
            change.private, change.stage = reply.remote.private or change.private, reply.stage
            change.put_off = reply.put_off
            if reply.forget:
                change.action = "forget"
            change.parts = shown_parts(reply.parts, node.declaration if node else None, live.value)

    def _reason(self, address: Address, node: ResourceNode | None) -> str:
        planning = self._planning
        if node is None:
            return (
                "delete_because_no_move_target"
                if address in planning.moved_from
                else "delete_because_no_resource_config"
            )
        if address.module not in planning.scope_at and module_path(address.module) in planning.program.calls:
            return "delete_because_no_module"
        kind = node.repeat.kind if node.repeat else ""
        if (kind, type(address.key)) == ("count", int):
            return "delete_because_count_index"
        if (kind, type(address.key)) == ("for_each", str):
            return "delete_because_each_key"
        return (
            "delete_because_enabled_false"
            if (kind, address.key) == ("enabled", None)
            else "delete_because_wrong_repetition"
        )
