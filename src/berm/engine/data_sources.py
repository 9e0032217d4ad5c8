"""Reading a data source, and deciding whether that has to wait for the apply."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from itertools import chain

from berm.diagnostics import Diagnostics
from berm.engine.instances import Instance, Live, display_id, live_object, provider_fault
from berm.engine.nodes import ResourceNode
from berm.engine.program import Program
from berm.model.events import Listener, StepFinished, StepStarted
from berm.model.providers import Provider, Remote
from berm.model.state import StoredObject
from berm.values.core import BadValue, Object, Value, is_wholly_known
from berm.values.marks import bare, marked_paths


async def read_data(
    provider: Provider, instance: Instance, config: Value, problems: Diagnostics, listener: Listener
) -> Live:
    address, began = instance.address, time.monotonic()
    listener(StepStarted(address, "read"))
    reply = await provider.read_data(address.type, bare(config), instance.meta)
    value = reply.remote.value
    if reply.failed or type(value) is not Object or not is_wholly_known(value):
        listener(StepFinished(address, "read", time.monotonic() - began, failed=True))
        instance.report(reply.diagnostics, problems, config)
        raise provider_fault("Provider produced invalid object", instance.provider, [BadValue("it is null or unknown")])
    instance.report(reply.diagnostics, problems, config)
    like = StoredObject(provider=instance.provider, attributes=b"")
    live = live_object(instance.node.schema, Remote(value), list(marked_paths(config)), like)
    listener(StepFinished(address, "read", time.monotonic() - began, display_id(live.value)))
    return live


def awaited_resources(program: Program, node: ResourceNode, among: Collection[str]) -> Iterator[ResourceNode]:
    """Those managed resources, of the ones named, whose pending change puts off this data source's read."""
    if not among:
        return
    if node.preconditions or node.postconditions:
        groups = [node.dependencies()]
    else:
        named = list(node.depends_on)
        for depth in range(len(node.config.path)):
            named += program.calls[node.config.path[: depth + 1]].depends_on
        groups = [tuple(each.name for each in (*node.needs, *named) if type(each) is ResourceNode)]
        groups += [each.dependencies() for each in named if type(each) is not ResourceNode]
    found = (program.resources[name] for name in filter(among.__contains__, chain(*groups)))
    yield from (each for each in found if each.mode == "managed")
