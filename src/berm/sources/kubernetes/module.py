"""Declares the module that every Kubernetes format becomes: one `k8s_object` for each object that it renders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from berm.diagnostics import Diagnostics, Span
from berm.hcl.ast import Expression
from berm.model.addresses import Address, InstanceKey
from berm.model.declarations import Module
from berm.sources.building import Builder
from berm.sources.kubernetes.documents import Document, Json, as_yaml
from berm.sources.kubernetes.releases import Chart, Latest, Release
from berm.sources.kubernetes.variation import Rendered, is_hook, marked, render_fully
from berm.sources.table import Site
from berm.values.core import ANY_UNKNOWN, MARKS, NULL, UNKNOWN, Marked, Object, Value, traits
from berm.values.marks import bare, marked_paths
from berm.values.types import BOOL, STRING, Null, Unknown
from berm.values.verbatim import as_plain, as_value


class Target(Struct, frozen=True):
    """The cluster that a rendering is for. With no `version` there is none, as in `synth` and `validate`."""

    namespace: str
    version: str = ""
    api_versions: Sequence[str] = ()
    config_path: str = ""
    context: str = ""


class Source(Struct, frozen=True, kw_only=True):
    render: Callable[[Json, Target], list[Document]]
    is_random: bool = False
    """It may come out differently each time."""
    is_timed: bool = False
    """It may read the clock."""
    needs_api_versions: bool = False
    is_lenient: bool = False
    """Its own tool leaves out the fields that a kind does not have, and its users rely on that."""
    chart: Chart | None = None
    warnings: list[str] = []
    """Filled by `render`."""


def builder_for(site: Site, span: Span) -> Builder:
    """Every format takes a `namespace`."""
    builder = Builder(site, span, "k8s", _show)
    builder.variable("namespace", STRING, NULL, description="For objects that name none.")
    return builder


def declare(builder: Builder, site: Site, source: Source) -> Module:
    """Call it once all variables are declared."""
    renderer = _Renderer(site, source)
    names = list(builder.module.variables)
    variables = builder.computed(
        lambda *values: Object(zip(names, values, strict=True)), *(builder.reference("var", name) for name in names)
    )
    asked = {"discover": builder.constant(source.needs_api_versions)}
    if source.chart:
        asked |= {
            "release": builder.reference("var", "release_name"),
            "release_namespace": builder.reference("var", "namespace"),
        }
    cluster = builder.resource("k8s_cluster", "target", asked, mode="ephemeral")

    def resource(type_name: str, name: str, attributes: Sequence[str], **more: Expression) -> Expression:
        return builder.resource(
            type_name,
            name,
            {each: builder.reference("each", "value", each) for each in attributes} | more,
            for_each=builder.computed(
                lambda *inputs: renderer.parts(*inputs).get(f"{type_name}.{name}", ANY_UNKNOWN), variables, cluster
            ),
            instance_span=renderer.spans.get,
            forgets_dropped=type_name.endswith("_hooks"),
        )

    # The provider moves a Secret's data there. Only a change to an argument counts as drift.
    objects = resource("k8s_object", "all", ("manifest", "keep", "rendered"), secret=builder.constant(NULL))
    if source.chart:
        resource("k8s_release", "this", ("id", "chart", "revision", "rendered"))
        before = resource("k8s_hooks", "pre", ("id", "hooks", "rendered"))
        event = builder.computed(_event_of, before)
        resource("k8s_hooks", "post", ("id", "hooks", "rendered"), event=event)
        for phase in ("pre", "post"):
            resource("k8s_delete_hooks", phase, ("id", "hooks", "rendered"))
    if not site.is_root:
        builder.output("objects", builder.computed(_manifests, objects), description="By key, without Secret data.")
    return builder.finish()


def object_values(objects: dict[str, Rendered], said: _Annotator | None = None) -> Value:
    """The `for_each` of a `k8s_object`."""
    said = said or _Annotator(list(objects.values()), Target(""), False, Source(render=lambda *_: []), None)
    return Object(
        (key, Object(manifest=marked(each), keep=each.document.keep or BOOL.null, rendered=said.about(each)))
        for key, each in objects.items()
    )


def _event_of(hooks: Value) -> Value:
    return next((each["event"] for each in hooks.values()), NULL) if isinstance(hooks, dict) else STRING.unknown


def _manifests(objects: Value) -> Value:
    if not isinstance(objects, dict):
        return ANY_UNKNOWN
    return Object({key: each["manifest"] if isinstance(each, dict) else each for key, each in objects.items()})


class _Renderer:
    def __init__(self, site: Site, source: Source) -> None:
        self.spans: dict[InstanceKey, Span] = {}
        self._site = site
        self._source = source
        self._done: dict[str, dict[str, Value]] = {}

    def parts(self, variables: Value, cluster: Value) -> dict[str, Value]:
        """Each resource's `for_each`, or nothing if those are not known yet. Equal inputs are rendered once."""
        cluster = bare(cluster)
        inputs = repr((as_plain(variables), list(marked_paths(variables, MARKS)), as_plain(cluster)))
        if inputs not in self._done:
            self._done[inputs] = self._parts(variables, cluster)
        return self._done[inputs]

    def _parts(self, variables: Value, cluster: Value) -> dict[str, Value]:
        chosen = bare(variables["namespace"])
        if type(cluster) is Unknown:
            target = Target(self._site.host.selections.get("namespace", "default"))
        elif type(cluster["version"]) is Null:
            return {}
        else:
            target = Target(**{name: as_plain(cluster[name]) for name in Target.__struct_fields__})
        if type(chosen) is Unknown or (self._source.chart and type(bare(variables["release_name"])) is Unknown):
            return {}
        namespace = chosen if type(chosen) is str else ""
        target = msgspec.structs.replace(target, namespace=namespace or target.namespace)
        source = self._source

        def render(inputs: Value) -> list[Rendered] | None:
            return render_fully(lambda given: source.render(given, target), inputs, source.is_random, source.is_timed)

        record = None if type(cluster) is Unknown else as_plain(cluster["record"])
        latest = record and Latest(**record)
        release = Release(source.chart, variables, target.namespace, latest) if source.chart else None
        found = release.render(render) if release else render(variables)
        if found is None:
            return {}
        objects = self._keyed([each for each in found if not (release and is_hook(each.document.manifest))], target)
        for each in found:
            metadata = each.document.manifest["metadata"]
            if namespace and not metadata.get("namespace"):
                metadata["namespace"] = namespace
        said = _Annotator(found, target, bool(traits(variables) & UNKNOWN), source, release)
        parts = {"k8s_object.all": object_values(objects, said)}
        return parts | release.parts(found, target.namespace in said.namespaces, said.about) if release else parts

    def _keyed(self, found: list[Rendered], target: Target) -> dict[str, Rendered]:
        """`KIND/NAME`, with the namespace between if the object has one of its own, and the group if kinds clash."""
        problems, keyed = Diagnostics(), dict[str, Rendered]()
        groups: dict[str, set[str]] = {}
        for each in found:
            groups.setdefault(each.document.manifest["kind"], set()).add(_group(each.document.manifest))
        for each in found:
            manifest, span = each.document.manifest, each.document.span
            kind, namespace = manifest["kind"], manifest["metadata"].get("namespace")
            if len(groups[kind]) > 1:
                kind = f"{kind}.{_group(manifest)}".rstrip(".")
            if self._source.chart and namespace == target.namespace:
                namespace = ""
            key = "/".join(filter(None, (kind, namespace, manifest["metadata"]["name"])))
            if (first := keyed.setdefault(key, each)) is not each:
                problems.error("Duplicate object", f"{key} is also at {first.document.span}. Remove one.", span)
            self.spans[key] = first.document.span
        problems.raise_errors()
        return keyed


def _group(manifest: Json) -> str:
    return manifest["apiVersion"].rpartition("/")[0]


class _Annotator:
    """Writes each object's `rendered`: what the provider cannot see in that one manifest."""

    def __init__(
        self, found: list[Rendered], target: Target, is_provisional: bool, source: Source, release: Release | None
    ) -> None:
        manifests = [each.document.manifest for each in found]
        self.is_provisional = is_provisional
        self._default = target.namespace
        self._warning = " ".join(dict.fromkeys(source.warnings))
        self._is_lenient = source.is_lenient
        self._follows = release.follows if release else []
        self.namespaces = {each["metadata"]["name"] for each in manifests if each["kind"] == "Namespace"}
        used = {(_group(each), each["kind"]) for each in manifests}
        self._definitions: dict[tuple[str, str], str] = {}
        for spec in (each.get("spec") for each in manifests if each["kind"] == "CustomResourceDefinition"):
            if isinstance(spec, dict) and isinstance(spec.get("names"), dict):
                defined = (str(spec.get("group")), str(spec["names"].get("kind")))
                if defined in used:
                    self._definitions[defined] = _json(spec).decode()

    def about(self, rendered: Rendered) -> Value:
        manifest = rendered.document.manifest
        said: Json = {
            "has_namespace": (manifest["metadata"].get("namespace") or self._default) in self.namespaces,
            "definition": self._definitions.get((_group(manifest), manifest["kind"]), ""),
            "generated": rendered.generated,
            "lenient": self._is_lenient,
            "warning": self._warning,
            "follows": self._follows,
        }
        self._warning = ""
        # An unknown here has apply render again, and compare, even where the stand-ins seemed to make no difference.
        return as_value(dict.fromkeys(said, ANY_UNKNOWN) | _provisional(said) if self.is_provisional else said)


def _provisional(said: Json) -> Json:
    return {name: item for name, item in said.items() if name != "warning" and (name != "generated" or not item)}


def _json(document: Any) -> bytes:
    return msgspec.json.encode(document, enc_hook=lambda _: None, order="sorted")


def _masked(value: Value) -> Any:
    if type(value) is Marked:
        return "(sensitive value)"
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return "(known after apply)" if type(value) is Unknown else as_plain(value)


def _show(instances: Sequence[tuple[Address, Value]]) -> str:
    texts: list[str] = []
    for address, config in instances:
        hooks = [each["manifest"] for each in config.get("hooks", ())]
        manifests = [config["manifest"]] if "manifest" in config else hooks
        for manifest in manifests:
            texts.append(f"---\n# {address}\n{as_yaml(_masked(manifest))}")
    return "".join(texts)
