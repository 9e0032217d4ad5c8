"""Checks packages, packs and lists them for a repository, and puts one in a directory."""

from __future__ import annotations

import gzip
import hashlib
import io
import tarfile
import time
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from berm.diagnostics import Diagnostics, error
from berm.install import files
from berm.model.runbooks import Dependency, Dummy, Package, Parameter, Pipe, Program, Resources, Runbook
from berm.runbook.repository import INDEX_FILE, Repository, read_folder, version_order
from berm.runbook.work import program_line
from berm.sources.runbooks.objects import Placed, namespace_object, place, render_objects
from berm.sources.runbooks.package import tasks_in
from berm.sources.runbooks.parameters import resolve
from berm.sources.runbooks.pods import pipe_pod
from berm.sources.runbooks.reading import OPERATOR_FILE, PARAMETERS_FILE, TEMPLATES
from berm.sources.runbooks.scenes import Scene, default_name
from berm.sources.runbooks.templates import LATER

_EXAMPLES = {"integer": "1", "number": "1", "boolean": "true", "array": "[]", "map": "{}"}


def verify(runbook: Runbook) -> tuple[int, Diagnostics]:
    """Renders every task of every plan, toggled or not, with no cluster. Returns how many objects that gave."""
    assert runbook.package
    problems, objects = Diagnostics(runbook.remarks), dict[str, Placed]()
    values = resolve(runbook, {}, complete=False)
    values |= {name: _example(each) for name, each in runbook.parameters.items() if name not in values}
    start = Scene(runbook=runbook, name=default_name(runbook.package), namespace="default", values=values)
    with problems.collecting():
        objects |= namespace_object(start) if runbook.package.namespace_template else {}
    for plan in runbook.plans.values():
        piped = {task.pipe: LATER for task in plan.tasks() if isinstance(task, Program) and task.pipe}
        for task, placed in tasks_in(plan, start):
            scene = replace(placed, pipes={**placed.pipes, **piped})
            with problems.collecting():
                if isinstance(task, Resources):
                    scene.applies(task)
                    objects |= render_objects(scene, task.names)
                elif isinstance(task, Pipe):
                    place(scene, pipe_pod(task, scene), task.pod)
                elif isinstance(task, Program):
                    program_line(task, scene)
                elif isinstance(task, Dependency) and task.parameter_file:
                    start.render_file(task.parameter_file)
                elif isinstance(task, Dummy) and not (task.done or task.fails):
                    problems.warn("Plan would never finish", f'Berm refuses to run "{plan.name}".', task.span)
    for key, each in objects.items():
        problems += each.warnings(key)
    return len(objects), Diagnostics(dict.fromkeys(problems))


def build(folder: Path, destination: Path) -> tuple[Path, str]:
    """The archive and its digest. It holds only the package's own files, and is the same each time."""
    runbook = read_folder(folder)
    verify(runbook)[1].raise_errors()
    package = runbook.package
    assert package
    for task in (task for plan in runbook.plans.values() for task in plan.tasks()):
        if isinstance(task, Dependency) and task.package.startswith(("./", "../", "/")):
            detail = "An archive cannot refer to a folder. Publish that package, and give its name or URL."
            raise error("Local dependency", detail, task.span)
    packed = io.BytesIO()
    with files.explaining("Failed to build the package"):
        with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
            for name in _own_files(package):
                content = (folder / name).read_bytes()
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        versions = "_".join(filter(None, (package.app_version, package.version)))
        path = destination / f"{package.name}-{versions}.tgz"
        files.write_atomically(path, packed.getvalue())
    return path, hashlib.sha256(packed.getvalue()).hexdigest()


def write_index(folder: Path, base_url: str, reader: Repository) -> int:
    """Returns the number of archives listed. Without `base_url`, their addresses are relative."""
    entries: dict[str, list[dict[str, Any]]] = {}
    seen: dict[tuple[str, str, str], Path] = {}
    for path in sorted(folder.glob("*.tgz")):
        package = read_folder(reader.unpacked(str(path))).package
        assert package
        if (first := seen.setdefault((package.name, package.version, package.app_version), path)) != path:
            raise error("Duplicate package", f"{first} and {path} are both {package.name} {package.version}.")
        entry = {
            "name": package.name,
            "operatorVersion": package.version,
            "appVersion": package.app_version,
            "description": package.description,
            "maintainers": package.maintainers,
            "urls": [f"{base_url.rstrip('/')}/{path.name}" if base_url else path.name],
            "digest": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        entries.setdefault(package.name, []).append({key: value for key, value in entry.items() if value})
    if not entries:
        raise error("No packages", f'{folder} has no .tgz file. Make some with "berm package build".')
    for each in entries.values():
        each.sort(key=lambda entry: version_order(entry.get("appVersion", ""), entry["operatorVersion"]), reverse=True)
    index = {"apiVersion": "v1", "generated": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "entries": entries}
    with files.explaining("Failed to write the index"):
        files.write_atomically(folder / INDEX_FILE, yaml.safe_dump(index, sort_keys=False, allow_unicode=True).encode())
    return len(seen)


def copy_package(source: Path, destination: Path) -> Package:
    """Replaces an earlier version's files. The state, settings and variable files there are left as they are."""
    package = read_folder(source).package
    assert package
    stale: set[str] = set()
    with files.explaining("Failed to install the package"):
        if (destination / OPERATOR_FILE).exists():
            earlier = read_folder(destination).package
            assert earlier
            if earlier.name != package.name:
                raise error("Directory in use", f"{destination} holds the package {earlier.name}. Choose another.")
            stale = set(_own_files(earlier)) - set(_own_files(package))
        elif any(destination.glob("*.tf")) or any((destination / name).exists() for name in _own_files(package)):
            raise error("Directory in use", f"{destination} holds another configuration. Choose another.")
        for name in _own_files(package):
            files.write_atomically(destination / name, (source / name).read_bytes())
        for name in stale:
            (destination / name).unlink()
    return package


def _own_files(package: Package) -> list[str]:
    return [*(f"{TEMPLATES}/{name}" for name in package.templates), PARAMETERS_FILE, OPERATOR_FILE]


def _example(parameter: Parameter) -> str:
    return parameter.choices[0] if parameter.choices else _EXAMPLES.get(parameter.type, "example")
