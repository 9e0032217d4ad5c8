"""Day-2 plans as they are declared, by a KUDO package or by a plans file beside any other source."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from berm.diagnostics import Diagnostic, SourceFile, Span

ParameterType: TypeAlias = Literal["string", "integer", "number", "boolean", "array", "map"]


class Parameter(Struct, frozen=True, kw_only=True):
    """Its value is always text: YAML, for an array or a map."""

    name: str
    span: Span
    type: ParameterType = "string"
    description: str = ""
    default: str | None = None
    required: bool = True
    trigger: str = ""
    immutable: bool = False
    sensitive: bool = False
    choices: tuple[str, ...] = ()
    pattern: str = ""


class Text(Struct, frozen=True):
    """A Go template that is written inline."""

    template: str
    span: Span


class Task(Struct, frozen=True, kw_only=True):
    name: str
    span: Span
    timeout: float = 0


class Resources(Task, frozen=True, kw_only=True):
    """Apply, Delete or Toggle. `names` are templates in a package, and addresses elsewhere."""

    verb: Literal["Apply", "Delete", "Toggle"]
    names: tuple[str, ...]
    parameter: str = ""
    variables: dict[str, Text] = {}


class Dummy(Task, frozen=True, kw_only=True):
    done: bool
    fails: bool


class PipedFile(Struct, frozen=True):
    path: str
    is_environment: bool
    kind: str
    key: str


class Pipe(Task, frozen=True, kw_only=True):
    pod: str
    files: tuple[PipedFile, ...]


class Dependency(Task, frozen=True, kw_only=True):
    package: str
    version: str = ""
    app_version: str = ""
    digest: str = ""
    instance: str = ""
    parameter_file: str = ""


class Program(Task, frozen=True, kw_only=True):
    """A Job if it has an image, and otherwise a local command. It has either `arguments` or a `script`."""

    arguments: tuple[Text, ...]
    script: str
    environment: dict[str, Text]
    image: Text | None = None
    service_account: str = ""
    pipe: str = ""
    """The key under which later steps find its standard output."""
    sensitive: bool = False


class Group(Struct, frozen=True, kw_only=True):
    """A plan of phases, a phase of steps, or a step of tasks."""

    name: str
    span: Span
    parallel: bool
    members: tuple[Group | Task, ...]
    description: str = ""
    timeout: float = 0

    def tasks(self) -> list[Task]:
        return [task for each in self.members for task in (each.tasks() if isinstance(each, Group) else [each])]


class Package(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    app_version: str = ""
    description: str = ""
    maintainers: Any = None
    namespace_template: str = ""
    directory: str
    templates: dict[str, SourceFile]
    """Those that a task uses, by their path below `templates/`."""
    digest: str
    """Of its files' text."""


class Runbook(Struct, frozen=True, kw_only=True):
    span: Span
    parameters: dict[str, Parameter]
    plans: dict[str, Group]
    package: Package | None = None
    remarks: tuple[Diagnostic, ...] = ()
    """What KUDO lets pass. Only `berm package verify` mentions it."""
