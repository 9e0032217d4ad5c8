"""Berm's own settings, as `berm.toml` gives them. Every field has a safe default, so the file is optional."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct


class TypeSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`[types.aws_instance]`: how to call one resource type, and what Berm should know about it."""

    concurrency: Annotated[int, Meta(ge=1)] | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    retry_on: tuple[str, ...] = ()
    """Retry only errors that contain one of these. Empty means any error."""
    retry_delay: Annotated[float, Meta(ge=0)] = 2
    """Seconds before the first retry; each later one waits twice as long."""
    deadline: Annotated[float, Meta(gt=0)] | None = None
    """Seconds that one create, update or delete may take."""

    pet: bool | None = None
    fresh: bool | None = None
    state_only: bool | None = None
    overwrite_switches: tuple[str, ...] = ()
    lookup: tuple[str, ...] = ()
    hangs_on: tuple[str, ...] = ()
    one_way: tuple[str, ...] = ()
    file_backed: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rollback: bool = True
    allow_data_loss: bool = False
    secrets: Literal["protected", "plaintext"] = "protected"
    policies: tuple[str, ...] = ()
    """Python files, whose `policy_` functions see every plan."""
    history: Annotated[int, Meta(ge=1)] = 20
    types: dict[str, TypeSettings] = {}
    select: dict[Literal["namespace", "context", "stack", "template", "timeout"], str] = {}
    """Defaults for the flags of these names."""
    package_repository: str = ""
    """Where packages are found by name."""
    backend: dict[str, Any] = {}
    """`type` and that backend's settings, for a directory with no `backend` block."""

    @property
    def concurrency_limits(self) -> dict[str, int]:
        """By resource type, for those that have one."""
        return {name: each.concurrency for name, each in self.types.items() if each.concurrency}
