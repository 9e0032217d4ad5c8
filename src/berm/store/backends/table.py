"""The one list of backend types. A backend's module, and so its libraries, is imported only when it is used."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from berm.diagnostics import did_you_mean, error
from berm.store.backends.protocol import Backend

BACKEND_TYPES = ("local", "s3", "pg", "kubernetes", "http", "gcs", "azurerm")
"""Each is a module of this package with `connect(settings, *, directory, environment) -> Backend`."""


def open_backend(type: str, settings: dict[str, Any], *, directory: Path, environment: Mapping[str, str]) -> Backend:
    """`settings` is the backend block as plain data; relative paths in it start at `directory`."""
    if type not in BACKEND_TYPES:
        raise error(
            "Unsupported backend type",
            f'Berm has no "{type}" backend. It has {", ".join(BACKEND_TYPES)}.{did_you_mean(type, BACKEND_TYPES)}',
        )
    module = import_module(f"berm.store.backends.{type}")
    return module.connect(settings, directory=directory, environment=environment)
