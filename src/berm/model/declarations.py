"""What a configuration declares, whatever format it was written in. Expressions are still unevaluated syntax."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from berm.diagnostics import Diagnostic, SourceFile, Span
from berm.hcl.ast import Body, Expression
from berm.lang.constraints import Constraint
from berm.model.addresses import (
    Address,
    InstanceKey,
    Mode,
    ModulePath,
    ProviderAddress,
    ProviderSource,
    Target,
    resource_name,
)
from berm.model.runbooks import Runbook
from berm.values.core import Path, Value

Show: TypeAlias = Callable[[Sequence[tuple[Address, Value]]], str]
"""From the configurations of a module's managed instances, with marks and unknowns, to text that holds no secret."""


class Declaration(Struct, frozen=True, kw_only=True, eq=False):
    span: Span


class Condition(Declaration, frozen=True, kw_only=True):
    """A validation, precondition, postcondition or assertion."""

    condition: Expression
    message: Expression


class Variable(Declaration, frozen=True, kw_only=True):
    name: str
    constraint: Constraint
    has_type: bool = False
    default: Value | None = None
    """Already converted to the constraint. None when the variable is required."""
    description: str = ""
    sensitive: bool = False
    ephemeral: bool = False
    nullable: bool = True
    deprecated: str = ""
    validations: tuple[Condition, ...] = ()


class Local(Declaration, frozen=True, kw_only=True):
    name: str
    expression: Expression


class Output(Declaration, frozen=True, kw_only=True):
    name: str
    expression: Expression
    constraint: Constraint | None = None
    description: str = ""
    sensitive: bool = False
    infers_sensitive: bool = False
    """Its language cannot say `sensitive`, so a secret in its value makes it so."""
    ephemeral: bool = False
    deprecated: str = ""
    depends_on: tuple[Expression, ...] = ()
    preconditions: tuple[Condition, ...] = ()


class Repetition(Struct, frozen=True):
    kind: Literal["count", "for_each", "enabled"]
    expression: Expression


class ProviderReference(Declaration, frozen=True, kw_only=True):
    """`aws`, `aws.west` or `aws.by_region[each.key]`, by the module's own name for the provider."""

    name: str
    alias: str = ""
    key: Expression | None = None


class ProviderBinding(Struct, frozen=True):
    """The provider configuration that a reference leads to, through inheritance and `providers` arguments."""

    address: ProviderAddress
    key: Expression | None = None
    key_module: ModulePath | None = None
    """None when `key` is written on the resource; otherwise the called module whose `module` block holds it."""


class ProviderBlock(Declaration, frozen=True, kw_only=True):
    name: str
    alias: str = ""
    body: Body
    for_each: Expression | None = None


class Requirement(Declaration, frozen=True, kw_only=True):
    source: ProviderSource
    constraints: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


class Provisioner(Declaration, frozen=True, kw_only=True):
    type: str
    body: Body
    connection: Body | None = None
    when: Literal["create", "destroy"] = "create"
    on_failure: Literal["fail", "continue"] = "fail"


class ActionTrigger(Declaration, frozen=True, kw_only=True):
    events: tuple[str, ...]
    actions: tuple[Expression, ...]
    condition: Expression | None = None


class Origin(Struct, frozen=True):
    span: Span | None
    remarks: tuple[str, ...] = ()
    """Such as what generated it."""


class Resource(Declaration, frozen=True, kw_only=True):
    """A `resource`, `data`, `ephemeral` or `action` block."""

    mode: Mode
    type: str
    name: str
    body: Body
    """Only what the provider's schema describes: the meta-arguments are taken out."""
    provider: ProviderReference
    repetition: Repetition | None = None
    depends_on: tuple[Expression, ...] = ()
    create_before_destroy: bool | None = None
    prevent_destroy: Expression | None = None
    ignore_changes: tuple[Path, ...] = ()
    ignore_all_changes: bool = False
    replace_triggered_by: tuple[Expression, ...] = ()
    preconditions: tuple[Condition, ...] = ()
    postconditions: tuple[Condition, ...] = ()
    provisioners: tuple[Provisioner, ...] = ()
    connection: Body | None = None
    action_triggers: tuple[ActionTrigger, ...] = ()
    check: str = ""
    """The `check` block that this data source is scoped to."""
    instance_span: Callable[[InstanceKey], Span | None] | None = None
    """Where one instance is written, if each has a place of its own."""
    forgets_dropped: bool = False
    """An instance that its `for_each` no longer has is forgotten. It is deleted only along with its module."""
    part_origin: Callable[[str, Path], Origin | None] | None = None
    """Where a part, or the value at a path in it, is written. A diagnostic's path ("parts", NAME, ...) leads there."""

    @property
    def local_name(self) -> str:
        return resource_name(self.mode, self.type, self.name)


class ModuleCall(Declaration, frozen=True, kw_only=True):
    name: str
    source: Expression
    version: Expression | None = None
    arguments: dict[str, Expression]
    repetition: Repetition | None = None
    depends_on: tuple[Expression, ...] = ()
    providers: tuple[tuple[ProviderReference, ProviderReference], ...] | None = None
    """Pairs of (the child's name, this module's). None when the argument is absent."""
    ignore_nested_deprecations: bool = False


class Check(Declaration, frozen=True, kw_only=True):
    name: str
    assertions: tuple[Condition, ...]


class Import(Declaration, frozen=True, kw_only=True):
    to: Expression
    """An address whose keys may be expressions."""
    resource: Target
    """`to` without any key."""
    id: Expression | None = None
    identity: Expression | None = None
    for_each: Expression | None = None
    provider: ProviderReference | None = None


class Moved(Declaration, frozen=True, kw_only=True):
    """Both ends are relative to the declaring module."""

    source: Target
    destination: Target


class Removed(Declaration, frozen=True, kw_only=True):
    target: Target
    destroy: bool
    provisioners: tuple[Provisioner, ...] = ()
    connection: Body | None = None


class Backend(Declaration, frozen=True, kw_only=True):
    type: str
    body: Body


class Module(Struct, kw_only=True, eq=False):
    """One directory's declarations. Several calls of one directory share one `Module`."""

    directory: str
    """As `path.module` gives it."""
    variables: dict[str, Variable] = {}
    locals: dict[str, Local] = {}
    outputs: dict[str, Output] = {}
    resources: dict[str, Resource] = {}
    """By `local_name`, of every mode."""
    calls: dict[str, ModuleCall] = {}
    providers: dict[tuple[str, str], ProviderBlock] = {}
    """By name and alias."""
    requirements: dict[str, Requirement] = {}
    """By local name: every provider that the module uses, the implied ones included."""
    provider_meta: dict[str, Body] = {}
    checks: dict[str, Check] = {}
    imports: list[Import] = []
    moves: list[Moved] = []
    removals: list[Removed] = []
    backend: Backend | None = None
    encryption: Body | None = None
    files: dict[str, SourceFile] = {}
    """What it was read from, by name. Empty for a directory that holds no configuration."""
    warnings: list[Diagnostic] = []
    show: Show | None = None
    """Set in the modules of every format but Terraform's."""
    nested_options: str = ""
    """A variable that gets the list of `-var` options such as `image.tag=2`, which no variable could take."""
    yaml_files: str = ""
    """A variable that gets the list of `-var-file` options that name YAML files."""
    lint: Callable[[], list[Diagnostic]] | None = None
    """Problems that `validate` reports, but that do not stop a plan."""
    variable_file: Callable[[SourceFile], dict[str, Value] | None] | None = None
    """Reads a `-var-file` in one of the format's own forms. None leaves the file to be read as Terraform's."""
    runbook: Runbook | None = None
    """The day-2 plans of a root module."""


class Configuration(Struct, kw_only=True, eq=False):
    """A module at one place in the tree of calls. The root one is the whole configuration."""

    path: ModulePath = ()
    module: Module
    source: str = ""
    """The call's `source` and `version`, evaluated."""
    version: str = ""
    children: dict[str, Configuration] = {}
    bindings: dict[str, ProviderBinding] = {}
    """For each resource, by `local_name`; at the root also for each import that has no resource block yet."""
    files: dict[str, SourceFile] = {}
    """At the root: every file that was read, by name, which is all that a saved plan needs to load it again."""
    warnings: list[Diagnostic] = []

    def walk(self) -> Iterator[Configuration]:
        """This module and all below it, parents first."""
        yield self
        for child in self.children.values():
            yield from child.walk()

    def find(self, path: ModulePath) -> Configuration | None:
        found: Configuration | None = self
        for name in path:
            found = found and found.children.get(name)
        return found


class ModuleRequest(Struct, frozen=True):
    """A call whose module the loader needs to find on disk."""

    path: ModulePath
    source: str
    version: str
    caller_directory: str
    span: Span
