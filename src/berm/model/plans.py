"""A plan: what will change and why, as data that can be shown, saved and applied."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from berm.diagnostics import Diagnostic, Span
from berm.model.addresses import Address, ProviderAddress, Target
from berm.model.state import State
from berm.values.core import NULL, Path, Value

Action: TypeAlias = Literal["no-op", "create", "read", "update", "delete-create", "create-delete", "delete", "forget"]
REPLACEMENTS = frozenset({"delete-create", "create-delete"})
Refresh: TypeAlias = Literal["all", "none", "changed"]


class PlanOptions(Struct, frozen=True, kw_only=True):
    mode: Literal["normal", "destroy", "refresh-only"] = "normal"
    refresh: Refresh = "all"
    targets: tuple[Target, ...] = ()
    excludes: tuple[Target, ...] = ()
    replace: tuple[Address, ...] = ()
    invoke: tuple[Target, ...] = ()
    generate_config: bool = False
    allow_data_loss: bool = False
    run: str = ""
    """The day-2 plan to run, in place of an apply."""
    restart: bool = False
    """Begin a day-2 plan again, though an earlier attempt did not finish."""
    deadline: float = 0
    """Seconds that a day-2 plan may take."""


class Undo(Struct, frozen=True):
    """How far a change can be put back if the apply fails."""

    extent: Literal["full", "partial", "kept", "none"]
    reason: str = ""


class Importing(Struct, frozen=True):
    id: str = ""
    identity: Value | None = None
    generate: bool = False
    """There is no resource block yet: `Change.before` is what to write one from."""


UNFORESEEN = "(resources not known yet)"
"""The name of an uncertain part that stands for creates and updates which the platform cannot foretell."""


class Part(Struct, frozen=True, kw_only=True):
    """One resource inside an object that its platform changes as a whole, such as a CloudFormation or ARM stack.

    A provider puts parts in its `Reply`: from `plan`, those that the change touches (a delete's too), and from `read`,
    those that have drifted (`update` or `delete`, from the expected to the live values). Reports lay them out like
    resources, in place of the attributes that the schema calls `shown_by_parts`. A plan with parts is never a no-op.
    The engine marks the object's secrets wherever a part repeats them, takes `span` from `Resource.part_origin`, puts
    pets under the rule on data loss, and refuses to apply if planning again gives other parts than were shown.
    """

    name: str
    """Unique within the object."""
    type: str
    action: Action
    before: Value = NULL
    after: Value = NULL
    """Objects of any shape, or null. They may hold unknowns and, unlike a provider's other values, marks."""
    replace_paths: tuple[Path, ...] = ()
    pet: bool = False
    certain: bool = True
    """If not, `action` is the worst that can happen: at apply, the part may be updated instead, or not at all."""
    importing: bool = False
    remarks: tuple[str, ...] = ()
    span: Span | None = None

    @property
    def loses_data(self) -> bool:
        return self.pet and (self.action == "delete" or self.action in REPLACEMENTS)

    def allows(self, other: Part) -> bool:
        """Whether `other` is no worse than this, taken as the worst that can happen."""
        milder = other.action == "update" and self.action in (*REPLACEMENTS, "delete", "forget")
        return (other.action == self.action or milder) and (self.loses_data or not other.loses_data)


class Unchecked(Struct, frozen=True):
    """Something whose drift could not be checked, and so must never be reported as having none."""

    address: Address
    part: str
    """Empty for the whole object."""
    reason: str


class Change(Struct, kw_only=True, gc=False):
    """`before` and `after` carry every sensitive mark, the schema's included; the absent side is null."""

    address: Address
    provider: ProviderAddress
    action: Action
    before: Value
    after: Value
    span: Span | None = None
    reason: str = ""
    """The peers' `action_reason`, such as `replace_because_tainted`."""
    replace_paths: tuple[Path, ...] = ()
    write_only_paths: tuple[Path, ...] = ()
    """Write-only attributes that the configuration sets."""
    previous_address: Address | None = None
    importing: Importing | None = None
    private: bytes = b""
    before_identity: Value | None = None
    after_identity: Value | None = None
    config: Value | None = None
    """What an authoritative provider was asked about. If it is wholly known, apply sends it without planning again."""
    stage: int = 0
    put_off: bool = False
    pet: bool = False
    undo: Undo | None = None
    parts: tuple[Part, ...] = ()


class OutputChange(Struct, frozen=True):
    action: Literal["no-op", "create", "update", "delete"]
    before: Value
    after: Value
    """Neither value carries marks."""
    before_sensitive: bool = False
    after_sensitive: bool = False


CheckStatus: TypeAlias = Literal["pass", "fail", "error", "unknown"]


class CheckedObject(Struct):
    address: str
    status: CheckStatus
    messages: list[str] = []


class CheckResult(Struct):
    """The conditions of one declaration, across its instances."""

    kind: Literal["resource", "output_value", "check", "var"]
    address: str
    status: CheckStatus
    objects: list[CheckedObject] = []


class Deferral(Struct, frozen=True):
    """A declaration that cannot be planned until this plan has been applied."""

    address: str
    reason: str
    span: Span


class Invocation(Struct, frozen=True):
    action: Address
    provider: ProviderAddress
    config: Value
    trigger: Address | None = None
    """None when the action was asked for by name."""
    event: str = ""


class Outline(Struct, frozen=True, kw_only=True):
    """A day-2 plan as it is about to run, or one of its phases, steps or tasks. It holds no secret."""

    path: str
    name: str
    kind: str
    """`plan`, `phase`, `step`, `instance` (a package's plan with its bookkeeping), or a task's kind."""
    span: Span | None = None
    is_task: bool = False
    parallel: bool = False
    timeout: float = 0
    children: tuple[Outline, ...] = ()
    notes: tuple[str, ...] = ()
    """What a task will do."""
    done: bool = False
    """By an earlier attempt."""
    headline: str = ""
    """At the root: which plan it is, and why it runs."""

    def walk(self) -> list[Outline]:
        return [self, *(each for child in self.children for each in child.walk())]


class Plan(Struct, kw_only=True):
    options: PlanOptions
    timestamp: str
    variables: dict[str, Value] = {}
    """The root variables that were given a value or have a default, as given and without marks. No ephemeral ones."""
    apply_time_variables: list[str] = []
    """Ephemeral variables that were set, and must be set again to apply a saved plan."""
    base: State
    """The state as it was read. The plan is stale once the stored one differs."""
    prior: State
    """`base` after moves, imports, refresh and data reads. Each object is in its provider's current schema, unless
    targeting left it out."""
    changes: list[Change] = []
    """Sorted by address. No-op changes are included; data sources only when they are read during apply."""
    drift: list[Change] = []
    """What the refresh found changed (`update`) or gone (`delete`), and objects that only moved (`no-op`)."""
    unchecked: list[Unchecked] = []
    relevant: list[tuple[Address, Path]] = []
    """Drifted attributes that the changes refer to. An empty path is the whole object."""
    outputs: dict[str, OutputChange] = {}
    checks: list[CheckResult] = []
    deferred: list[Deferral] = []
    invocations: list[Invocation] = []
    outline: Outline | None = None
    """The day-2 plan that applying this runs. `changes` are then what is left of its steps' changes."""
    diagnostics: list[Diagnostic] = []

    @property
    def errored(self) -> bool:
        """An errored plan shows how far planning got, and cannot be applied."""
        return any(item.severity == "error" for item in self.diagnostics)

    @property
    def has_changes(self) -> bool:
        if self.options.mode == "refresh-only" and self.drift:
            return True
        return (
            any(change.action != "no-op" or change.previous_address or change.importing for change in self.changes)
            or any(output.action != "no-op" for output in self.outputs.values())
            or bool(self.invocations or self.deferred or self.outline)
        )
