"""Runs a task's local command, showing its output with the secrets hidden."""

from __future__ import annotations

import os
import selectors
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired

from berm.diagnostics import SourceFile, error
from berm.providers.provisioners.local_exec import GRACE_SECONDS, guarded, signal_group

MAX_RESULT_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.5
"""How long output is still read after the command has ended, in case it left something in the background."""


def run_command(
    arguments: Sequence[str],
    directory: str,
    environment: Mapping[str, str],
    say: Callable[[str], None],
    must_end: Callable[[], bool],
    *,
    captures: bool,
) -> str:
    """With `captures`, the standard output is not shown but returned, without its final line breaks."""
    if any("\0" in each for each in (*arguments, *environment.values())):
        raise error("Command failed", "An argument or an environment variable holds a NUL character.")
    if must_end():
        raise error("Command stopped", "It was not started.")
    try:
        with guarded(list(arguments), directory, environment, PIPE) as child:
            assert child.stdout and child.stderr
            with child.stdout, child.stderr:
                result = _follow(child, say, must_end, captures)
    except OSError as cause:
        raise error("Command failed", f"It could not be started: {cause.strerror}.") from None
    if status := child.returncode:
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise error("Command failed", f"It {ending}. Its output is above.")
    return SourceFile.decode("The command's output", result).text.rstrip("\r\n")


def _follow(child: Popen[bytes], say: Callable[[str], None], must_end: Callable[[], bool], captures: bool) -> bytes:
    assert child.stdout and child.stderr
    result, ended = bytearray(), 0.0
    with selectors.DefaultSelector() as streams:
        streams.register(child.stdout, selectors.EVENT_READ, result if captures else bytearray())
        streams.register(child.stderr, selectors.EVENT_READ, bytearray())
        while child.poll() is None or streams.get_map():
            if child.returncode is not None:
                ended = ended or time.monotonic()
            elif must_end():
                signal_group(child, signal.SIGTERM)
                _wait(child, GRACE_SECONDS)
                raise error("Command stopped", "It was ended before it had finished.")
            ready = streams.select(_POLL_SECONDS if streams.get_map() else 0)
            if ended and time.monotonic() - ended > _DRAIN_SECONDS * (10 if ready else 1):
                break
            if not streams.get_map():
                _wait(child, _POLL_SECONDS)
            for key, _ in ready:
                chunk = os.read(key.fd, _CHUNK_BYTES)
                key.data.extend(chunk)
                if not chunk:
                    streams.unregister(key.fileobj)
                if key.data is not result:
                    _say_lines(key.data, say, is_last=not chunk)
            if len(result) > MAX_RESULT_BYTES:
                raise error("Result too large", "A command can pipe 1 MB. Write a file, and pipe its name.")
    return bytes(result)


def _say_lines(pending: bytearray, say: Callable[[str], None], is_last: bool) -> None:
    end = len(pending) if is_last or len(pending) > MAX_RESULT_BYTES else pending.rfind(b"\n") + 1
    for line in pending[:end].splitlines():
        say(line.decode(errors="replace"))
    del pending[:end]


def _wait(child: Popen[bytes], seconds: float) -> None:
    with suppress(TimeoutExpired):
        child.wait(seconds)
