"""The `remote-exec` provisioner: uploads scripts over SSH, and runs them in turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from berm.diagnostics import error
from berm.model.schemas import Block
from berm.providers.provisioners.base import given, optional
from berm.providers.provisioners.connection import new_script_path, route_of
from berm.providers.provisioners.remote import RemoteProvisioner
from berm.providers.provisioners.transcript import Transcript
from berm.values.core import Value
from berm.values.types import STRING, Null, list_of

_FAILED = "remote-exec provisioner error"


class RemoteExec(RemoteProvisioner):
    schema = Block(optional(list_of(STRING), "inline", "scripts") | optional(STRING, "script"))
    choices = ("inline", "script", "scripts")

    async def run(self, config: Value, connection: Value | None, output: Callable[[str], None]) -> None:
        self.validate(config)
        route = route_of(connection, self._environment)
        try:
            scripts = self._scripts(given(config))
            async with self._machine(route, output) as machine:
                for script in scripts:
                    if not route.windows and not script.startswith(b"#!"):
                        script = b"#!/bin/sh\n" + script
                    path, transcript = new_script_path(route), Transcript(output)
                    status = await machine.run_script(path, script, transcript)
                    if status != 0:
                        raise error(_FAILED, f'Error executing "{path}": {_ending(status)}. Output: {transcript.tail}')
        except (OSError, ValueError) as cause:
            raise error(_FAILED, f"The script could not be run: {cause}.") from cause

    def _scripts(self, settings: Mapping[str, Any]) -> list[bytes]:
        items = settings.get("inline", settings.get("scripts", [settings.get("script")]))
        if any(type(item) is Null or item == "" for item in items):
            raise error(_FAILED, "A command or a script's path is null or empty. Remove it, or use compact().")
        if "inline" in settings:
            return ["".join(f"{line}\n" for line in items).encode()]
        scripts = []
        for path in items:
            with open(self._local(path), "rb") as file:
                scripts.append(file.read())
        return scripts


def _ending(status: int | None) -> str:
    if status is None:
        return "the connection ended before the script did"
    return f"Process exited with status {status}" if status > 0 else f"Process ended by signal {-status}"
