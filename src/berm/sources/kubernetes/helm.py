"""Helm charts, rendered by `helm template`. Each top-level key of `values.yaml` is a variable."""

from __future__ import annotations

import posixpath
import re
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import msgspec

from berm.diagnostics import BermError, SourceFile, Span, error
from berm.model.declarations import Module
from berm.sources.building import Builder
from berm.sources.kubernetes.charts import as_given_to_helm, fetch_dependencies, files_of, pulled
from berm.sources.kubernetes.documents import Document, Json, line_of, named_span, objects_in, parse
from berm.sources.kubernetes.module import Source, Target, builder_for, declare
from berm.sources.kubernetes.programs import run_program
from berm.sources.kubernetes.releases import IS_BLIND, IS_UPGRADE, REVISION
from berm.sources.kubernetes.variation import is_hook
from berm.sources.table import Site
from berm.values.core import NULL, List
from berm.values.types import BOOL, DYNAMIC, STRING, list_of

SCHEME = "helm::"
_OWN_VARIABLES = ("namespace", "release_name", "values", "values_files", "set")
_RANDOM = (
    rb"\b(rand(Alpha|AlphaNum|Ascii|Numeric|Bytes|Int)|uuidv4|shuffle|htpasswd|bcrypt|encryptAES"
    rb"|gen(PrivateKey|CA|SelfSignedCert|SignedCert)\w*)\b"
)
_CLOCK = rb"(\{\{-?|\(|:=)\s*now\b|\bnow\s*(\||\)|-?\}\})"
_REVISION = rb"\b(Revision|IsInstall|IsUpgrade)\b|\.Release\s*(\||-?\}\})"
_RUNNABLE_HOOK = r"\b(pre|post)-(install|upgrade|delete)\b"
_NO_LOOKUPS = (
    "The chart's lookup calls found nothing, because Helm makes them only when the cluster has all of the chart's "
    "kinds. Plan again after this apply."
)


def load(site: Site) -> Module | None:
    span = named_span(site.path.partition("?")[0] if site.path.startswith(SCHEME) else site.path)
    described = site.matching("Chart.yaml")
    if described:
        span = line_of(site.read(described[0]))
        chart = site.host.root / site.directory
        fetch_dependencies(chart, _mapping(span.source).get("dependencies"), site.host, span)
    elif site.path.startswith(SCHEME):
        chart = pulled(site.path.removeprefix(SCHEME), site.host, span)
    elif len(archives := site.matching("*.tgz")) == 1:
        chart, span = site.host.root / archives[0], named_span(archives[0])
    else:
        return None
    files = dict(files_of(chart, span))
    if "Chart.yaml" not in files:
        return None
    prefix = posixpath.normpath(site.directory) if described else span.source.name
    builder = builder_for(site, span)
    helm = _Helm(site, chart, span, prefix, files)
    _declare_values(builder, site, helm)
    source = Source(
        render=helm.render,
        is_random=bool(re.search(_RANDOM, helm.text)),
        is_timed=bool(re.search(_CLOCK, helm.text)),
        needs_api_versions=b"APIVersions" in helm.text,
        chart=helm,
        warnings=helm.warnings,
    )
    return declare(builder, site, source)


def _mapping(source: SourceFile) -> Json:
    found: Any = next((value for value, _ in parse(source, strict=False)), {})
    if not isinstance(found, dict):
        raise error("Invalid chart", f"{source.name} must hold a mapping.", line_of(source, hidden=True))
    return found


def _declare_values(builder: Builder, site: Site, helm: _Helm) -> None:
    for name, default in helm.defaults.items():
        if name not in _OWN_VARIABLES:
            builder.variable(name, _type_for(default), NULL)
    chosen = site.host.selections.get("stack") if site.is_root else None
    builder.variable("release_name", STRING, chosen or helm.metadata["name"], nullable=False)
    builder.variable("values", DYNAMIC, NULL, description="Any values, as an object.")
    builder.variable("values_files", list_of(STRING), List((), STRING), nullable=False)
    builder.variable("set", list_of(STRING), List((), STRING), nullable=False, description="As for helm --set.")
    builder.module.nested_options, builder.module.yaml_files = "set", "values_files"


def _type_for(default: Any) -> Any:
    """`-var` gives text to a value that is text or nothing by default, and an expression to the others."""
    return None if default is None or type(default) is str else BOOL if type(default) is bool else DYNAMIC


class _Helm:
    def __init__(self, site: Site, chart: Path, span: Span, prefix: str, files: dict[str, bytes]) -> None:
        self._host = site.host
        self._chart = chart
        self._span = span
        self._prefix = prefix
        self._files = files
        self._spans: dict[str, Span] = {}
        self.warnings: list[str] = []
        described = _mapping(self._file("Chart.yaml"))
        self.metadata = {name: str(described.get(name, "")) for name in ("apiVersion", "name", "version", "appVersion")}
        self.defaults = _mapping(self._file("values.yaml"))
        self.implied_name = self.metadata["name"] if site.is_root and not site.host.selections.get("stack") else ""
        self.text = b"\n".join(content for name, content in files.items() if "crds/" not in name)

    def _file(self, name: str) -> SourceFile:
        return SourceFile.decode(posixpath.normpath(f"{self._prefix}/{name}"), self._files.get(name, b""))

    def render(self, variables: Json, target: Target) -> list[Document]:
        release, revision = variables["release_name"], variables.get(REVISION, 1)
        command = [
            *("helm", "template", "--include-crds", "--skip-tests", f"--namespace={target.namespace}"),
            *(["--is-upgrade"] if variables.get(IS_UPGRADE) else []),
            *_value_options(variables),
        ]
        given = msgspec.json.encode(self._own_values(variables))
        # `helm template` has no option for the revision.
        first = "" if revision == 1 else f'{{{{- $_ := set .Release "Revision" {revision} -}}}}'
        with as_given_to_helm(self._chart, first) as chart:
            printed = self._run(command, ["--", release, str(chart)], given, target, variables[IS_BLIND])
        return self.documents_in(printed, release, target.namespace)

    def reads_revision(self, variables: Json) -> bool:
        """A value can, by way of `tpl`."""
        texts = [self.text, repr(variables).encode()]
        for name in variables["values_files"] if isinstance(variables["values_files"], list) else ():
            try:
                texts.append((self._host.root / str(name)).read_bytes())
            except (OSError, ValueError):
                return True
        return any(re.search(_REVISION, text) for text in texts)

    def given_values(self, variables: Json) -> Json:
        """As `helm get values` shows them. Helm merges them itself, for a chart that only prints them."""
        own = self._own_values(variables)
        if not (variables["values_files"] or variables["set"]):
            return own
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "templates").mkdir()
            Path(scratch, "Chart.yaml").write_text("{apiVersion: v2, name: values, version: 1.0.0}")
            Path(scratch, "templates/values.yaml").write_text("values: {{ toJson .Values | quote }}")
            command = ["helm", "template", *_value_options(variables), scratch]
            printed = run_program(self._host, command, self._span, msgspec.json.encode(own))
        return msgspec.json.decode(_mapping(printed)["values"])

    def _own_values(self, variables: Json) -> Json:
        values = variables["values"] or {}
        if not isinstance(values, dict):
            raise error("Invalid value for input variable", '"values" must be an object.', self._span)
        own = {name: variables[name] for name in self.defaults if name in variables and name not in _OWN_VARIABLES[1:]}
        return _merged(values, {name: item for name, item in own.items() if item is not None})

    def documents_in(self, printed: SourceFile, release: str, namespace: str) -> list[Document]:
        lines = printed.text.split("\n")
        origins = deque((number, line[10:]) for number, line in enumerate(lines, 1) if line.startswith("# Source: "))
        documents, origin = [], ""
        for value, line in parse(printed, strict=False):
            while origins and origins[0][0] < line:
                origin = origins.popleft()[1].strip()
            for each in objects_in(value, self._span_of(origin.partition("/")[2])):
                each.origin = origin
                if not is_hook(each.manifest):
                    documents.append(_as_installed(each, release, namespace))
                elif re.search(_RUNNABLE_HOOK, str(each.manifest["metadata"]["annotations"]["helm.sh/hook"])):
                    documents.append(each)
        return documents

    def _run(self, command: list[str], operands: list[str], given: bytes, target: Target, is_blind: bool) -> SourceFile:
        if target.version and not is_blind and re.search(rb"\blookup\s+[\"$.(]", self.text):
            online = ["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]
            online += [f"--kubeconfig={target.config_path}"] if target.config_path else []
            online += [f"--kube-context={target.context}"] if target.context else []
            try:
                return run_program(self._host, [*command, *online, *operands], self._span, given)
            except BermError as failure:
                if "no matches for kind" not in str(failure):
                    raise
                self.warnings.append(_NO_LOOKUPS)
        known = [f"--kube-version={target.version}"] if target.version else []
        known += [f"--api-versions={name}" for name in target.api_versions]
        return run_program(self._host, [*command, *known, *operands], self._span, given)

    def _span_of(self, origin: str) -> Span:
        if origin not in self._spans:
            self._spans[origin] = named_span(posixpath.normpath(f"{self._prefix}/{origin}")) if origin else self._span
        return self._spans[origin]


def _value_options(variables: Json) -> list[str]:
    files = [f"--values={name}" for name in (*variables["values_files"], "-")]
    return files + [f"--set={option}" for option in variables["set"]]


def _as_installed(document: Document, release: str, namespace: str) -> Document:
    """With the marks that Helm puts on what it installs, so that it can take the release back."""
    metadata = document.manifest["metadata"]
    annotations = metadata.get("annotations", {})
    document.keep = document.is_definition or annotations.get("helm.sh/resource-policy") == "keep"
    if not document.is_definition:
        metadata["labels"] = metadata.get("labels", {}) | {"app.kubernetes.io/managed-by": "Helm"}
        marks = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace}
        metadata["annotations"] = annotations | marks
    return document


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), item) for key, item in over.items()}
    return over
