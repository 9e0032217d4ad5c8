"""What `remote-exec` and `file` share. The SSH library is imported only when one of them runs."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from berm.diagnostics import error, missing_extra
from berm.providers.provisioners.base import BuiltinProvisioner, given
from berm.providers.provisioners.connection import Route
from berm.values.core import Value, is_unknown

if TYPE_CHECKING:
    from berm.providers.provisioners.machine import Machine


class RemoteProvisioner(BuiltinProvisioner):
    choices: tuple[str, ...]
    """Exactly one of these arguments must be set."""

    def validate(self, config: Value) -> None:
        chosen = [value for name, value in given(config).items() if name in self.choices]
        # An unknown value may turn out to be null.
        if not chosen or sum(not is_unknown(value) for value in chosen) > 1:
            names = ", ".join(f'"{name}"' for name in self.choices)
            raise error("Invalid provisioner configuration", f"Set exactly one of {names}.")
        if not find_spec("asyncssh"):  # Here it stops the plan, and not an apply that is half done.
            raise missing_extra("the remote-exec and file provisioners", "ssh")

    def _local(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = self._environment.get("HOME", "~") + path[1:]
        return os.path.join(self._directory, path)

    def _machine(self, route: Route, output: Callable[[str], None]) -> AbstractAsyncContextManager[Machine]:
        from berm.providers.provisioners.machine import logged_in

        return logged_in(route, output)
