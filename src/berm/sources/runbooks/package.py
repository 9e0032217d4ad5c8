"""A KUDO package as a source.

As the root module, its plans decide what is applied. What is declared here is only what `deploy` leaves behind, which
is what `synth` and `validate` look at, and what a `module` block applies.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from berm.diagnostics import error
from berm.model.declarations import Module
from berm.model.runbooks import Dummy, Group, Resources, Runbook, Task
from berm.sources.kubernetes.documents import Document, Json
from berm.sources.kubernetes.module import Source, Target, builder_for, declare
from berm.sources.runbooks.objects import Placed, render_objects, span_of, with_hashes
from berm.sources.runbooks.parameters import as_variable, resolve
from berm.sources.runbooks.reading import OPERATOR_FILE, read_package
from berm.sources.runbooks.scenes import Scene, default_name
from berm.sources.table import Site
from berm.values.types import STRING

_NAME = "instance_name"


def load(site: Site) -> Module | None:
    """Many projects have a manifest named `operator.yaml`, which deploys an operator."""
    lines = site.files.read(site.matching(OPERATOR_FILE)[0]).text.splitlines()
    if any(line.startswith("kind:") for line in lines) or site.path in site.names:
        return None
    runbook = read_package(site.directory, site.read)
    assert runbook.package
    builder = builder_for(site, runbook.span)
    name = site.host.selections.get("stack", "") if site.is_root else ""
    if not site.is_root:
        _require_simple(runbook)
        builder.variable(_NAME, STRING, default_name(runbook.package), nullable=False)
    builder.module.variables |= {key: as_variable(each) for key, each in runbook.parameters.items()}

    def render(variables: Json, target: Target) -> list[Document]:
        assert runbook.package
        given = {key: each for key, each in variables.items() if key in runbook.parameters and each is not None}
        values = resolve(runbook, {key: each if type(each) is str else json.dumps(each) for key, each in given.items()})
        instance = (name if site.is_root else variables[_NAME]) or default_name(runbook.package)
        scene = Scene(runbook=runbook, name=instance, namespace=target.namespace, values=values)
        return [Document(each.manifest, span_of(scene, each.template)) for each in deployed(scene).values()]

    module = declare(builder, site, Source(render=render))
    module.runbook = runbook if site.is_root else None
    return module


def deployed(scene: Scene) -> dict[str, Placed]:
    objects: dict[str, Placed] = {}
    for task, at in tasks_in(scene.runbook.plans["deploy"], scene):
        if isinstance(task, Resources):
            rendered = render_objects(at, task.names)
            objects = (
                objects | rendered if at.applies(task) else {k: v for k, v in objects.items() if k not in rendered}
            )
    return objects | with_hashes(objects, objects)


def tasks_in(group: Group, scene: Scene) -> Iterator[tuple[Task, Scene]]:
    scene = scene.inside(group)
    for member in group.members:
        yield from tasks_in(member, scene) if isinstance(member, Group) else [(member, scene)]


def _require_simple(runbook: Runbook) -> None:
    for task in runbook.plans["deploy"].tasks():
        if not ((isinstance(task, Resources) and task.verb != "Delete") or (isinstance(task, Dummy) and task.done)):
            detail = (
                f'In a module block a package\'s objects are applied at once, but "{task.name}" has to run as a step. '
                "Apply the package from its own directory."
            )
            raise error("Package not supported as a module", detail, task.span)
