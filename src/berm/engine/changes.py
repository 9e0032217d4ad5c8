"""Works out one managed instance's change. Planning does it, and applying does it again with the final inputs."""

from __future__ import annotations

from collections.abc import Sequence

from berm.diagnostics import Diagnostics
from berm.engine.contract import plan_faults, with_empty_blocks
from berm.engine.instances import Instance, Live, provider_fault, with_marks
from berm.engine.parts import shown_parts
from berm.engine.proposal import as_configuration, ignoring_changes, proposed_new, without_write_only, write_only_paths
from berm.engine.validating import validate_config
from berm.model.plans import Action, Change, Importing
from berm.model.providers import Provider, Remote, Reply
from berm.values.core import SENSITIVE, BadValue, Object, Path, Value, is_wholly_known, traits
from berm.values.equality import equals, same
from berm.values.marks import bare, marked_paths
from berm.values.paths import at
from berm.values.types import DYNAMIC


async def plan_change(
    provider: Provider, instance: Instance, config: Value, live: Live | None, forced: str, problems: Diagnostics
) -> tuple[Change, Value]:
    """The change, and the unmarked configuration that goes with it. `forced` is a reason to replace regardless."""
    node, resource = instance.node, instance.node.declaration
    block = node.schema.block
    await validate_config(provider, instance, config, problems)
    written = given = bare(config)
    sensitive = list(marked_paths(config)) if traits(config) & SENSITIVE else []
    action: Action = "create"
    reason = ""
    replace_paths: tuple[Path, ...] = ()
    if live is None or live.stored.tainted:
        reply = await _ask(provider, instance, Remote(block.type.null), given, config, problems)
        reason = "replace_because_tainted" if live else ""
    else:
        prior = live.remote.value
        if resource.ignore_all_changes:
            given = as_configuration(block, prior)
        elif resource.ignore_changes:
            given = ignoring_changes(written, prior, resource.ignore_changes)
        reply = await _ask(provider, instance, live.remote, given, config, problems)
        planned = reply.remote.value
        if reply.legacy and (resource.ignore_all_changes or resource.ignore_changes):
            # That SDK can plan a change to an attribute whose configuration it was told had none.
            planned = (
                prior if resource.ignore_all_changes else ignoring_changes(planned, prior, resource.ignore_changes)
            )
            reply = Reply(
                Remote(planned, reply.remote.private, reply.remote.identity), (), reply.requires_replace, True
            )
        replace_paths = _changed(instance, reply.requires_replace, prior, planned, given)
        reason = forced or ("replace_because_cannot_update" if replace_paths else "")
        if reason:
            given = written
            reply = await _ask(
                provider, instance, Remote(block.type.null, reply.remote.private), given, config, problems
            )
        else:
            action = "no-op" if same(prior, planned) or equals(prior, planned) is True else "update"
            action = "update" if reply.parts else action
            if ignored := [()] if resource.ignore_all_changes else resource.ignore_changes:
                sensitive = _secrets_ignoring(sensitive, given, live.value, ignored)
    parts = reply.parts
    if reason:
        action = "create-delete" if node.create_before_destroy else "delete-create"
        if live and parts:
            removal = await provider.plan(instance.address.type, live.remote, block.type.null, block.type.null, None)
            instance.report(removal.diagnostics, problems, live.value)
            parts = [*removal.parts, *parts]
    after = with_marks(node.schema, reply.remote.value, sensitive)
    if live and action == "no-op" and traits(after) | traits(live.value):
        action = "no-op" if set(marked_paths(after)) == set(marked_paths(live.value)) else "update"
    change = Change(
        address=instance.address,
        provider=instance.provider,
        action=action,
        before=live.value if live else block.type.null,
        after=after,
        span=instance.span,
        reason=reason,
        replace_paths=replace_paths,
        write_only_paths=tuple(write_only_paths(block, given)) if block.write_only or block.holding_write_only else (),
        private=reply.remote.private,
        before_identity=live.remote.identity if live else None,
        after_identity=reply.remote.identity,
        config=config if reply.authoritative and action != "no-op" else None,
        stage=reply.stage,
        importing=Importing(reply.existing) if reply.existing and not live else None,
        parts=shown_parts(parts, resource, after, live.value if live else ""),
    )
    return change, given


async def _ask(
    provider: Provider, instance: Instance, prior: Remote, config: Value, marked: Value, problems: Diagnostics
) -> Reply:
    block = instance.node.schema.block
    proposed = without_write_only(block, proposed_new(block, prior.value, config))
    reply = await provider.plan(instance.address.type, prior, proposed, config, instance.meta)
    if reply.diagnostics:
        instance.report(reply.diagnostics, problems, marked, block.with_sensitive_marks(proposed))
    planned = reply.remote.value
    if type(planned) is not Object:
        raise provider_fault("Provider produced invalid plan", instance.provider, [BadValue("none was planned")])
    if reply.authoritative:
        return reply
    if not reply.legacy:
        if faults := list(plan_faults(block, prior.value, config, planned)):
            raise provider_fault("Provider produced invalid plan", instance.provider, faults)
    elif (tidy := without_write_only(block, with_empty_blocks(block, planned))) is not planned:
        return Reply(Remote(tidy, reply.remote.private, reply.remote.identity), (), reply.requires_replace, True)
    return reply


def _changed(
    instance: Instance, paths: Sequence[Path], prior: Value, planned: Value, config: Value
) -> tuple[Path, ...]:
    """Providers list every attribute that would force a replacement, whether or not it changed."""
    if not paths:
        return ()
    write_only = write_only_paths(instance.node.schema.block, config)
    changed = []
    for path in dict.fromkeys(paths):
        before, after = at(prior, path), at(planned, path)
        if before is None and after is None:
            fault = BadValue("it is said to require replacement, but does not exist", path)
            raise provider_fault("Provider produced invalid plan", instance.provider, [fault])
        before, after = (DYNAMIC.null if side is None else side for side in (before, after))
        if not is_wholly_known(after) or equals(before, after) is not True or path in write_only:
            changed.append(path)
    return tuple(changed)


def _secrets_ignoring(configured: list[Path], given: Value, prior: Value, ignored: Sequence[Path]) -> list[Path]:
    """What keeps its stored value keeps its stored sensitivity too, whatever the configuration now says of it."""

    def is_ignored(path: Path) -> bool:
        return any(path[: len(each)] == each for each in ignored)

    def is_stored(path: Path) -> bool:
        value = at(given, path)
        return value is None or same(value, at(bare(prior), path))

    kept = [path for path in configured if not (is_ignored(path) and is_stored(path))]
    return [*kept, *filter(is_ignored, marked_paths(prior))]
