"""From a resource's configuration to the manifest that is sent, given what is live."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from berm.diagnostics import Diagnostic, error, warning
from berm.kubernetes.client import Json
from berm.providers.kubernetes.cluster import Ref
from berm.providers.kubernetes.objects import addressed, counterpart, dig, is_secret, put, view_of, whole_manifest
from berm.providers.kubernetes.ownership import restoring, without_foreign
from berm.values.core import ANY_UNKNOWN, Path, Value
from berm.values.paths import show_path
from berm.values.types import STRING, Unknown
from berm.values.verbatim import as_plain


class Request(Struct):
    manifest: Json
    rendered: Json | None
    """What the source says about it. None when a rollback asks for earlier values, which hold the server's defaults.

    `generated` lists the texts that come out differently in each rendering, each with its `path` and the `prefix` and
    `suffix` that do not, and `renewed` if it is to replace the live one.
    `definition` is the JSON of its CustomResourceDefinition, and `has_namespace` is true, if those are applied with it.
    `warning` is for the plan. `lenient` has unknown fields left out, not refused.
    `follows` is the id of its Helm release, and the version of the latest record that the plan saw.
    """
    warnings: list[Diagnostic] = []
    kept: set[Path] = set()
    """The generated texts that were replaced with earlier ones."""

    @classmethod
    def of(cls, config: Value) -> Request:
        rendered = as_plain(config["rendered"])
        return cls.checked(whole_manifest(config), rendered if isinstance(rendered, dict) else None)

    @classmethod
    def checked(cls, manifest: Any, rendered: Json | None) -> Request:
        named = (dig(manifest, "apiVersion"), dig(manifest, "kind"), dig(manifest, "metadata", "name"))
        if not all(each and type(each) is str for each in named):
            raise error("Invalid manifest", "It needs an apiVersion, a kind and a metadata.name, known before apply.")
        if is_secret(manifest) and isinstance(texts := manifest.get("stringData"), dict):
            del manifest["stringData"]
            if not isinstance(data := manifest.get("data") or {}, dict):
                raise error("Invalid manifest", "data must be a mapping.")
            manifest["data"] = data | {key: _encoded(key, text) for key, text in texts.items()}
        note = dig(rendered, "warning")
        return cls(manifest, rendered, [warning("Incomplete rendering", note)] if type(note) is str and note else [])

    def says(self, name: str) -> Any:
        said = dig(self.rendered, name)
        return None if type(said) is Unknown else said

    def to_send(self, ref: Ref, live: Json | None) -> Json:
        if live is not None:
            self.keep_generated(live)
        manifest = addressed(self.manifest, ref)
        if live is None:
            return manifest
        if self.rendered is None:
            manifest = restoring(manifest, view_of(live, ref), live)
        dropped: list[tuple[Json, Path, Any]] = []
        sent = addressed(without_foreign(manifest, live, dropped), ref)
        for entry, path, value in dropped:
            is_expected = entry.get("subresource") == "scale" or not str(value).strip()
            if value != dig(live, *counterpart(path, manifest, live)) and not is_expected:
                detail = f'"{entry["manager"]}" manages {show_path(path)}, so it keeps its value. Remove it from here.'
                self.warnings.append(warning("Field left to another manager", detail))
        return sent

    def keep_generated(self, earlier: Json) -> None:
        for each in self.says("generated") or ():
            self._keep(self.manifest, earlier, each)

    def foreseeable(self, view: Json) -> Json:
        """With unknowns for newly generated texts. Or no two plans would be alike, and none could be approved by id."""
        fresh = set(map(self._path_of, self.says("generated") or ())) - self.kept
        return with_unknowns(view, [counterpart(path, self.manifest, view) for path in fresh])

    def _path_of(self, generated: Json) -> Path:
        first, *rest = generated["path"]
        return ("data" if first == "stringData" and is_secret(self.manifest) else first, *rest)

    def _keep(self, manifest: Json, live: Json, generated: Json) -> None:
        path = self._path_of(generated)
        is_encoded = is_secret(manifest) and path[0] == "data"
        kept = text = dig(live, *counterpart(path, manifest, live))
        if kept is None or type(kept) is Unknown or generated.get("renewed"):
            return
        put(manifest, path, kept)
        self.kept.add(path)
        with suppress(ValueError):
            text = base64.b64decode(kept).decode(errors="replace") if is_encoded else str(kept)
        if not (text.startswith(generated["prefix"]) and text.endswith(generated["suffix"])):
            detail = (
                f"{show_path(path)} is partly generated, so it keeps its live value, though the rest of its text "
                "has changed. Set the generated part yourself, or replace the object with -replace."
            )
            self.warnings.append(warning("Generated value kept", detail))


def _encoded(key: str, text: Any) -> Any:
    if type(text) is Unknown:
        return STRING.unknown
    if type(text) is not str:
        raise error("Invalid manifest", f"stringData.{key} is not a string. Put it in quotes.")
    return base64.b64encode(text.encode()).decode()


def with_unknowns(document: Any, paths: list[Path]) -> Any:
    document = as_plain(document) if paths else document
    for path in paths:
        put(document, path, ANY_UNKNOWN)
    return document


def unknown_paths(document: Any, path: Path = ()) -> Iterator[Path]:
    if type(document) is Unknown:
        yield path
    elif isinstance(document, dict | list):
        for step, item in document.items() if isinstance(document, dict) else enumerate(document):
            yield from unknown_paths(item, (*path, step))
