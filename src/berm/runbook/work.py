"""What each kind of task asks of the engine, as rounds. A preview and a real run go through the same ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from berm.diagnostics import BermError, error
from berm.model.address_parsing import parse_target
from berm.model.declarations import Module
from berm.model.plans import PlanOptions
from berm.model.runbooks import Dummy, Pipe, Program, Resources
from berm.runbook.inventory import Instance
from berm.runbook.stage import Request
from berm.sources.runbooks.objects import Placed, place, render_objects
from berm.sources.runbooks.pods import artifact, job_manifests, pipe_pod
from berm.sources.runbooks.scenes import Scene
from berm.sources.runbooks.templates import LATER
from berm.sources.terraform.inputs import parse_variable
from berm.values.core import ANY_UNKNOWN, SENSITIVE
from berm.values.marks import mark

ReadFile = Callable[[Mapping[str, Any], str], bytes]
"""From a pod's manifest and a path in it."""


class Round(Struct, frozen=True, kw_only=True):
    put: dict[str, Placed] = {}
    drop: tuple[str, ...] = ()
    request: Request | None = None
    """For the resources of the directory's own source."""
    installed: dict[str, Instance] = {}


def program_line(task: Program, scene: Scene) -> tuple[list[str], dict[str, str]]:
    """Each argument is rendered by itself, so a value is never split or read by a shell."""
    arguments = [scene.render(each) for each in task.arguments] or ["/bin/sh", "-ec", task.script]
    return arguments, {name: scene.render(text) for name, text in task.environment.items()}


def resource_rounds(task: Resources, scene: Scene, module: Module) -> Iterator[Round]:
    applies = scene.applies(task)
    if scene.runbook.package:
        objects = render_objects(scene, task.names)
        yield Round(put=objects) if applies else Round(drop=tuple(objects))
        return
    try:
        targets = tuple(map(parse_target, task.names))
    except BermError as failure:
        raise error("Invalid address", failure.diagnostics[0].detail, task.span) from None
    if not module.files:
        raise error("No configuration files", "This task changes resources, but none are declared here.", task.span)
    for target in targets if applies else ():
        if not (
            target.module[0][0] in module.calls if target.module else target.address.local_name in module.resources
        ):
            raise error("Unknown resource", f"The configuration has no {target}.", task.span)
    variables = {}
    for name, text in task.variables.items():
        if name not in module.variables:
            raise error("Value for undeclared variable", f'The root module has no variable "{name}".', text.span)
        rendered = scene.render(text)
        value = ANY_UNKNOWN if LATER in rendered else parse_variable(module.variables[name], rendered)
        variables[name] = mark(value, SENSITIVE if rendered != scene.masked().render(text) else 0)
    options = PlanOptions(mode="normal" if applies else "destroy", targets=targets)
    yield Round(request=Request(options, variables=variables, is_task=True))


def job_rounds(task: Program, scene: Scene) -> Iterator[Round]:
    """One that an earlier attempt left is removed first. One that fails stays, for its logs."""
    assert task.image
    manifests = job_manifests(task, scene, scene.render(task.image), *program_line(task, scene))
    objects = dict(place(scene, each) for each in manifests)
    yield Round(drop=tuple(objects))
    yield Round(put=objects)
    yield Round(drop=tuple(objects))


def pipe_rounds(task: Pipe, scene: Scene, read: ReadFile | None) -> Iterator[Round]:
    """Without `read`, the files are not known, and nothing is made of them."""
    key, pod = place(scene, pipe_pod(task, scene), task.pod)
    yield Round(drop=(key,))
    yield Round(put={key: pod})
    made = [artifact(file, scene, read(pod.manifest, file.path)) for file in task.files] if read else []
    yield Round(put=dict(place(scene, each, task.pod) for each in made), drop=(key,))


def dummy_rounds(task: Dummy, scene: Scene, is_preview: bool) -> Iterator[Round]:
    if not task.done and not task.fails:
        detail = f'The task "{task.name}" never ends, which is how a package forbids what leads to "{scene.place[0]}".'
        raise error("Plan would never finish", f"{detail} Undo that change.", task.span)
    if task.fails and not is_preview:
        raise error("Task failed", f'"{task.name}" is declared to fail.', task.span)
    yield from ()
