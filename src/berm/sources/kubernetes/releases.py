"""What makes a chart a release: which revision it is rendered as, its hooks, and its record.

Helm upgrades whenever it is told to. Berm does only when the chart, rendered as the latest revision was, no longer
gives what that revision holds. So `.Release` means what it does in Helm, and a second plan is still empty.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

from msgspec import Struct

from berm.diagnostics import BermError, SourceFile, error
from berm.sources.kubernetes.documents import Document, Json
from berm.sources.kubernetes.variation import Rendered, differences, is_hook, marked
from berm.values.core import ANY_UNKNOWN, MARKS, UNKNOWN, Object, Path, Value, traits
from berm.values.marks import mark_paths
from berm.values.types import NUMBER, STRING
from berm.values.verbatim import as_plain, as_value

REVISION, IS_UPGRADE, IS_BLIND = " revision", " is upgrade", " makes no lookups"
"""They join a chart's variables, under names that no value has."""
_MAX_WITNESSES = 20
_DEFINITIONS = ("Namespace", "CustomResourceDefinition")


class Chart(Protocol):
    metadata: Json
    defaults: Json
    implied_name: str
    """The release's name, if it has that for lack of a `-stack`."""
    warnings: list[str]

    def reads_revision(self, variables: Json) -> bool:
        """Whether a rendering can depend on the revision, or on its being an upgrade."""

    def given_values(self, variables: Json) -> Json: ...

    def documents_in(self, printed: SourceFile, release: str, namespace: str) -> list[Document]: ...


class Latest(Struct, frozen=True):
    """The release's last record in the cluster."""

    version: int
    revision: int
    """The one that it was rendered as: an earlier one, after a rollback."""
    status: str
    was_install: bool
    is_helms: bool
    chart: str
    manifest: str


class Release:
    def __init__(self, chart: Chart, variables: Value, namespace: str, latest: Latest | None) -> None:
        self.name: str = as_plain(variables["release_name"])
        self.follows = [f"{namespace}/{self.name}", latest.version if latest else 0]
        self._chart = chart
        self._variables = variables
        self._namespace = namespace
        self._latest = latest
        self._label = f"{chart.metadata['name']}-{chart.metadata['version']}"
        self._event: Value = "install" if latest is None or latest.status == "uninstalled" else "upgrade"
        self._revision: Value = latest.version + 1 if latest else 1
        self._record: Json | None = None

    def render(self, render: Callable[[Value], list[Rendered] | None]) -> list[Rendered] | None:
        def render_as(revision: Value, is_upgrade: bool, is_blind: bool = False) -> list[Rendered] | None:
            more = {REVISION: revision, IS_UPGRADE: is_upgrade} if is_aware else {}
            return render(Object(self._variables | more | {IS_BLIND: is_blind}))

        latest, found = self._latest, None
        is_aware = self._chart.reads_revision(as_plain(self._variables))
        if latest and latest.status.startswith("pending"):
            detail = f"Helm has {self.name} as {latest.status}. Wait for it, or if it is stuck, run helm rollback."
            raise error("Release is being changed", detail)
        is_upgrade = self._event == "upgrade"
        if traits(self._variables) & UNKNOWN:
            if is_upgrade:
                self._event, self._revision = STRING.unknown, NUMBER.unknown
            return render_as(self._revision, is_upgrade)
        recorded = self._recorded() if is_upgrade else []
        if latest and latest.status == "deployed" and latest.chart == self._label:
            as_latest = partial(render_as, latest.revision, not latest.was_install)
            with suppress(*[BermError] * is_aware):
                found = as_latest()
            changes = None if found is None else _changes(found, recorded, self._namespace)
            if changes is not None and _keep_checksums(changes, partial(as_latest, is_blind=True)):
                self._event, self._revision = "", latest.revision
                return found
        found = render_as(self._revision, is_upgrade) if is_aware or found is None else found
        assert found is not None
        if latest and latest.is_helms:
            self._warn_of_leftovers(found, recorded)
        for each in found if is_upgrade else ():
            each.generated = [
                one | {"renewed": _restarts_pods(each.document.manifest, one["path"])} for one in each.generated
            ]
        self._record = self._described(found)
        return found

    def _recorded(self) -> list[Document]:
        """Empty if it holds what Berm cannot read, which no chart that Berm can apply would render."""
        assert self._latest
        with suppress(BermError):
            return self._chart.documents_in(SourceFile("", self._latest.manifest), self.name, self._namespace)
        return []

    def _warn_of_leftovers(self, found: list[Rendered], recorded: list[Document]) -> None:
        kept = {_name(each.document.manifest) for each in found}
        if left := sorted({_name(each.manifest) for each in recorded if not is_hook(each.manifest)} - kept):
            self._chart.warnings.append(
                f"Helm installed {', '.join(left)}, which the chart no longer renders. Berm deletes only what is in "
                "its state, so delete any that this plan does not."
            )

    def _described(self, found: list[Rendered]) -> Json:
        def entry(each: Rendered) -> Json:
            manifest = as_plain(each.document.manifest)
            return {"manifest": manifest, "generated": each.generated, "path": each.document.origin}

        own = [each for each in found if not each.document.is_definition]
        return {
            "event": self._event,
            "chart": {"metadata": self._chart.metadata, "values": self._chart.defaults},
            "config": self._chart.given_values(as_plain(self._variables)),
            "objects": [entry(each) for each in own if not is_hook(each.document.manifest)],
            "hooks": [entry(each) | _hook_settings(each) for each in own if is_hook(each.document.manifest)],
        }

    def parts(self, found: list[Rendered], has_namespace: bool, about: Callable[[Rendered], Value]) -> dict[str, Value]:
        """The `for_each` of its record and of its hooks."""
        said = {"has_namespace": has_namespace, "is_name_implied": self.name == self._chart.implied_name}
        rendered = as_value(said | {"record": self._record})
        if traits(self._variables) & UNKNOWN:
            rendered = Object(said, record=ANY_UNKNOWN)
        elif self._record and (
            traits(self._variables) & MARKS or any(_name(e.document.manifest).startswith("Secret/") for e in found)
        ):
            rendered = mark_paths(rendered, [("record",)])
        own = Object(id=self.follows[0], chart=self._label, revision=self._revision, rendered=rendered)
        return {"k8s_release.this": Object({self.name: own})} | self._phases(found, about)

    def _phases(self, found: list[Rendered], about: Callable[[Rendered], Value]) -> dict[str, Value]:
        hooks = [(each, _hook_settings(each)) for each in found if is_hook(each.document.manifest)]
        hooks.sort(key=lambda pair: (pair[1]["weight"], pair[0].document.manifest["metadata"]["name"]))
        witnesses = [
            {"apiVersion": each["apiVersion"], "kind": each["kind"], "metadata": _place(each["metadata"])}
            for each in (rendered.document.manifest for rendered in found if not rendered.document.keep)
            if each["kind"] not in _DEFINITIONS and not is_hook(each)
        ]

        def instance(suffix: str, *events: str) -> Json:
            chosen = [(each, settings) for each, settings in hooks if set(events).intersection(settings["events"])]
            listed = [
                {"events": settings["events"], "delete_policy": settings["delete_policies"], "manifest": marked(each)}
                for each, settings in chosen
            ]
            rendered = {
                "event": self._event,
                "witnesses": witnesses[:_MAX_WITNESSES],
                "each": [about(each) for each, _ in chosen],
            }
            return {"id": f"{self._namespace}/{self.name}/{suffix}", "hooks": listed, "rendered": rendered}

        # The later of these two takes its event from the earlier, so there are both or neither.
        applying = {phase: instance(phase, f"{phase}-install", f"{phase}-upgrade") for phase in ("pre", "post")}
        is_needed = any(each["hooks"] for each in applying.values())
        phases = {}
        for phase, own in applying.items():
            deleting = instance(f"{phase}-delete", f"{phase}-delete")
            phases[f"k8s_hooks.{phase}"] = as_value({self.name: own} if is_needed else {})
            phases[f"k8s_delete_hooks.{phase}"] = as_value({self.name: deleting} if deleting["hooks"] else {})
        return phases


def _changes(found: list[Rendered], recorded: list[Document], namespace: str) -> list[tuple[Rendered, Path]] | None:
    """The pod annotations that differ, or None if anything else does. Generated values, such as a hook's name, may."""

    def placed(manifest: Json) -> Json:
        return manifest | {"metadata": {"namespace": namespace} | manifest["metadata"]}

    unmatched: dict[str, list[Json]] = {}
    for document in recorded:
        key = "" if is_hook(document.manifest) else _name(document.manifest)
        unmatched.setdefault(key, []).append(placed(document.manifest))
    changes = []
    for each in (each for each in found if not each.document.is_definition):
        manifest, generated = placed(each.document.manifest), {tuple(one["path"]) for one in each.generated}
        others = unmatched.get("" if is_hook(manifest) else _name(manifest), [])
        for other in others:
            paths = set(differences(manifest, other)) - generated
            if all(_restarts_pods(manifest, path) for path in paths):
                changes += [(each, path) for path in paths]
                others.remove(other)
                break
        else:
            return None
    return None if any(unmatched.values()) else changes


def _keep_checksums(changes: list[tuple[Rendered, Path]], render_blind: Callable[[], list[Rendered] | None]) -> bool:
    """Whether each was generated when `lookup` found nothing, as the checksum of a Secret with a new password is.

    If so, they are marked as generated still, or the second plan would replace the pods.
    """
    generated: set[tuple[str, Path]] = set()
    with suppress(BermError):
        for each in (changes and render_blind()) or ():
            generated |= {(_name(each.document.manifest), tuple(one["path"])) for one in each.generated}
    if not all((_name(each.document.manifest), path) in generated for each, path in changes):
        return False
    for each, path in changes:
        each.generated.append({"path": list(path), "prefix": "", "suffix": ""})
    return True


def _restarts_pods(manifest: Json, path: Sequence[str | int]) -> bool:
    """A random value, a time or a checksum in that place is there so that an upgrade replaces the pods."""
    return manifest["kind"] != "Job" and tuple(path[:-1]) == ("spec", "template", "metadata", "annotations")


def _name(manifest: Json) -> str:
    return f"{manifest['kind']}/{manifest['metadata']['name']}"


def _place(metadata: Json) -> Json:
    return {name: metadata[name] for name in ("name", "namespace") if name in metadata}


def _hook_settings(hook: Rendered) -> Json:
    def listed(name: str, default: str = "") -> list[str]:
        text = str(hook.document.manifest["metadata"]["annotations"].get(f"helm.sh/{name}", default))
        return [word.strip().lower() for word in text.split(",")]

    weight = listed("hook-weight")[0]
    return {
        "events": listed("hook"),
        "delete_policies": listed("hook-delete-policy", "before-hook-creation"),
        "weight": int(weight) if re.fullmatch(r"[-+]?[0-9]{1,18}", weight) else 0,
    }
