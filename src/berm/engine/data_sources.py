"""Reading a data source, and deciding whether that has to wait for the apply."""

from __future__ import annotations

import time

from berm.diagnostics import Diagnostics
from berm.engine.instances import Instance, Live, display_id, live_object, provider_fault
from berm.engine.nodes import Node, ResourceNode
from berm.engine.program import Program, upstream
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


def awaited_resources(program: Program, node: ResourceNode) -> list[ResourceNode]:
    """The managed resources whose pending change puts off this data source's read."""
    if node.preconditions or node.postconditions:
        return _managed(upstream(node.needs))
    named = list(node.depends_on)
    for depth in range(len(node.config.path)):
        named += program.calls[node.config.path[: depth + 1]].depends_on
    behind = upstream(each for each in named if type(each) is not ResourceNode)
    return _managed({*node.needs, *named, *behind})


def _managed(nodes: set[Node]) -> list[ResourceNode]:
    return [node for node in nodes if type(node) is ResourceNode and node.mode == "managed"]
