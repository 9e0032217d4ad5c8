"""Compiles and links the many parts of a resource block, and the `import` blocks that name it."""

from __future__ import annotations

from collections.abc import Collection

from berm.diagnostics import did_you_mean, error
from berm.engine.context import Context
from berm.engine.linking import Linker, bound_by, traversal_of
from berm.engine.nodes import ImportRule, Node, Provisioning, ResourceNode, Trigger, TriggerNode
from berm.hcl import ast
from berm.hcl.bodies import empty_body
from berm.model import declarations as declared
from berm.model.schemas import Block


def link_resource(
    linker: Linker,
    context: Context,
    root: declared.Configuration,
    node: ResourceNode,
    after: TriggerNode | None,
    meta_schema: Block | None,
) -> None:
    resource, config = node.declaration, node.config
    bound = bound_by(resource.repetition)
    if resource.repetition:
        node.repeat = linker.repeat(node, resource.repetition)
    if not node.generated:
        node.code = linker.body(node, resource.body, node.schema.block, bound)
    if resource.depends_on:
        node.depends_on = tuple(linker.depends_on(node, resource.depends_on))
    if node.binding.key:
        _link_provider_key(linker, root, node, node.binding.key, bound)
    if meta_schema and (meta := config.module.provider_meta.get(resource.provider.name)):
        node.meta = linker.body(node, meta, meta_schema)
    if resource.preconditions or resource.postconditions:
        node.preconditions = linker.rules(node, resource.preconditions, bound)
        node.postconditions = linker.rules(node, resource.postconditions, bound | {"self"})
    if resource.prevent_destroy:
        node.prevent_destroy = linker.expression(node, config, resource.prevent_destroy)
    if resource.replace_triggered_by:
        node.replace_triggers = tuple(
            linker.pointer(node, each, "managed", bound) for each in resource.replace_triggered_by
        )
    if resource.provisioners:
        node.provisioners = link_provisioners(linker, context, node, resource, bound)
    if after:
        node.triggers = tuple(_link_trigger(linker, node, after, each, bound) for each in resource.action_triggers)
    for path in resource.ignore_changes:
        if path[0] not in (attributes := node.schema.block.type.attributes):
            detail = f'ignore_changes names "{path[0]}", which {resource.type} does not have.'
            raise error("Unsupported attribute", detail + did_you_mean(str(path[0]), attributes), resource.span)
    if node in node.needs:
        span = next((reference.node.span for used, reference in node.uses if used is node), node.span)
        raise error("Self-referential block", f"The configuration of {node.key} may not refer to itself.", span)


def _link_provider_key(
    linker: Linker, root: declared.Configuration, node: ResourceNode, key: ast.Expression, bound: Collection[str]
) -> None:
    config, called = node.config, node.binding.key_module
    if called is not None:
        config = root.find(called[:-1]) or root
        bound = bound_by(config.module.calls[called[-1]].repetition)
    node.provider_key = linker.expression(node, config, key, bound)


def link_provisioners(
    linker: Linker, context: Context, node: Node, owner: declared.Resource | declared.Removed, bound: Collection[str]
) -> tuple[Provisioning, ...]:
    linked = []
    bound = {*bound, "self"}
    refers_to_itself = node in node.needs
    for block in owner.provisioners:
        provisioner = context.provisioner(block.type)
        if provisioner is None:
            detail = f'There is no provisioner "{block.type}". There are local-exec, remote-exec and file.'
            raise error("Unsupported provisioner", detail, block.span)
        bodies = [body for body in (owner.connection, block.connection) if body]
        connections = tuple(linker.body(node, body, provisioner.connection_schema, bound) for body in bodies)
        linked.append(
            Provisioning(block, provisioner, linker.body(node, block.body, provisioner.schema, bound), connections)
        )
    if not refers_to_itself:
        node.needs.pop(node, None)  # By the time a provisioner runs, its resource exists and can be named.
    return tuple(linked)


def _link_trigger(
    linker: Linker, node: ResourceNode, after: TriggerNode, trigger: declared.ActionTrigger, bound: Collection[str]
) -> Trigger:
    owner = node if any(event.startswith("before_") for event in trigger.events) else after
    actions = tuple(linker.pointer(owner, each, "action", bound) for each in trigger.actions)
    condition = linker.expression(owner, node.config, trigger.condition, bound) if trigger.condition else None
    return Trigger(trigger.events, actions, condition, trigger.span)


def placeholder_for(statement: declared.Import) -> declared.Resource:
    target, span = statement.resource, statement.span
    provider = statement.provider or declared.ProviderReference(name=target.type.partition("_")[0], span=span)
    return declared.Resource(
        mode="managed", type=target.type, name=target.name, body=empty_body(span), provider=provider, span=span
    )


def link_import(linker: Linker, node: ResourceNode, statement: declared.Import, root: declared.Configuration) -> None:
    repetition = declared.Repetition("for_each", statement.for_each) if statement.for_each else None
    bound = bound_by(repetition)
    owner = Node(root, "import", statement.span)
    repeat = linker.repeat(owner, repetition)
    first, steps = traversal_of(statement.to)
    keys: list[ast.Expression | None] = [None] * (len(statement.resource.module) + 1)
    names_seen = 1
    for step in steps:
        if isinstance(step, ast.GetAttr):
            names_seen += 1
        else:
            keys[min(names_seen // 2 - 1, len(keys) - 1)] = step.key
    code = [
        linker.expression(owner, root, each, bound) if each else None
        for each in (*keys, statement.id, statement.identity)
    ]
    if node in owner.needs:
        raise error("Invalid import id argument", "An import cannot refer to the resource that it imports.", first.span)
    node.needs.update(owner.needs)
    node.imports += (ImportRule(statement, repeat, tuple(code[:-2]), code[-2], code[-1]),)
