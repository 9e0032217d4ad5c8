"""Runs the planning walk, deals with what it did not reach, and assembles the plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from berm.diagnostics import error, warning
from berm.engine.influence import attributes_read
from berm.engine.moves import check_across_modules, still_declared
from berm.engine.nodes import CallNode, Node, OutputNode, ProviderNode, ResourceNode
from berm.engine.planning import Planning
from berm.engine.program import upstream
from berm.engine.removals import owner_of
from berm.engine.scheduler import Job
from berm.engine.validating import PartialValidation
from berm.model.addresses import Address
from berm.model.plans import Deferral, OutputChange, Plan
from berm.model.state import State
from berm.values.core import NULL, SENSITIVE, Path, Value, is_null, is_wholly_known, traits
from berm.values.equality import same
from berm.values.marks import bare

INTERRUPTED = error("Operation cancelled", "Berm was asked to stop before it had finished.").diagnostics


async def make_plan(planning: Planning, base: State, variables: Mapping[str, Value]) -> Plan:
    problems, options = planning.problems, planning.options
    try:
        tasks = await planning.visit(planning.selection.nodes)
        skipped = {node for node, task in tasks.items() if not task.done}
        held_back = planning.program.downstream(planning.deferred)
        await _run(planning, [*_left_over(planning, skipped), *_invoked(planning)])
    finally:
        await planning.ephemerals.close()
    if planning.context.interrupt.count:
        problems += INTERRUPTED
    if not problems.has_errors and options.mode == "normal":
        _check_refactoring(planning)
        _hold_back_removals(planning, held_back)
        await _validate_unevaluated(planning, held_back)
    _put_back_unconverted(planning)
    _drop_settled(planning)
    if planning.selection.is_partial and not options.invoke:
        detail = "-target and -exclude leave changes out, so this plan may not be all that the configuration asks for."
        problems.append(warning("Resource targeting is in effect", detail))

    changes = sorted(planning.changes.values(), key=lambda change: change.address.sort_key())
    outputs = _outputs(planning)
    if not planning.changing and all(each.action == "no-op" for each in outputs.values()):
        changes = [
            change for change in changes if change.action != "read"
        ]  # Nothing would make a check come out otherwise.
    drift = sorted(
        {each.address: each for each in planning.refresher.drift}.values(), key=lambda each: each.address.sort_key()
    )
    declared = planning.program.configuration.module.variables
    values = {name: variables.get(name, variable.default) for name, variable in declared.items()}
    return Plan(
        options=options,
        timestamp=planning.timestamp,
        variables={name: value for name, value in values.items() if value is not None and not declared[name].ephemeral},
        apply_time_variables=[name for name in variables if name in declared and declared[name].ephemeral],
        base=base,
        prior=planning.prior,
        changes=changes,
        drift=drift,
        unchecked=sorted(planning.refresher.unchecked, key=lambda each: (each.address.sort_key(), each.part)),
        relevant=list(_relevant(planning, outputs)) if drift else [],
        outputs=outputs,
        checks=planning.conditions.results(planning.program.nodes) if options.mode != "destroy" else [],
        deferred=_deferrals(planning, held_back) if options.mode == "normal" else [],
        invocations=planning.invocations,
        diagnostics=list(
            dict.fromkeys([*planning.program.configuration.warnings, *planning.program.warnings, *problems])
        ),
    )


async def _run(planning: Planning, jobs: list[tuple[str, Job]]) -> None:
    planning.scheduler.when_idle(jobs)
    await planning.scheduler.run(())


def _left_over(planning: Planning, skipped: set[Node]) -> Iterator[tuple[str, Job]]:
    """Objects with no resource block, which in a destroy is as good as all of them."""
    program = planning.program
    for declaration, addresses in planning.stored.items():
        if planning.options.mode == "normal" and declaration in program.resources:
            continue
        for address in addresses:
            stored = planning.prior.objects.get(address)
            provider = stored and program.providers.get(owner_of(program, address, stored).unkeyed)
            if provider not in skipped or (planning.options.mode == "destroy" and not planning.problems.has_errors):
                yield from ((address.type, job) for job in planning.removals.jobs([address]))


def _invoked(planning: Planning) -> Iterator[tuple[str, Job]]:
    for target in planning.options.invoke if not planning.problems.has_errors else ():
        node = planning.program.resources.get(target.address.declaration)
        addresses = [
            replace(target.address, module=scope.address, key=key)
            for scope in (planning.scopes.get(node.config.path, ()) if node else ())
            for key in scope.instances.get(target.address.local_name, ())
        ]
        if node is None or not (addresses := list(filter(target.contains, addresses))):
            planning.problems.error("Invalid action target", f"The configuration has no {target}.")
            continue
        yield from (("", partial(planning.plan_invocation, node, address, None, "")) for address in addresses)


async def _validate_unevaluated(planning: Planning, held_back: set[Node]) -> None:
    """Planning evaluates no provisioner, nor what is deferred or has no instances, but a mistake there is an error."""

    def is_unevaluated(node: Node) -> bool:
        scopes = planning.scopes.get(node.config.path)
        if not scopes or node in held_back:
            return type(node) is not ProviderNode
        return type(node) is ResourceNode and bool(
            node.provisioners or not any(scope.instances.get(node.key) for scope in scopes)
        )

    if nodes := list(filter(is_unevaluated, planning.selection.nodes)):
        validation = PartialValidation(planning.runtime, {}, None)
        await validation.of(nodes)
        planning.problems += validation.problems


def _check_refactoring(planning: Planning) -> None:
    problems = planning.problems
    check_across_modules(planning.move_statements, planning.scopes, problems)
    for statement, source in still_declared(planning.move_statements, planning.scopes, planning.scope_at):
        detail = f"This moves {source}, which the configuration still declares. Rename that block, or remove this one."
        problems.error("Moved object still exists", detail, statement.span)
    if left_out := [str(new) for new, old in planning.moved_from.items() if not planning.selection.includes(new)]:
        detail = f"These have moved, so the plan has to include them: {', '.join(left_out)}."
        problems.error("Moved resource instances excluded by targeting", detail)
    for address in planning.options.replace:
        if address not in planning.changes:
            problems.warn(
                "Incompletely-matched force-replace resource instance", f"There is no instance {address} to replace."
            )


def _hold_back_removals(planning: Planning, held_back: set[Node]) -> None:
    """What a deferred object relies on has to stay until that object can be planned."""
    relied_on: dict[str, Address] = {}
    for node in held_back:
        for address in planning.stored.get(node.name, ()) if type(node) is ResourceNode else ():
            if stored := planning.prior.objects.get(address):
                relied_on |= dict.fromkeys(stored.dependencies, address)
    for address, change in list(planning.changes.items()) if relied_on else ():
        if address.declaration not in relied_on:
            continue
        if change.action == "delete":
            del planning.changes[address]
        elif change.action in ("delete-create", "create-delete"):
            relier = planning.program.resources[relied_on[address.declaration].declaration]
            deferral = next(each for node, each in planning.deferred.items() if node in upstream([relier]))
            detail = (
                f"{deferral.address} cannot be planned yet, because {deferral.reason}; but "
                f"{relied_on[address.declaration]} exists and relies on {address}, which would be replaced under it. "
                "Base the instance keys on "
                "values that are known now, or destroy the dependent objects first."
            )
            planning.problems.error("Invalid count or for_each argument", detail, deferral.span)
            return


def _deferrals(planning: Planning, held_back: set[Node]) -> list[Deferral]:
    found = list(planning.deferred.values())
    selected = set(planning.selection.nodes) if found else set()
    for node in planning.program.nodes if found else ():
        shown = type(node) in (ResourceNode, CallNode) or (type(node) is OutputNode and not node.config.path)
        inside_deferred_call = bool(node.config.path) and planning.program.calls[node.config.path] in held_back
        if (
            node in held_back
            and node in selected
            and node not in planning.deferred
            and shown
            and not inside_deferred_call
        ):
            assert node.span
            found.append(Deferral(node.name, "it depends on something deferred", node.span))
    return found


def _put_back_unconverted(planning: Planning) -> None:
    """An object takes another type only through its provider, so one that was not reached has not moved."""
    objects = planning.prior.objects
    for new, old in planning.moved_from.items():
        if new.type != old.type and new in objects and not planning.refresher.has_seen(new):
            objects[old] = objects.pop(new)


def _drop_settled(planning: Planning) -> None:
    moved_to = {old: new for new, old in planning.moved_from.items()}
    for key, intent in list(planning.prior.doubts.items()):
        address = moved_to.get(intent.address, intent.address)
        if intent.action != "create" and (
            address in planning.refresher.was_read or address not in planning.prior.objects
        ):
            del planning.prior.doubts[key]


def _outputs(planning: Planning) -> dict[str, OutputChange]:
    stored, declared = planning.prior.outputs, planning.program.configuration.module.outputs
    mode, changes = planning.options.mode, {}
    for name in sorted({*stored, *planning.root.outputs}):
        before, was_sensitive = (stored[name].value, stored[name].sensitive) if name in stored else (NULL, False)
        if mode == "destroy" or name not in declared:
            if name in stored and not planning.selection.is_partial:
                changes[name] = OutputChange("delete", before, NULL, was_sensitive, was_sensitive)
        elif name in planning.root.outputs:
            after = bare(marked := planning.root.outputs[name])
            sensitive = declared[name].sensitive or bool(traits(marked) & SENSITIVE)
            if mode == "refresh-only" and not is_wholly_known(after):
                continue
            unchanged = is_null(after) if name not in stored else same(before, after) and sensitive == was_sensitive
            changes[name] = OutputChange(
                "no-op" if unchanged else "update" if name in stored else "create",
                before,
                after,
                was_sensitive,
                sensitive,
            )
    return changes


def _relevant(planning: Planning, outputs: Mapping[str, OutputChange]) -> Iterator[tuple[Address, Path]]:
    drifted = {each.address.declaration for each in planning.refresher.drift}
    readers: list[Node | None] = [planning.program.resources.get(name) for name in planning.changing]
    readers += [
        node
        for node in planning.program.nodes
        if type(node) is OutputNode and not node.config.path
        if node.declaration.name in outputs and outputs[node.declaration.name].action != "no-op"
    ]
    read: dict[str, set[str]] = {}
    for each in attributes_read(filter(None, readers), drifted).values():
        for name, attributes in each.items():
            read.setdefault(name, set()).update(attributes)
    for change in planning.refresher.drift:
        yield from (
            (change.address, (name,) if name else ()) for name in sorted(read.get(change.address.declaration, ()))
        )
