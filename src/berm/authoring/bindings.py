"""Makes a provider's classes when they are first named, from the index that `berm synth -bindings` wrote."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from berm.authoring.expressions import Block, Ref, StackError
from berm.authoring.stack import Provider, Scope, Typed

FORMAT = 1
INDEX = "index.txt"
"""A line for each class: its name, a tab, and JSON. The first line, with no name, describes the provider."""

Shape = Mapping[str, Any]
"""The shapes of a block's nested blocks, by name."""


def lazy_classes(package_file: str) -> Callable[[str], type]:
    """A generated package's `__getattr__`."""
    folder = os.path.dirname(package_file)
    with open(os.path.join(folder, INDEX), encoding="utf-8") as file:
        index = file.read()
    about = json.loads(index[: index.index("\n")])
    if about.pop("format") != FORMAT:
        raise StackError("These bindings are from another version of Berm. Run berm synth -bindings.")
    provider = os.path.basename(folder).replace("_", "-")

    @cache
    def find(name: str) -> type:
        start = index.find(f"\n{name}\t")
        if start < 0:
            raise AttributeError(f"The provider {provider} has no class {name}.")
        entry = json.loads(index[start + len(name) + 2 : index.index("\n", start + 1)])
        return (_provider_class if name == "Provider" else _resource_class)(name, provider, about, entry)

    return find


def _require(scope: Scope, provider: str, about: dict[str, str]) -> None:
    if about:
        scope._requirements[provider] = about


def _provider_class(name: str, provider: str, about: dict[str, str], entry: Mapping[str, Any]) -> type:
    def initialize(self: Provider, scope: Scope, /, *, alias: str | None = None, **arguments: Any) -> None:
        _require(scope, provider, about)
        Provider.__init__(self, scope, provider, alias=alias, **_shaped(arguments, entry["blocks"]))

    return type(name, (Provider,), {"__init__": initialize})


def _resource_class(name: str, provider: str, about: dict[str, str], entry: Mapping[str, Any]) -> type:
    def initialize(self: Typed, scope: Scope, own_name: str, /, **arguments: Any) -> None:
        _require(scope, provider, about)
        shaped = _shaped(arguments, entry["blocks"])
        Typed.__init__(self, scope, entry["kind"], entry["type"], own_name, shaped, entry["tags"])

    return type(name, (Typed,), {"__init__": initialize, "__getattr__": Typed._attribute})


def _shaped(arguments: Mapping[str, Any], blocks: Shape) -> dict[str, Any]:
    """Dicts become blocks where the schema has blocks. Unknown names are left for Berm, which suggests the near one."""
    result = {}
    for given, value in arguments.items():
        name = given.removesuffix("_")
        if name in blocks and value is not None:
            items: list[Any] = [value] if isinstance(value, Mapping | Ref) else list(value)
            if not all(isinstance(item, Mapping) for item in items):
                raise StackError(f'"{name}" is a nested block, so it takes a dict, or a list of dicts.')
            value = [Block(_shaped(item, blocks[name])) for item in items] or None
        result[name] = value
    return result
