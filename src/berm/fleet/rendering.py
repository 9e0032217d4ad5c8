"""`-run`: searches what charts, kustomizations and programs render to, in place of their text. This runs their code."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import PurePath

from msgspec.structs import replace

from berm.diagnostics import BermError, SourceFile
from berm.fleet.folders import Folder
from berm.fleet.readers.directory import KUSTOMIZATIONS, noting_failure, read_document
from berm.fleet.readers.modules import StaticModule
from berm.fleet.readers.terraform import read_terraform
from berm.fleet.readers.trees import documents
from berm.fleet.records import Gap, Reading, Resource
from berm.fleet.scanning import Fleet
from berm.workspace.workspace import Workspace

_ENTRY_POINTS = ("Chart.yaml", *KUSTOMIZATIONS, "cdk.json", "stack.py")


def rendered(fleet: Fleet, environment: Mapping[str, str]) -> tuple[list[Resource], list[Gap]]:
    """A rendered resource's place is the file that its directory is recognised by."""
    made, done = Reading(), set[str]()
    for gap in fleet.gaps:
        directory, name = os.path.split(gap.file)
        if gap.kind != "unrendered" or name not in _ENTRY_POINTS or directory in done:
            continue
        try:
            with Workspace(directory, environment=environment) as workspace:
                text = workspace.synth()
        except BermError as failure:
            made.gaps.append(Gap(gap.file, 1, "unrendered", f"Rendering failed: {failure.diagnostics[0].summary}"))
            continue
        own = Reading()
        with noting_failure(gap.file, own):
            _read(SourceFile(gap.file, text), own)
            done.add(directory)
        made.resources += [replace(each, file=gap.file, line=1, via=(), note="rendered") for each in own.resources]
        made.gaps += [replace(each, file=gap.file, line=1) for each in own.gaps]

    def is_replaced(file: str) -> bool:
        return not done.isdisjoint(map(str, PurePath(file).parents))

    resources = [each for each in fleet.resources if not (is_replaced(each.file) and _is_input(each, done))]
    gaps = [each for each in fleet.gaps if each.kind != "unrendered" or not is_replaced(each.file)]
    return resources + made.resources, sorted({*gaps, *made.gaps})


def _is_input(resource: Resource, done: set[str]) -> bool:
    is_beside = resource.format == "kubernetes" and resource.scope in done
    return is_beside or resource.format == "python" or resource.note == "template"


def _read(source: SourceFile, reading: Reading) -> None:
    if source.name.endswith(".py"):
        module = StaticModule(Folder(os.path.dirname(source.name), {"main.tf": source.text.encode()}))
        read_terraform(module, lambda path: StaticModule(Folder(path, {})), reading)
    else:
        for document in documents(SourceFile(f"{source.name}.yaml", source.text)):
            read_document(document, reading)
