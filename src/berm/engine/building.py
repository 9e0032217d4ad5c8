"""Builds a `Program`: declares a node for everything in the configuration, then compiles and links each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from berm.diagnostics import Diagnostics, did_you_mean, error
from berm.engine.context import Context
from berm.engine.linking import Linker, bound_by
from berm.engine.nodes import (
    CallNode,
    CheckNode,
    LocalNode,
    ModuleEndNode,
    Names,
    Node,
    OutputNode,
    ProviderNode,
    ResourceNode,
    TriggerNode,
    VariableNode,
)
from berm.engine.program import Program, Removal
from berm.engine.resource_linking import link_import, link_provisioners, link_resource, placeholder_for
from berm.engine.type_settings import misspellings
from berm.lang.compiler import Compiled, fixed
from berm.model import declarations as declared
from berm.model.addresses import ProviderAddress, Target, unkeyed
from berm.model.schemas import Schemas
from berm.values.core import EPHEMERAL, SENSITIVE, Value
from berm.values.marks import mark


def build_program(
    configuration: declared.Configuration, schemas: Schemas, context: Context, stored: Iterable[ProviderAddress]
) -> Program:
    """`stored` are the providers that the state names, which may no longer be in the configuration."""
    return _Builder(configuration, schemas, context).build(stored)


def variable_marks(variable: declared.Variable) -> int:
    return (SENSITIVE if variable.sensitive else 0) | (EPHEMERAL if variable.ephemeral else 0)


class _Builder:
    def __init__(self, configuration: declared.Configuration, schemas: Schemas, context: Context) -> None:
        self._root = configuration
        self._schemas = schemas
        self._context = context
        self._problems = Diagnostics()
        self._linker = Linker(schemas, context.providers, self._problems)
        self._program = Program(configuration=configuration, names=self._linker.names)
        self._links: list[Callable[[], object]] = []
        """Linking a resource can add its provider's."""
        self._blocks: dict[ProviderAddress, tuple[declared.Configuration, declared.ProviderBlock]] = {}

    def build(self, stored: Iterable[ProviderAddress]) -> Program:
        self._declare_module(self._root, None)
        for address in stored:
            if address in self._blocks or not (address.module or address.alias):
                self._provider(address)
        self._problems.raise_errors()
        for link in self._links:
            link()
        for statement in self._root.module.imports:
            with self._problems.collecting():
                link_import(
                    self._linker, self._program.resources[statement.resource.address.declaration], statement, self._root
                )
        self._problems[:] = dict.fromkeys(self._problems)
        self._problems.raise_errors()
        self._program.warnings = [*self._problems, *misspellings(self._context.settings, self._schemas)]
        self._program.put_in_order()
        return self._program

    def _declare_module(self, config: declared.Configuration, call: CallNode | None) -> list[Node]:
        module, context = config.module, self._context
        constants: dict[str, Value] = {
            **({} if call else context.constants),
            "path.module": module.directory,
            "path.root": self._root.module.directory,
            "path.cwd": context.working_directory or context.directory,
        }
        for prefix in ("terraform", "tofu"):
            constants[f"{prefix}.workspace"] = context.workspace
        self._program.constants[config.path] = constants
        names: Names = dict.fromkeys([*constants, "terraform.applying", "tofu.applying"])
        self._linker.names[config.path] = names
        nodes: list[Node] = []

        arguments = call.config.module.calls[config.path[-1]].arguments if call else None
        for name, variable in module.variables.items():
            key = f"var.{name}"
            if arguments is not None and name not in arguments and not variable.validations:
                constants[key], names[key] = mark(variable.default, variable_marks(variable)), None
            else:
                names[key] = self._declare(
                    nodes, VariableNode(config, key, variable.span), self._variable, variable, call
                )
        for name, local in module.locals.items():
            names[f"local.{name}"] = self._declare(
                nodes, LocalNode(config, f"local.{name}", local.span), self._local, local
            )
        for name, output in module.outputs.items():
            node = OutputNode(config, f"output.{name}", output.span)
            names[f"output:{name}"] = self._declare(nodes, node, self._output, output)
        for name, check in module.checks.items():
            self._declare(nodes, CheckNode(config, f"check.{name}", check.span), self._check, check)
        for (name, alias), block in module.providers.items():
            self._blocks[ProviderAddress(module.requirements[name].source, config.path, alias)] = (config, block)
        for key, resource in module.resources.items():
            with self._problems.collecting():
                names[key] = self._resource(nodes, config, resource, config.bindings[key])
        for removal in module.removals:
            self._links.append(partial(self._removal, config, removal))

        self._program.nodes += nodes
        for name, called in config.children.items():
            start, end = self._declare_call(config, module.calls[name], called)
            nodes += [start, end]
            names[f"module.{name}"] = end
        if call:
            for member in nodes:
                member.needs[call] = None
        else:
            self._declare_import_targets()
        return nodes

    def _declare(self, nodes: list[Node], node: Node, link: Callable[..., None], *arguments: object) -> Node:
        nodes.append(node)
        self._links.append(partial(link, node, *arguments))
        return node

    def _declare_call(
        self, config: declared.Configuration, call: declared.ModuleCall, called: declared.Configuration
    ) -> tuple[Node, Node]:
        start = self._program.calls[called.path] = CallNode(config, f"module.{call.name}", call.span)
        start.called = called
        if call.ignore_nested_deprecations:
            self._linker.ignoring_deprecations.append(called.path)
        end = ModuleEndNode(config, f"module.{call.name} (all of it)", call.span)
        self._declare(self._program.nodes, start, self._call, call)
        self._program.nodes.append(end)
        end.needs = dict.fromkeys([start, *self._declare_module(called, start)])
        return start, end

    def _declare_import_targets(self) -> None:
        for statement in self._root.module.imports:
            address = statement.resource.address
            if address.declaration not in self._program.resources:
                with self._problems.collecting():
                    binding = self._root.bindings.get(address.local_name)
                    if address.module or binding is None:
                        detail = f"The configuration has no {address.declaration}. Add its resource block."
                        raise error("Configuration for import target does not exist", detail, statement.span)
                    node = self._resource(self._program.nodes, self._root, placeholder_for(statement), binding)
                    node.generated = True

    def _resource(
        self,
        nodes: list[Node],
        config: declared.Configuration,
        resource: declared.Resource,
        binding: declared.ProviderBinding,
    ) -> ResourceNode:
        node = ResourceNode(config, resource.local_name, resource.span)
        node.declaration, node.mode, node.binding = resource, resource.mode, binding
        provider = self._schemas[binding.address.source]
        schema = provider.resource(resource.mode, resource.type)
        if schema is None:
            noun = {"managed": "resource type", "data": "data source"}.get(resource.mode, f"{resource.mode} type")
            detail = f'The provider {binding.address.source} has no {noun} "{resource.type}".'
            raise error(
                f"Invalid {noun}", detail + did_you_mean(resource.type, provider.type_names(resource.mode)), node.span
            )
        node.schema = schema
        self._program.resources[node.name] = node
        after = None
        if resource.action_triggers:
            after = TriggerNode(config, f"{node.key} (actions)", resource.span)
            after.resource = node
            after.needs[node] = None
            nodes.append(after)
        self._declare(nodes, node, self._link_resource, after)
        return node

    def _link_resource(self, node: ResourceNode, after: TriggerNode | None) -> None:
        with self._problems.collecting():
            address = node.binding.address
            if address.alias and address not in self._blocks and not self._context.stand_in:
                detail = f"The root module expects {address} from a caller. Add a provider block with that alias."
                raise error("Provider configuration not present", detail, node.declaration.provider.span)
            node.provider = self._provider(address)
            node.needs[node.provider] = None
            meta_schema = self._schemas[node.binding.address.source].meta()
            link_resource(self._linker, self._context, self._root, node, after, meta_schema)

    def _provider(self, address: ProviderAddress) -> ProviderNode:
        """As in the peers, a block that nothing uses is never read. With no block, the configuration is empty."""
        if address in self._program.providers:
            return self._program.providers[address]
        config, block = self._blocks.get(address, (self._root, None))
        key = str(ProviderAddress(address.source, (), address.alias))
        node = self._program.providers[address] = ProviderNode(config, key, block.span if block else None)
        node.address, node.block, node.repeat = address, block, None
        node.schema = self._schemas[address.source].configuration()
        node.code = Compiled(fixed(node.schema.empty)[0], [], [])
        self._program.nodes.append(node)
        if config.path:
            node.needs[self._program.calls[config.path]] = None
        if block:
            self._links.append(partial(self._link_provider, node, block))
        return node

    def _link_provider(self, node: ProviderNode, block: declared.ProviderBlock) -> None:
        node.repeat = self._linker.repeat(
            node, declared.Repetition("for_each", block.for_each) if block.for_each else None
        )
        node.code = self._linker.body(node, block.body, node.schema, bound_by(node.repeat))

    def _variable(self, node: VariableNode, variable: declared.Variable, call: CallNode | None) -> None:
        node.declaration, node.argument, node.expression = variable, None, None
        node.rules = self._linker.rules(node, variable.validations) if variable.validations else ()
        node.needs.pop(node, None)
        if call:
            block = call.config.module.calls[node.config.path[-1]]
            node.expression = block.arguments.get(variable.name)
            if node.expression:
                node.argument = self._linker.expression(node, call.config, node.expression, bound_by(block.repetition))
                summary = "Deprecated variable got a value"
                self._linker.deprecation(call.config, summary, variable.deprecated, node.expression.span)

    def _local(self, node: LocalNode, local: declared.Local) -> None:
        node.code = self._linker.expression(node, node.config, local.expression)

    def _output(self, node: OutputNode, output: declared.Output) -> None:
        node.declaration = output
        if output.ephemeral and not node.config.path:
            detail = "The root module's outputs are stored in the state, so only a called module's can be ephemeral."
            self._problems.error("Ephemeral output not allowed", detail, output.span)
        node.code = self._linker.expression(node, node.config, output.expression)
        node.rules = self._linker.rules(node, output.preconditions) if output.preconditions else ()
        if output.depends_on:
            self._linker.depends_on(node, output.depends_on)

    def _check(self, node: CheckNode, check: declared.Check) -> None:
        node.rules = self._linker.rules(node, check.assertions)

    def _call(self, node: CallNode, call: declared.ModuleCall) -> None:
        node.repeat = self._linker.repeat(node, call.repetition)
        node.depends_on = self._linker.depends_on(node, call.depends_on)

    def _removal(self, config: declared.Configuration, removed: declared.Removed) -> None:
        own = removed.target
        target = Target(unkeyed(config.path) + own.module, own.mode, own.type, own.name)
        owner = Node(config, "removed", removed.span)
        with self._problems.collecting():
            provisioners = link_provisioners(self._linker, self._context, owner, removed, {"count.index", "each.key"})
            self._program.removals.add(target, Removal(removed, target, provisioners))
        path = tuple(name for name, _ in target.module)
        if target.address.declaration in self._program.resources if target.type else path in self._program.calls:
            summary = f"Removed {'resource' if target.type else 'module'} still exists"
            self._problems.error(summary, f"{target} is still declared. Delete its block, or this one.", removed.span)
