"""The vertices of the configuration's graph: one per declaration, however many instances it has."""

from __future__ import annotations

from bisect import insort
from typing import TypeAlias

from msgspec import Struct

from berm.diagnostics import Span
from berm.hcl.ast import Expression
from berm.lang.compiler import Compiled
from berm.lang.references import Reference
from berm.model import declarations as declared
from berm.model.addresses import ProviderAddress
from berm.model.provisioners import Provisioner
from berm.model.schemas import Block, ResourceSchema


class Rule(Struct, frozen=True, gc=False):
    """A compiled validation, precondition, postcondition or assertion."""

    declaration: declared.Condition
    condition: Compiled
    message: Compiled


class Repeat(Struct, frozen=True, gc=False):
    kind: str
    code: Compiled
    expression: Expression


class Provisioning(Struct, frozen=True):
    declaration: declared.Provisioner
    provisioner: Provisioner
    config: Compiled
    connections: tuple[Compiled, ...]
    """The resource's `connection` block, then the provisioner's own, which overrides it."""


class Pointer(Struct, frozen=True):
    """An expression that names an object instead of giving a value, as in `replace_triggered_by`."""

    node: ResourceNode
    steps: tuple[str | Compiled, ...]
    """After the resource's name: attribute names, and code for keys."""
    span: Span


class Trigger(Struct, frozen=True):
    events: tuple[str, ...]
    actions: tuple[Pointer, ...]
    condition: Compiled | None
    span: Span


class ImportRule(Struct, frozen=True):
    declaration: declared.Import
    repeat: Repeat | None
    keys: tuple[Compiled | None, ...]
    """For each module in the address, then for the resource."""
    id: Compiled | None
    identity: Compiled | None


class Node:
    __slots__ = ("_upstream", "config", "key", "needs", "span", "uses")

    def __init__(self, config: declared.Configuration, key: str, span: Span | None) -> None:
        self.config = config
        self.key = key
        """Its name within its module, such as `local.x`."""
        self.span = span
        self.needs: dict[Node, None] = {}
        self.uses: list[tuple[Node, Reference]] = []
        self._upstream: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        path = self.config.path
        return "".join([f"module.{name}." for name in path]) + self.key if path else self.key

    def __repr__(self) -> str:
        return self.name

    def dependencies(self) -> tuple[str, ...]:
        """Every resource that this needs, directly or not, sorted: what a state calls `dependencies`."""
        stack = [self]
        while self._upstream is None:
            pending = [need for need in stack[-1].needs if need._upstream is None]
            if pending:
                stack += pending
            else:
                node = stack.pop()
                if node._upstream is None:
                    node._upstream = node._merged_dependencies()
        return self._upstream

    def _merged_dependencies(self) -> tuple[str, ...]:
        direct = [need.name for need in self.needs if type(need) is ResourceNode and need.mode in ("managed", "data")]
        inherited = list({id(need._upstream): need._upstream for need in self.needs if need._upstream}.values())
        if len(inherited) > 1 or len(direct) > 1:
            return tuple(sorted(set(direct).union(*inherited)))
        # A long chain has this shape at every link, where sorting afresh would dominate the plan.
        names = inherited[0] if inherited else ()
        if direct and direct[0] not in names:
            extended = list(names)
            insort(extended, direct[0])
            return tuple(extended)
        return names


class VariableNode(Node):
    __slots__ = ("argument", "declaration", "expression", "rules")
    declaration: declared.Variable
    expression: Expression | None
    argument: Compiled | None
    rules: tuple[Rule, ...]


class LocalNode(Node):
    __slots__ = ("code",)
    code: Compiled


class OutputNode(Node):
    __slots__ = ("code", "declaration", "rules")
    declaration: declared.Output
    code: Compiled
    rules: tuple[Rule, ...]


class CallNode(Node):
    """Makes a module's instances. It belongs to the calling module, and all in the called one needs it."""

    __slots__ = ("called", "depends_on", "repeat")
    called: declared.Configuration
    repeat: Repeat | None
    depends_on: list[Node]


class ModuleEndNode(Node):
    """Needs everything in a called module."""

    __slots__ = ()


class ProviderNode(Node):
    __slots__ = ("address", "block", "code", "repeat", "schema")
    address: ProviderAddress
    block: declared.ProviderBlock | None
    schema: Block
    code: Compiled
    repeat: Repeat | None


class CheckNode(Node):
    __slots__ = ("rules",)
    rules: tuple[Rule, ...]


class ResourceNode(Node):
    """Most resources use few of these, so the defaults live on the class."""

    declaration: declared.Resource
    mode: str
    schema: ResourceSchema
    code: Compiled
    binding: declared.ProviderBinding
    provider: ProviderNode
    provider_key: Compiled | None = None
    meta: Compiled | None = None
    repeat: Repeat | None = None
    depends_on: tuple[Node, ...] = ()
    preconditions: tuple[Rule, ...] = ()
    postconditions: tuple[Rule, ...] = ()
    prevent_destroy: Compiled | None = None
    create_before_destroy = False
    """Its own setting, or that of anything that depends on it."""
    replace_triggers: tuple[Pointer, ...] = ()
    provisioners: tuple[Provisioning, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    imports: tuple[ImportRule, ...] = ()
    generated = False
    """It has no block: it stands for the target of an import whose configuration is still to be generated."""


class TriggerNode(Node):
    """The actions that run after a resource changes. They may refer to it, so they cannot be part of its node."""

    __slots__ = ("resource",)
    resource: ResourceNode


Names: TypeAlias = dict[str, Node | None]
"""What a module's references can name. None is a name that needs no waiting for."""
