"""What a source or a built-in provider may know of the run that it is part of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from berm.diagnostics import error
from berm.model.events import Listener
from berm.values.core import Value

DEFAULT_PARALLELISM = 10
ReadOutputs: TypeAlias = Callable[[str, Value, str], Mapping[str, Value]]
"""From a backend's name, its settings and a workspace, to the unmarked outputs. May block, and raise `BermError`."""


def _no_outputs(backend: str, settings: Value, workspace: str) -> Mapping[str, Value]:
    raise error("Remote state is not available", "Only a provider can read it.")


class Host(Struct, frozen=True, kw_only=True):
    root: Path
    """The root module's directory, absolute."""
    environment: Mapping[str, str]
    cache: Path
    selections: Mapping[str, str] = {}
    """The flags such as -namespace that were given, over `[select]` in `berm.toml`. A saved plan keeps them."""
    workspace: str = "default"
    parallelism: int | None = None
    """None if the user chose none."""
    read_outputs: ReadOutputs = _no_outputs
    listener: Listener | None = None
    """Only providers get these two."""
