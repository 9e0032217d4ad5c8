"""Reads a KUDO package: `operator.yaml`, `params.yaml` and the templates that its tasks name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from hashlib import sha256

from berm.diagnostics import BermError, Diagnostics, SourceFile, Span, error
from berm.model.runbooks import Dependency, Package, Pipe, Resources, Runbook, Task
from berm.model.versions import parse_version
from berm.sources.runbooks.entries import Entry, read_entries
from berm.sources.runbooks.parameters import read_parameters
from berm.sources.runbooks.plans import read_plans

OPERATOR_FILE, PARAMETERS_FILE, TEMPLATES = "operator.yaml", "params.yaml", "templates"
API_VERSION = "kudo.dev/v1beta1"
_FIELDS = (
    "apiVersion name operatorVersion appVersion kudoVersion kubernetesVersion description url maintainers "
    "namespaceManifest tasks plans"
)


def read_package(directory: str, read: Callable[[str], SourceFile]) -> Runbook:
    """`read` gets paths that start with `directory`, and raises `BermError` for a file that is missing."""
    problems, remarks, digest = Diagnostics(), Diagnostics(), sha256()

    def read_own(name: str) -> SourceFile:
        source = read(posixpath.normpath(posixpath.join(directory, name)))
        digest.update(f"{name}\0{source.text}\0".replace("\r\n", "\n").encode())
        return source

    top = read_entries(read_own(OPERATOR_FILE), problems, remarks)
    fields = top.fields(_FIELDS)
    declared = read_entries(read_own(PARAMETERS_FILE), problems, remarks).fields("apiVersion groups parameters")
    for each in (fields, declared):
        each["apiVersion"].choice((API_VERSION,), API_VERSION)
    parameters = read_parameters(declared["parameters"], in_package=True)
    tasks, plans = read_plans(fields["tasks"], fields["plans"], parameters, in_package=True)
    if "deploy" not in fields["plans"].mapping():
        problems.error("No deploy plan", 'A package needs a plan named "deploy".', fields["plans"].span)
    namespace_template = fields["namespaceManifest"].text()
    wanted = {name: task.span for task in tasks.values() for name in templates_of(task)}
    wanted |= {namespace_template: fields["namespaceManifest"].span} if namespace_template else {}
    templates = {}
    for name, span in sorted(wanted.items()):
        with problems.collecting():
            templates[name] = _template(name, span, read_own)
    with problems.collecting():
        _check_identity(fields)
    problems.raise_errors()
    used = {task.name for plan in plans.values() for task in plan.tasks()}
    for task in [task for task in tasks.values() if task.name not in used]:
        remarks.warn("Unused task", f'No plan runs "{task.name}".', task.span)
    package = Package(
        name=fields["name"].text(),
        version=fields["operatorVersion"].text(),
        app_version=fields["appVersion"].text(),
        description=fields["description"].text(),
        maintainers=fields["maintainers"].data(),
        namespace_template=namespace_template,
        directory=directory,
        templates=templates,
        digest=digest.hexdigest(),
    )
    return Runbook(span=top.span, parameters=parameters, plans=plans, package=package, remarks=tuple(remarks))


def templates_of(task: Task) -> tuple[str, ...]:
    if isinstance(task, Resources):
        return task.names
    if isinstance(task, Pipe):
        return (task.pod,)
    return (task.parameter_file,) if isinstance(task, Dependency) and task.parameter_file else ()


def _template(name: str, span: Span, read: Callable[[str], SourceFile]) -> SourceFile:
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise error("Invalid template name", f'"{name}" leads outside {TEMPLATES}/.', span)
    try:
        return read(f"{TEMPLATES}/{name}")
    except BermError as failure:
        raise error("Unreadable template", failure.diagnostics[0].detail, span) from None


def _check_identity(fields: dict[str, Entry]) -> None:
    """All three become part of a file's name."""
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?", fields["name"].required()):
        raise fields["name"].invalid("have at most 63 lower-case letters, digits, dashes and dots")
    if not re.fullmatch(r"[-+\w.]*", fields["appVersion"].text(), re.ASCII):
        raise fields["appVersion"].invalid("be a version such as 1.2.3")
    version = fields["operatorVersion"].required()
    try:
        parse_version(version)
    except BermError:
        raise fields["operatorVersion"].invalid("be a version such as 1.2.3") from None
