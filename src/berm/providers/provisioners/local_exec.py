"""The `local-exec` provisioner: runs a command on this machine.

The command gets a session of its own, so Ctrl-C at the terminal does not cut it short. A guard, a shell that waits on
a pipe from Berm, kills its process group if Berm dies first. What a finished command left in the background lives on.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, STDOUT, Popen

from berm.diagnostics import error
from berm.model.schemas import Attribute, Block
from berm.providers.provisioners.base import BuiltinProvisioner, given, optional
from berm.providers.provisioners.transcript import Transcript
from berm.values.core import Value
from berm.values.types import BOOL, STRING, Null, list_of, map_of

GRACE_SECONDS = 2.0
"""How long a cancelled command has between SIGTERM and SIGKILL."""

_GUARD = 'read -r group && { read -r _ || kill -s KILL -- "-$group"; }'
_FAILED = "local-exec provisioner error"


class LocalExec(BuiltinProvisioner):
    schema = Block(
        {"command": Attribute(type=STRING, required=True)}
        | optional(STRING, "working_dir")
        | optional(list_of(STRING), "interpreter")
        | optional(map_of(STRING), "environment")
        | optional(BOOL, "quiet")
    )

    def validate(self, config: Value) -> None:
        """An empty command fails only when it is run, as with the peers: its resource may never be made."""

    async def run(self, config: Value, connection: Value | None, output: Callable[[str], None]) -> None:
        settings = given(config)
        command = settings.get("command")
        if not command:
            raise error("Invalid local-exec provisioner command", "The command must not be empty.")
        interpreter = [word for word in settings.get("interpreter", ()) if type(word) is not Null]
        arguments = [*(interpreter or ("/bin/sh", "-c")), command]
        if settings.get("quiet"):
            output("local-exec: Executing: Suppressed by quiet=true")
        else:
            output(f"Executing: [{' '.join(json.dumps(word, ensure_ascii=False) for word in arguments)}]")
        directory = os.path.join(self._directory, settings.get("working_dir", ""))
        environment = {**self._environment, **given(settings.get("environment", {}))}
        transcript = Transcript(output)
        try:
            status = await _run(arguments, directory, environment, transcript)
        except (OSError, ValueError) as cause:
            raise error(_FAILED, f"Error running command '{command}': {cause}.") from cause
        if status:
            ending = f"exit status {status}" if status > 0 else f"signal: {signal.strsignal(-status)}"
            raise error(_FAILED, f"Error running command '{command}': {ending}. Output: {transcript.tail}")


async def _run(arguments: list[str], directory: str, environment: Mapping[str, str], transcript: Transcript) -> int:
    stream = asyncio.StreamReader()
    with guarded(arguments, directory, environment) as child:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(stream), child.stdout
        )
        try:
            await transcript.follow(stream)
            return await _exit_status(child)
        except asyncio.CancelledError:
            signal_group(child, signal.SIGTERM)
            with suppress(TimeoutError):
                await asyncio.wait_for(_exit_status(child), GRACE_SECONDS)
            raise
        finally:
            pipe.close()


@contextmanager
def guarded(
    arguments: list[str], directory: str, environment: Mapping[str, str], errors: int = STDOUT
) -> Iterator[Popen[bytes]]:
    """Start the command. Its group is killed unless the block ends without an exception."""
    watcher = ["/bin/sh", "-c", _GUARD, "berm-provisioner-guard"]
    with Popen(watcher, bufsize=0, env={}, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True) as guard:
        assert guard.stdin
        child = Popen(
            arguments, cwd=directory, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=errors, start_new_session=True
        )
        try:
            guard.stdin.write(b"%d\n" % child.pid)
            yield child
        except BaseException:
            signal_group(child, signal.SIGKILL)
            child.wait()
            raise
        finally:
            with suppress(BrokenPipeError):
                guard.stdin.write(b"over\n")


async def _exit_status(child: Popen[bytes]) -> int:
    """Polls, which needs no thread: a command nearly always ends as its output does."""
    pause = 0.0005
    while (status := child.poll()) is None:
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.05)
    return status


def signal_group(child: Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
