"""Finds out what a rendering's parts depend on, by rendering again with something changed and comparing.

That is how a template engine that knows nothing of it can take values that are unknown or sensitive, and how the
passwords that it makes up are told from what it was given.
"""

from __future__ import annotations

import base64
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from msgspec import Struct

from berm.diagnostics import BermError, Diagnostic, error
from berm.sources.kubernetes.documents import Document, Json
from berm.values.core import ANY_UNKNOWN, MARKS, UNKNOWN, Marked, Path, Value, traits
from berm.values.marks import bare, mark_paths
from berm.values.types import NUMBER, STRING, Unknown
from berm.values.verbatim import as_plain, as_value

Render: TypeAlias = Callable[[Json], list[Document]]
"""From the variables, as plain data. Raises `BermError`."""

IDENTITY: tuple[Path, ...] = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))
_STAND_INS = (("berm-unknown-a", 1811), ("berm-other-value-b", 2722))


class Rendered(Struct):
    document: Document
    generated: list[Json] = []
    """As the provider's `Request` describes them."""
    sensitive: list[Path] = []


def marked(rendered: Rendered) -> Value:
    """Its manifest, with the secrets marked."""
    manifest = rendered.document.manifest
    paths: list[Path] = list(rendered.sensitive)
    if manifest["kind"] == "Secret":
        for name in ("data", "stringData"):
            data = manifest.get(name)
            paths += [(name, key) for key in data] if isinstance(data, dict) else [(name,)]
        paths.append(("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"))
    return mark_paths(as_value(manifest), paths) if paths else as_value(manifest)


class _Unpredictable(Exception):
    """Not even which objects there are can be told without the values."""


def render_fully(render: Render, variables: Value, is_random: bool, is_timed: bool) -> list[Rendered] | None:
    """Manifests hold unknowns where the variables' would show. None if nothing can be said before those are known."""
    is_unknown = traits(variables) & UNKNOWN
    try:
        given = _with_stand_ins(variables, UNKNOWN, 0)
        found = [Rendered(each) for each in _render_quietly(render, given, variables)]
        if is_timed:
            time.sleep(1 - time.time() % 1)  # A timestamp shows as generated only in another second.
        if is_random or is_timed:
            _note_generated(found, render(given))
        if traits(variables) & MARKS:
            _note_sensitive(found, render, variables)
        if is_unknown:
            _blank_unknown(found, render(_with_stand_ins(variables, UNKNOWN, 1)))
    except (BermError, _Unpredictable):
        if not is_unknown:
            raise
        return None
    return found


def _render_quietly(render: Render, given: Json, variables: Value) -> list[Document]:
    try:
        return render(given)
    except BermError as failure:
        secrets = sorted(_secret_texts(variables, False), key=len, reverse=True)
        if not secrets:
            raise
        pattern = "|".join(map(re.escape, secrets))
        masked = (
            Diagnostic(each.summary, re.sub(pattern, "(sensitive value)", each.detail), each.span)
            for each in failure.diagnostics
        )
        raise BermError(*masked) from None


def _secret_texts(value: Value, inside: bool) -> Iterator[str]:
    if type(value) is Marked:
        yield from _secret_texts(value.value, True)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secret_texts(item, inside)
    elif inside and type(value) in (str, int) and value != "":
        yield str(value)


def _with_stand_ins(value: Value, replaced: int, which: int, is_secret: bool = False) -> Any:
    if not (is_secret or traits(value)):
        return as_plain(value)
    if type(value) is Marked:
        return _with_stand_ins(value.value, replaced, which, bool(replaced & MARKS))
    if isinstance(value, dict):
        return {key: _with_stand_ins(item, replaced, which, is_secret) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_stand_ins(item, replaced, which, is_secret) for item in value]
    text, number = _STAND_INS[which]
    if type(value) is Unknown:
        if value.type not in (STRING, NUMBER, ANY_UNKNOWN.type):
            raise _Unpredictable
        return number if value.type is NUMBER else text
    plain = as_plain(bare(value))
    return (
        plain if plain in (None, "") else not plain if type(plain) is bool else text if type(plain) is str else number
    )


def differences(first: Any, second: Any, path: Path = ()) -> Iterator[Path]:
    if first == second:
        return
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        for key in first:
            yield from differences(first[key], second[key], (*path, key))
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        for index, item in enumerate(first):
            yield from differences(item, second[index], (*path, index))
    else:
        yield path


def _compared(found: list[Rendered], others: list[Document]) -> list[list[Path]]:
    if len(found) != len(others):
        raise _Unpredictable
    return [list(differences(each.document.manifest, o.manifest)) for each, o in zip(found, others, strict=True)]


def _touches_identity(path: Path) -> bool:
    return any(each[: len(path)] == path for each in IDENTITY)


def _at(document: Any, path: Path) -> Any:
    for step in path:
        document = document[step]
    return document


def _note_generated(found: list[Rendered], again: list[Document]) -> None:
    try:
        noise = _compared(found, again)
    except _Unpredictable:
        raise error("Unstable rendering", "The source gives other objects each time that it is rendered.") from None
    for each, other, paths in zip(found, again, noise, strict=True):
        manifest = each.document.manifest
        if any(map(_touches_identity, paths)) and not is_hook(manifest):
            detail = "This object gets another name in each rendering, so it cannot be tracked. Give it a fixed one."
            raise error("Unstable rendering", detail, each.document.span)
        for path in paths:
            texts = [_text(side, path) for side in (manifest, other.manifest)]
            prefix, suffix = (_common_start(texts[0][::step], texts[1][::step]) for step in (1, -1))
            # Two random words can begin or end alike by chance.
            prefix, suffix = (re.sub(r"[\w+/=]+\Z", "", part) for part in (prefix, suffix))
            if re.search(r"\d\d:\d\d:\d\d", texts[0]):
                prefix = suffix = ""
            each.generated.append({"path": list(path), "prefix": prefix, "suffix": suffix[::-1]})


def _common_start(first: str, second: str) -> str:
    return first[: next((index for index, mine in enumerate(first) if second[index : index + 1] != mine), len(first))]


def _text(manifest: Json, path: Path) -> str:
    value = _at(manifest, path)
    if type(value) is str and manifest["kind"] == "Secret" and path[0] == "data":
        with suppress(ValueError):
            return base64.b64decode(value).decode(errors="replace")
    return value if type(value) is str else ""


def is_hook(manifest: Json) -> bool:
    return "helm.sh/hook" in manifest["metadata"].get("annotations", ())


def _note_sensitive(found: list[Rendered], render: Render, variables: Value) -> None:
    """If the comparison fails, there is no telling where the secrets went, and all but the names count as secret."""
    try:
        changed = _compared(found, render(_with_stand_ins(variables, UNKNOWN | MARKS, 0)))
    except (BermError, _Unpredictable):
        changed = [[()] for _ in found]
    for each, paths in zip(found, changed, strict=True):
        manifest = each.document.manifest
        if IDENTITY[2] in paths and not is_hook(manifest) and not traits(variables) & UNKNOWN:
            detail = "This object's name is made from a sensitive value, and would show in its address."
            raise error("Sensitive value not allowed", detail, each.document.span)
        for path in paths:
            each.sensitive += _beside_identity(manifest, path) if _touches_identity(path) else [path]


def _beside_identity(manifest: Json, path: Path) -> list[Path]:
    if path in IDENTITY:
        return []
    inner: list[Path] = [(*path, key) for key in _at(manifest, path)]
    return [p for each in inner for p in (_beside_identity(manifest, each) if _touches_identity(each) else [each])]


def _blank_unknown(found: list[Rendered], others: list[Document]) -> None:
    """Generated values count too: they will be made up again when the rest is known."""
    changed = _compared(found, others)
    if any(_touches_identity(path) for paths in changed for path in paths):
        raise _Unpredictable
    for each, paths in zip(found, changed, strict=True):
        for path in paths:
            holder = _at(each.document.manifest, path[:-1])
            if isinstance(holder[path[-1]], dict | list):
                raise _Unpredictable
            holder[path[-1]] = ANY_UNKNOWN
