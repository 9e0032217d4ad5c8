"""Runs a resource's provisioners, keeping secrets out of their output."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from berm.diagnostics import BermError, Diagnostic, Diagnostics
from berm.engine.conditions import as_warnings
from berm.engine.context import Context
from berm.engine.instances import masked
from berm.engine.nodes import Provisioning
from berm.lang.frames import Frame
from berm.model.addresses import Address
from berm.model.events import StepOutput
from berm.values.core import MARKS, Object, Value, is_null, traits
from berm.values.marks import bare


async def provision(
    provisioners: Sequence[Provisioning],
    when: str,
    address: Address,
    frame: Frame,
    context: Context,
    problems: Diagnostics,
) -> None:
    for each in provisioners:
        if each.declaration.when != when:
            continue
        config, connection = each.config.evaluate(frame), _connection(each, frame)
        try:
            await _run(each, address, config, connection, context)
        except BermError as cause:
            failures = _placed(cause, each, config, connection)
            if each.declaration.on_failure == "fail":
                raise BermError(*failures) from None
            problems += as_warnings(failures)


def _connection(each: Provisioning, frame: Frame) -> Value | None:
    blocks = [code.evaluate(frame) for code in each.connections]
    if not blocks:
        return None
    return Object(blocks[0] | {name: value for name, value in blocks[-1].items() if not is_null(value)})


async def _run(each: Provisioning, address: Address, config: Value, connection: Value | None, context: Context) -> None:
    def show(line: str) -> None:
        context.listener(StepOutput(address, each.declaration.type, line))

    hidden = bool(traits(config) & MARKS)
    if hidden:
        show("(output suppressed due to sensitive or ephemeral value in config)")
    running = asyncio.ensure_future(
        each.provisioner.run(bare(config), connection and bare(connection), (lambda line: None) if hidden else show)
    )
    loop = asyncio.get_running_loop()

    def on_interrupt() -> None:
        if context.interrupt.count > 1:
            loop.call_soon_threadsafe(running.cancel)

    context.interrupt.watchers.append(on_interrupt)
    try:
        await running
    except asyncio.CancelledError:
        if context.interrupt.count < 2:
            raise
        raise BermError(Diagnostic("Provisioner stopped", "Berm was asked to stop while it ran.")) from None
    finally:
        context.interrupt.watchers.remove(on_interrupt)


def _placed(cause: BermError, each: Provisioning, config: Value, connection: Value | None) -> list[Diagnostic]:
    hidden = "The details are not shown, because its configuration holds a sensitive or ephemeral value."
    return [
        Diagnostic(found.summary, hidden if traits(config) & MARKS else found.detail, each.declaration.span)
        for found in masked(cause.diagnostics, config, connection or "")
    ]
