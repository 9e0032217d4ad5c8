"""Converts a Helm chart into a package that needs no Helm.

Chart templates use functions that packages lack, so they are not translated. Helm renders the chart with a marker in
place of each value, and a value becomes a parameter if putting its default back gives exactly the default rendering.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from berm.diagnostics import BermError, Diagnostics, SourceFile, error
from berm.install import files
from berm.model.host import Host
from berm.sources.kubernetes.documents import named_span, parse
from berm.sources.kubernetes.programs import run_program
from berm.sources.runbooks.reading import API_VERSION, OPERATOR_FILE, PARAMETERS_FILE, TEMPLATES

_NAME, _NAMESPACE = "zqname", "zqspace"
_STEPS = ("crds", "before", "objects", "after")
_HOOKS = {"pre-install": "before", "post-install": "after"}
ValuePath = tuple[str, ...]


class Converted(Struct, frozen=True):
    parameters: list[str]
    fixed: list[str]
    """Values that the chart branches on, computes with or does not use. They keep the value they had."""


class _Chart:
    def __init__(self, host: Host, chart: str, values: Mapping[str, Any]) -> None:
        self._host, self._chart, self._values = host, chart, values

    def helm(self, *words: str, given: bytes = b"") -> SourceFile:
        return run_program(self._host, ["helm", *words, "--", self._chart], named_span(self._chart), given)

    def render(self, markers: Mapping[ValuePath, str], name: str = _NAME, namespace: str = _NAMESPACE) -> str:
        values = json.loads(json.dumps(self._values))
        for path, marker in markers.items():
            holder = values
            for step in path[:-1]:
                holder = holder.setdefault(step, {})
            holder[path[-1]] = marker
        words = ("template", f"--name-template={name}", f"--namespace={namespace}", "--include-crds", "--skip-tests")
        return self.helm(*words, "--values=-", given=json.dumps(values).encode()).text


def convert_chart(host: Host, location: str, values: dict[str, Any], folder: Path, warnings: Diagnostics) -> Converted:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise error("Directory in use", f"{folder} is not an empty directory. Choose another.")
    chart = _Chart(host, location, values)
    described, defaults = (mapping_in(chart.helm("show", part)) for part in ("chart", "values"))
    base = chart.render({})
    if base != chart.render({}):
        detail = "It renders differently each time, so it generates something, such as a password."
        raise error("Chart cannot be converted", f"{detail} Set that with -values, or apply the chart as it is.")
    renamed = base.replace(_NAME, "other").replace(_NAMESPACE, "elsewhere")
    if _without_checksums(renamed) != _without_checksums(chart.render({}, "other", "elsewhere")):
        detail = "It computes something from the release's name or namespace, which a template of a package cannot."
        raise error("Chart cannot be converted", f"{detail} Apply the chart as it is.")
    texts = dict(_leaves(defaults, ())) | dict(_leaves(values, ()))
    markers = {path: f"zq{number}qz" for number, path in enumerate(texts)}
    with ThreadPoolExecutor(os.cpu_count()) as helms:  # A large chart has hundreds of values.
        fitting = helms.map(lambda path: _fits(chart, base, {path: markers[path]}, texts), markers)
        chosen = dict(compress(markers.items(), fitting))
    if not _fits(chart, base, chosen, texts):
        candidates, chosen = chosen, {}
        for path, each in candidates.items():
            chosen |= {path: each} if _fits(chart, base, chosen | {path: each}, texts) else {}
    names: dict[ValuePath, str] = {}
    for path in chosen:
        name = re.sub(r"\W|^(?=\d)", "_", "_".join(path), flags=re.ASCII)
        names[path] = f"{name}_{len(names)}" if name in (*names.values(), "namespace") else name
    actions = {marker: f"Params.{names[path]}" for path, marker in chosen.items()}
    steps = _steps(chart.render(chosen), actions | {_NAME: "Name", _NAMESPACE: "Namespace"}, warnings)
    parameters = [
        {"name": name, "description": f"The chart's {'.'.join(path)}.", "default": texts[path]}
        for path, name in names.items()
    ]
    written = {f"{TEMPLATES}/{step}.yaml": text for step, text in steps.items()}
    written[PARAMETERS_FILE] = yaml.safe_dump({"apiVersion": API_VERSION, "parameters": parameters}, sort_keys=False)
    written[OPERATOR_FILE] = yaml.safe_dump(_operator(described, list(steps)), sort_keys=False)
    with files.explaining("Failed to write the package"):
        for name, text in written.items():
            files.write_atomically(folder / name, text.encode())
    return Converted(list(names.values()), [".".join(path) for path in texts if path not in chosen])


def mapping_in(source: SourceFile) -> dict[str, Any]:
    found: Any = next((value for value, _ in parse(source, strict=False)), {})
    if not isinstance(found, dict):
        raise error("Invalid values", f"{source.name} must hold a mapping.")
    return found


def _leaves(values: Mapping[str, Any], path: ValuePath) -> Iterator[tuple[ValuePath, str]]:
    """What cannot stand in a line of text has an empty one."""
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), str(value) if type(value) in (str, int, float) else ""


def _fits(chart: _Chart, base: str, markers: Mapping[ValuePath, str], texts: Mapping[ValuePath, str]) -> bool:
    if not all(texts[path] for path in markers):
        return False
    try:
        rendered = chart.render(markers)
    except BermError:
        return False
    for path, marker in markers.items():
        if marker not in rendered:
            return False
        rendered = rendered.replace(marker, texts[path])
    return _without_checksums(rendered) == _without_checksums(base)


def _without_checksums(text: str) -> str:
    """Charts restart pods with these. Packages get a digest of what their pods mount."""
    return re.sub(r"(?m)^ +\"?checksum/\S+: \"?[0-9a-f]{64}\"?\n", "", text)


def _steps(rendered: str, actions: Mapping[str, str], warnings: Diagnostics) -> dict[str, str]:
    """Each step's template."""
    steps: dict[str, list[str]] = {}
    for text in re.split(r"(?m)^---.*\n", _without_checksums(rendered)):
        manifest = mapping_in(SourceFile("the output of helm", text))
        metadata = manifest.get("metadata") or {}
        events = [word.strip() for word in str((metadata.get("annotations") or {}).get("helm.sh/hook", "")).split(",")]
        step = "crds" if manifest.get("kind") == "CustomResourceDefinition" else "objects"
        if any(events):
            step = next((_HOOKS[each] for each in events if each in _HOOKS), "")
            if not step:
                name = str(metadata.get("name")).replace(_NAME, "NAME")
                warnings.warn("Hook left out", f"{name} runs at {', '.join(events)}. Write a plan for it.")
        if manifest and step:
            text = re.sub(r"(?m)^( +app.kubernetes.io/managed-by:) \"?Helm\"?$", r"\1 Berm", text)
            text = text.replace("{{", '{{ "{{" }}')
            text = re.sub("|".join(actions), lambda found: f"{{{{ .{actions[found[0]]} }}}}", text)
            steps.setdefault(step, []).append(text.rstrip("\n") + "\n")
    if not steps:
        raise error("Chart cannot be converted", "It renders no objects.")
    return {step: "---\n".join(steps[step]) for step in _STEPS if step in steps}


def _operator(described: Mapping[str, Any], steps: list[str]) -> dict[str, Any]:
    tasks, listed = [], []
    for step in steps:
        for name, kind in [(step, "Apply"), *([(f"{step}-cleanup", "Delete")] if step in _HOOKS.values() else [])]:
            tasks.append({"name": name, "kind": kind, "spec": {"resources": [f"{step}.yaml"]}})
            listed.append({"name": name, "tasks": [name]})
    listed.sort(key=lambda each: str(each["name"]).endswith("-cleanup"))
    return {
        "apiVersion": API_VERSION,
        "name": described.get("name"),
        "operatorVersion": str(described.get("version")),
        **{name: str(described[name]) for name in ("appVersion", "description") if described.get(name)},
        "tasks": tasks,
        "plans": {
            "deploy": {"strategy": "serial", "phases": [{"name": "main", "strategy": "serial", "steps": listed}]}
        },
    }
