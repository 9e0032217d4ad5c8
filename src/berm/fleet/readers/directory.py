"""Decides what each file of a directory is, and hands it to its reader."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from berm.diagnostics import BermError, SourceFile
from berm.fleet.folders import Folder, load_folder
from berm.fleet.readers import arm, cloudformation, manifests
from berm.fleet.readers.charts import Actions
from berm.fleet.readers.modules import StaticModule
from berm.fleet.readers.terraform import read_terraform
from berm.fleet.readers.trees import Document, documents, without_repeats
from berm.fleet.records import Fact, Gap, Plain, Reading
from berm.lang.compiler import Compiled

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_DATA_SUFFIXES = (".yaml", ".yml", ".json", ".jsonc", ".template", "kustomization")
_TERRAFORM_SUFFIXES = (".tf", ".tofu", ".tfvars", ".tf.json", ".tofu.json", ".tfvars.json")
_IGNORED = "Terraform and OpenTofu ignore it, since its extension is not in lower case"
_TELLING_WORDS = re.compile(rb"""apiVersion["']?\s*:|Resources["']?\s*:|emplate\.json""")
"""A YAML or JSON file with none of them is of no format that is searched."""
_PYTHON_TOOLS = re.compile(rb"(?:import|from)\s+(?:aws_cdk|berm|pulumi)")
_ACTION = re.compile(rb"\{\{")
_NOT_RUN = {
    "Chart.yaml": ("Helm", "The chart was not rendered: templates are read as written, with values.yaml"),
    "cdk.json": ("CDK", "The app was not run: only constructs that Python files name are seen"),
    "cdktf.json": ("CDKTF", "The app was not run"),
    "Pulumi.yaml": ("Pulumi", "The program was not run: only resources that Python files name are seen"),
    "terragrunt.hcl": ("Terragrunt", "Its source and inputs were not followed"),
    **dict.fromkeys(KUSTOMIZATIONS, ("Kustomize", "It was not built: patches, generators and bases are not applied")),
}


def read_directories(directories: list[tuple[str, str]]) -> list[Reading]:
    """Each path comes with the chart that it holds templates of, if any. Neighbours share what they both read."""
    reader = _Reader()
    return [reader.read(path, chart) for path, chart in directories]


def read_document(document: Document, reading: Reading, note: str = "") -> None:
    if type(document.data) is not dict:
        return
    if cloudformation.is_template(document.data):
        cloudformation.read_template(document, reading)
    elif arm.is_deployment(document.data):
        arm.read_deployment(document, reading)
    elif manifests.is_manifest(document.data):
        manifests.read_manifest(document, reading, note)


@contextmanager
def noting_failure(file: str, reading: Reading) -> Iterator[None]:
    try:
        yield
    except BermError as failure:
        reading.gaps.append(Gap.of(file, failure))
    except RecursionError:
        reading.gaps.append(Gap(file, 1, "unreadable", "Nesting too deep"))
    except (UnicodeError, OverflowError):
        reading.gaps.append(Gap(file, 1, "unreadable", "It holds text or a number that cannot be represented"))


class _Reader:
    def __init__(self) -> None:
        self._folder = cache(load_folder)
        self._digest = cache(lambda path: self._folder(path).digest)
        compiled: dict[tuple[str, str], Compiled | None] = {}
        self._module = cache(lambda path: StaticModule(self._folder(path), compiled))
        self._real_path = cache(os.path.realpath)

    def read(self, path: str, chart: str) -> Reading:
        reading = Reading(setting=(chart, {}))
        folder = self._seen(path, reading)
        if folder.failure:
            reading.gaps.append(Gap(path, 0, "unreadable", folder.failure))

        def load(source: str) -> StaticModule:
            real = reading.setting[1][source] = self._real_path(source) if "\0" not in source else "/dev/null"
            return self._module(self._seen(real, reading).path)

        if (module := self._module(path)).exists:
            read_terraform(module, load, reading)
        patches = _patches(folder)
        for name, content in folder.contents.items():
            lower = name.lower()
            with noting_failure(f"{path}/{name}", reading):
                if name in _NOT_RUN:
                    _read_project_file(folder, name, reading)
                elif lower.endswith(_TERRAFORM_SUFFIXES):
                    if not name.endswith(_TERRAFORM_SUFFIXES):
                        reading.gaps.append(Gap(f"{path}/{name}", 1, "unfollowed", _IGNORED))
                elif lower.endswith(".jsonnet"):
                    reading.facts.append(Fact("tool", "Jsonnet", "", f"{path}/{name}"))
                    reading.gaps.append(Gap(f"{path}/{name}", 1, "unrendered", "Jsonnet was not run"))
                elif lower.endswith(".bicep"):
                    from berm.fleet.readers.bicep import read_bicep

                    read_bicep(folder.source(name), reading)
                elif lower.endswith(".py") and _mentions(content, _PYTHON_TOOLS):
                    from berm.fleet.readers.python import read_python

                    read_python(folder.source(name), reading)
                elif not lower.endswith(_DATA_SUFFIXES):
                    continue
                elif chart and _mentions(content, _ACTION):
                    _read_chart_template(folder.source(name), _data(self._seen(chart, reading), "values.yaml"), reading)
                elif _mentions(content, _TELLING_WORDS):
                    _read_data(folder.source(name), "patch" if name in patches else "", reading)
        return reading

    def _seen(self, path: str, reading: Reading) -> Folder:
        reading.digests[path] = self._digest(path)
        return self._folder(path)


def _mentions(content: bytes | str, words: re.Pattern[bytes]) -> bool:
    """A file that could not be read, or is in UTF-16, might. Reading it then gives the reason."""
    return isinstance(content, str) or b"\0" in content[:4] or words.search(content) is not None


def _data(folder: Folder, name: str) -> Plain:
    try:
        return next((each.data for each in documents(folder.source(name))), None) if name in folder.contents else None
    except BermError:
        return None


def _patches(folder: Folder) -> set[str]:
    """The files that look like objects but only change some."""
    names = set()
    for data in (_data(folder, name) for name in KUSTOMIZATIONS):
        for field in ("patches", "patchesStrategicMerge"):
            for entry in data[field] if type(data) is dict and type(data.get(field)) is list else ():
                names.add(os.path.normpath(str(entry.get("path") if type(entry) is dict else entry)))
    return names


def _read_project_file(folder: Folder, name: str, reading: Reading) -> None:
    tool, reason = _NOT_RUN[name]
    file = f"{folder.path}/{name}"
    reading.facts.append(Fact("tool", tool, "", file))
    reading.gaps.append(Gap(file, 1, "unrendered", reason))
    for document in documents(folder.source(name)) if tool in ("Helm", "Kustomize") else ():
        field = "dependencies" if tool == "Helm" else "helmCharts"
        charts = document.data.get(field) if type(document.data) is dict else None
        for index, chart in enumerate(charts if type(charts) is list else ()):
            if type(chart) is dict:
                version = str(chart.get("version") or "")
                reading.facts.append(document.fact("chart", str(chart.get("name")), version, field, index))


def _read_data(source: SourceFile, note: str, reading: Reading) -> None:
    try:
        found = documents(source)
    except BermError:
        if "{{" not in source.text or "apiVersion" not in source.text:
            raise
        reading.gaps.append(Gap(source.name, 1, "unrendered", "It is not valid as it is, and was read as a template"))
        _read_chart_template(source, None, reading)
    else:
        for document in found:
            read_document(document, reading, note)


def _read_chart_template(source: SourceFile, values: Plain, reading: Reading) -> None:
    actions = Actions(source, values)
    first = len(reading.resources)
    for document in documents(actions.source):
        document.data = actions.filled(without_repeats(document.data, document.outline))
        read_document(document, reading, "template")
    for resource in reading.resources[first:]:
        resource.fixed = "It is a template"
    if len(reading.resources) == first:
        reading.gaps.append(Gap(source.name, 1, "unrendered", "What this template makes cannot be told from its text"))
