"""All that the engine knows of a provisioner."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from berm.model.schemas import Block
from berm.values.core import Value


class Provisioner(Protocol):
    """Values carry no marks. Both methods raise `BermError`."""

    @property
    def schema(self) -> Block: ...

    @property
    def connection_schema(self) -> Block: ...

    def validate(self, config: Value) -> None:
        """Parts of `config` may be unknown."""

    async def run(self, config: Value, connection: Value | None, output: Callable[[str], None]) -> None:
        """Gives each line to `output`. Cancelling it ends whatever it started."""
