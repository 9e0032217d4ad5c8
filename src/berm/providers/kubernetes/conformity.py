"""Checks a manifest against an OpenAPI schema, for when there can be no dry run: types, names and required fields."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from berm.diagnostics import BermError, Diagnostic, did_you_mean, warning
from berm.kubernetes.client import Json, api_path
from berm.providers.kubernetes.cluster import Cluster, Kind
from berm.providers.kubernetes.objects import dig
from berm.values.core import Path
from berm.values.paths import show_path
from berm.values.types import Unknown

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_UNKNOWN = "is an unknown field."
_ENVELOPE = ("apiVersion", "kind", "metadata", "status")


class Definition(Struct, frozen=True):
    kind: Kind
    schema: Json


def definitions_in(spec: Any) -> dict[tuple[str, str], Definition]:
    """By API version and kind, from the `spec` of a CustomResourceDefinition, which may itself be wrong."""
    found = {}
    name, versions = dig(spec, "names", "kind"), dig(spec, "versions")
    for version in versions if isinstance(versions, list) and isinstance(name, str) else ():
        api_version = f"{spec.get('group')}/{dig(version, 'name')}"
        kind = Kind(api_version, name, str(dig(spec, "names", "plural")), spec.get("scope") != "Cluster")
        found[api_version, name] = Definition(kind, dig(version, "schema", "openAPIV3Schema") or {})
    return found


@lru_cache(maxsize=256)
def definitions_from(text: str) -> dict[tuple[str, str], Definition]:
    return definitions_in(msgspec.json.decode(text))


def check_against(definition: Definition, manifest: Json) -> None:
    body = {key: item for key, item in manifest.items() if key not in _ENVELOPE}
    _raise(_problems(body, definition.schema, {}, ()))


async def check_in(cluster: Cluster, kind: Kind, manifest: Json) -> None:
    _raise(iter(await _problems_in(cluster, kind, manifest)))


async def drop_unknown_fields(cluster: Cluster, kind: Kind, manifest: Json) -> list[Diagnostic]:
    """Changes the manifest, and returns a warning if it did."""
    paths = [path for path, problem in await _problems_in(cluster, kind, manifest) if problem.startswith(_UNKNOWN)]
    for path in paths:
        del dig(manifest, *path[:-1])[path[-1]]
    detail = f"{kind.name} has no such field, so these are left out: {', '.join(map(show_path, paths))}."
    return [warning("Unknown fields", detail)] if paths else []


async def _problems_in(cluster: Cluster, kind: Kind, manifest: Json) -> list[tuple[Path, str]]:
    path = f"/openapi/v3{api_path(kind.api_version)}"
    named = dig(await cluster.once(path, lambda: cluster.client.find(path)), "components", "schemas") or {}
    wanted = {"group": kind.group, "version": kind.api_version.rpartition("/")[2], "kind": kind.name}
    for schema in named.values():
        if wanted in schema.get("x-kubernetes-group-version-kind", ()):
            return list(_problems({key: item for key, item in manifest.items() if key != "status"}, schema, named, ()))
    return []


def _raise(problems: Iterator[tuple[Path, str]]) -> None:
    if found := [Diagnostic("Invalid manifest", f"{show_path(path)} {problem}") for path, problem in problems]:
        raise BermError(*found)


def _problems(value: Any, schema: Any, named: Json, path: Path) -> Iterator[tuple[Path, str]]:
    if value is None or type(value) is Unknown or not isinstance(schema, dict):
        return
    if reference := schema.get("$ref") or dig(schema, "allOf", 0, "$ref"):
        schema = named.get(str(reference).rpartition("/")[2], {})
    wanted = str(schema.get("type"))
    if wanted in _TYPES and type(value) not in _TYPES[wanted] and schema.get("format") != "int-or-string":
        yield path, f"must be of type {wanted}."
    elif isinstance(choices := schema.get("enum"), list) and value not in choices and value != "":
        yield path, f"must be one of {', '.join(map(str, choices))}."
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _problems(item, schema.get("items"), named, (*path, index))
    elif isinstance(value, dict):
        yield from _field_problems(value, schema, named, path)


def _field_problems(value: Json, schema: Json, named: Json, path: Path) -> Iterator[tuple[Path, str]]:
    fields, others = schema.get("properties"), schema.get("additionalProperties")
    fields, required = fields if isinstance(fields, dict) else {}, schema.get("required")
    is_open = others or not fields or schema.get("x-kubernetes-preserve-unknown-fields")
    for name, item in value.items():
        if name in fields or is_open:
            yield from _problems(item, fields.get(name, others), named, (*path, name))
        elif not (name in _ENVELOPE and schema.get("x-kubernetes-embedded-resource")):
            yield (*path, name), f"{_UNKNOWN}{did_you_mean(name, fields)}"
    for name in map(str, required) if isinstance(required, list) else ():
        if name not in value and not dig(fields, name, "default") and (path or name not in _ENVELOPE):
            yield (*path, name), "is required."
