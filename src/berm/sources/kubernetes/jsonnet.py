"""Jsonnet: a directory of programs, or a ksonnet application. Top-level arguments and external names are variables."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from berm.diagnostics import SourceFile, Span, did_you_mean, error, needing_extra
from berm.model.declarations import Module
from berm.sources.kubernetes.documents import Document, Json, line_of, named_span, objects_in, parse
from berm.sources.kubernetes.module import Source, Target, builder_for, declare
from berm.sources.table import Site
from berm.values.core import NULL
from berm.values.types import DYNAMIC, STRING

_LIBRARIES = ("vendor", "lib")
_TOKEN = r"""(?s)//[^\n]*|#[^\n]*|/\*.*?\*/|\|\|\|.*?\|\|\||"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.]+|\S"""
_EXTERNAL = r"""std\.extVar\(\s*["']([\w-]+)["']\s*\)"""


def load(site: Site) -> Module | None:
    application = next((site.read(name) for name in site.matching("app.yaml")), None)
    if application and "ksonnet.io/app" in application.text:
        return _load_application(site, application)
    programs = [site.read(name) for name in site.matching("main.jsonnet") or site.matching("*.jsonnet")]
    if not programs:
        return None
    builder = builder_for(site, named_span(programs[0].name))
    parameters = {program.name: _parameters(program.text) for program in programs}
    for name, default in (pair for found in parameters.values() for pair in found.items()):
        is_text = not default or default[0] in "\"'|" or default == "null"
        builder.variable(name, None if is_text else DYNAMIC, NULL if default else None)
    texts = [each.text for each in (*programs, *map(site.read, site.matching("*.libsonnet")))]
    externals = {name for text in texts for name in re.findall(_EXTERNAL, text)}
    for name in externals - builder.module.variables.keys():
        builder.variable(name, None, NULL)

    def render(variables: Json, target: Target) -> list[Document]:
        codes = {name: _code(item) for name, item in variables.items() if item is not None}
        outside = {"namespace": _code(target.namespace)} | codes
        documents: list[Document] = []
        for program in programs:
            arguments = {name: codes[name] for name in parameters[program.name] if name in codes}
            value = _evaluate(site, program.name, program.text, [site.directory], outside, arguments)
            documents += _objects(value, named_span(program.name))
        return documents

    return declare(builder, site, Source(render=render))


def _code(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _parameters(text: str) -> dict[str, str]:
    """Of a program that is a function, after any `local`s: each with the first token of its default, if it has one."""
    tokens = [each for each in re.findall(_TOKEN, text) if not each.startswith(("//", "#", "/*"))]
    depth, start, found = 0, 0, dict[str, str]()
    for index, token in enumerate(tokens):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if tokens[start] != "function":
            start = index + 1 if token == ";" and depth == 0 and index + 1 < len(tokens) else start
        elif token == ")" and depth == 0:
            break
        elif depth == 1 and tokens[index - 1] in ("(", ",") and token.isidentifier():
            found[token] = "".join(tokens[index + 2 : index + 3]) if tokens[index + 1 : index + 2] == ["="] else ""
    return found


def _evaluate(site: Site, name: str, text: str, bases: list[str], outside: Json, arguments: Json) -> Any:
    with needing_extra("Jsonnet", "jsonnet"):
        import _jsonnet
    root = site.host.root
    libraries = [str(root / base / folder) for base in (".", *bases) for folder in (*_LIBRARIES, ".")]
    libraries += filter(None, reversed(site.host.environment.get("JSONNET_PATH", "").split(":")))
    try:
        printed = _jsonnet.evaluate_snippet(
            str(root / name), text, jpathdir=libraries, ext_codes=outside, tla_codes=arguments
        )
    except (RuntimeError, ValueError) as cause:
        said = str(cause).replace(f"{root}/", "").strip()[:4000]
        raise error("Jsonnet failed", said, named_span(name)) from None
    return next((value for value, _ in parse(SourceFile(f"the output of {name}.json", printed))), None)


def _objects(value: Any, span: Span) -> Iterator[Document]:
    """Objects may be nested in any lists and mappings."""
    if isinstance(value, dict) and ("kind" in value or "apiVersion" in value):
        yield from objects_in(value, span)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item, span)
    elif value is not None:
        raise error("Invalid manifest", "The program's result holds a value that is no Kubernetes object.", span)


def _load_application(site: Site, application: SourceFile) -> Module:
    span = line_of(application)
    described = next((value for value, _ in parse(application) if isinstance(value, dict)), {})
    environments = described.get("environments")
    if not isinstance(environments, dict) or not all(isinstance(each, dict) for each in environments.values()):
        raise error("Invalid ksonnet application", '"environments" must be a mapping of mappings.', span)
    builder = builder_for(site, span)
    builder.variable("environment", STRING, "default", nullable=False)

    def render(variables: Json, target: Target) -> list[Document]:
        name = variables["environment"]
        if name not in environments:
            raise error("Unknown environment", f'There is no "{name}".{did_you_mean(name, environments)}', span)
        return _render_environment(site, name, environments[name], variables["namespace"], target)

    return declare(builder, site, Source(render=render))


def _render_environment(
    site: Site, name: str, environment: Json, namespace: str | None, target: Target
) -> list[Document]:
    """The kubeconfig's context chooses the cluster, not the environment's `server`."""
    root = site.host.root / site.directory
    folder = root / "environments" / str(environment.get("path") or name)
    destination = environment.get("destination") if isinstance(environment.get("destination"), dict) else {}
    namespace = namespace or site.host.selections.get("namespace") or destination.get("namespace") or target.namespace  # type: ignore[union-attr]
    components = sorted((root / "components").glob("*.jsonnet"))
    if others := [*(root / "components").glob("*.yaml"), *(root / "components").glob("*/params.libsonnet")]:
        detail = f"Only .jsonnet files directly in components/ can be run, and there is {others[0].relative_to(root)}."
        raise error("Unsupported ksonnet component", detail)
    version = str(environment.get("k8sVersion"))
    bases = [
        site.directory,
        *map(str, (root / "environments", root / "lib" / version, root / "lib/ksonnet-lib" / version)),
    ]
    outside = {
        "__ksonnet/environments": _code({"server": destination.get("server", ""), "namespace": namespace}),  # type: ignore[union-attr]
        "__ksonnet/params": _import(root / "components" / "params.libsonnet"),
        "__ksonnet/components": "{" + "".join(f"{_code(each.stem)}: {_import(each)}," for each in components) + "}",
    }
    entry = posixpath.relpath(folder / "main.jsonnet", site.host.root)
    if (folder / "params.libsonnet").exists():
        outside["__ksonnet/params"] = _code(
            _evaluate(site, entry, _import(folder / "params.libsonnet"), bases, outside, {})
        )
    value = _evaluate(site, entry, _import(folder / "main.jsonnet"), bases, outside, {})
    documents: list[Document] = []
    for key, part in value.items() if isinstance(value, dict) and "kind" not in value else [("", value)]:
        component = posixpath.normpath(f"{site.directory}/components/{key}.jsonnet")
        documents += _objects(part, named_span(component if (site.host.root / component).exists() else entry))
    for each in documents:
        each.manifest["metadata"].setdefault("namespace", namespace)
    return documents


def _import(path: object) -> str:
    return f"import {_code(str(path))}"
