"""The `file` provisioner: copies text, a file or a directory to a machine over SSH."""

from __future__ import annotations

import io
import os
from collections.abc import Callable

from berm.diagnostics import error
from berm.model.schemas import Attribute, Block
from berm.providers.provisioners.base import given, optional
from berm.providers.provisioners.connection import route_of
from berm.providers.provisioners.remote import RemoteProvisioner
from berm.values.core import Value
from berm.values.types import STRING

_FAILED = "file provisioner error"


class File(RemoteProvisioner):
    schema = Block({"destination": Attribute(type=STRING, required=True)} | optional(STRING, "source", "content"))
    choices = ("source", "content")

    async def run(self, config: Value, connection: Value | None, output: Callable[[str], None]) -> None:
        self.validate(config)
        route = route_of(connection, self._environment)
        settings = given(config)
        destination = settings.get("destination")
        if not destination or settings.get("source") == "":
            raise error(_FAILED, "Neither the source nor the destination may be empty.")
        source = self._local(settings["source"]) if "source" in settings else ""
        if source and not os.path.exists(source):
            raise error(_FAILED, f"The source {settings['source']} does not exist.")
        # Only an existing directory can take several entries: scp would write each of them over the last.
        options = "rd" if source.endswith("/") else "r"
        try:
            async with self._machine(route, output) as machine, machine.upload(destination, options) as upload:
                if not source:
                    await upload.file("tf-file-content", io.BytesIO(settings["content"].encode()))
                elif source.endswith("/"):
                    await upload.entries(source)
                else:
                    await upload.path(source)
        except (OSError, ValueError) as cause:
            raise error(_FAILED, f"Upload failed: {cause}.") from cause
