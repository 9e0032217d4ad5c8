"""A machine that is logged in to: copies files to it, and runs scripts on it.

Files go by the SCP protocol, as with the peers, so a host that works for them needs nothing more.
"""

from __future__ import annotations

import asyncio
import io
import os
import re
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import BinaryIO

import asyncssh

from berm.providers.provisioners.connection import Route
from berm.providers.provisioners.dialing import dialled
from berm.providers.provisioners.transcript import Transcript

_CLEANUP_SECONDS = 5.0
_NO_ECHO = {asyncssh.PTY_ECHO: 0}


@asynccontextmanager
async def logged_in(route: Route, output: Callable[[str], None]) -> AsyncIterator[Machine]:
    """Whatever fails after the login, here or there, is an `OSError`."""
    async with dialled(route, output) as connection:
        try:
            yield Machine(connection, route.windows)
        except asyncssh.Error as cause:
            raise ConnectionError(cause.reason) from cause


class Machine:
    def __init__(self, connection: asyncssh.SSHClientConnection, windows: bool) -> None:
        self._connection = connection
        self._windows = windows

    @asynccontextmanager
    async def upload(self, destination: str, options: str = "") -> AsyncIterator[Upload]:
        """What is sent goes into `destination` if that is a directory, and otherwise becomes it."""
        command = f"scp -{options}t -- {self._word(destination)}"
        process: asyncssh.SSHClientProcess[bytes] = await self._connection.create_process(command, encoding=None)
        try:
            upload = Upload(process)
            await upload.accepted()
            yield upload
            process.stdin.write_eof()
            await process.wait_closed()
        finally:
            process.close()

    async def run_script(self, path: str, script: bytes, transcript: Transcript) -> int | None:
        """Gives the exit status, negative for a signal, or None if the connection ended first."""
        await self._write_script(path, script)
        try:
            # A terminal lets sudo ask, and hangs up on the script if Berm dies.
            process: asyncssh.SSHClientProcess[bytes] = await self._connection.create_process(
                self._word(path),
                encoding=None,
                stderr=asyncssh.STDOUT,
                term_type=None if self._windows else "xterm",
                term_size=(80, 40),
                term_modes=_NO_ECHO,
            )
            try:
                with suppress(asyncssh.DisconnectError):
                    await transcript.follow(process.stdout)
                await process.wait_closed()
                return process.returncode
            except asyncio.CancelledError:
                with suppress(OSError):
                    process.terminate()
                raise
            finally:
                process.close()
        finally:
            await self._forget_script(path)

    async def _write_script(self, path: str, script: bytes) -> None:
        async with self.upload(path, "p") as upload:
            await upload.file("script", io.BytesIO(script), 0o700)

    async def _forget_script(self, path: str) -> None:
        """A script can hold secrets. It can also have restarted the machine, so failing here is no error."""
        with suppress(OSError, asyncssh.Error):
            async with asyncio.timeout(_CLEANUP_SECONDS):
                if self._windows:
                    await self._write_script(path, b"")
                else:
                    await self._connection.run(f"rm -f -- {self._word(path)}", encoding=None)

    def _word(self, path: str) -> str:
        if not self._windows:
            return shlex.quote(path)
        # The shell may be cmd or PowerShell, and no quoting hides these from both.
        if re.search(r'["%$`\r\n]', path):
            raise OSError('a path on Windows cannot hold ", %, $, ` or a line break')
        path = path.replace("\\", "/")
        return path if re.fullmatch(r"[\w:/.-]+", path) else f'"{path}"'


class Upload:
    """The sending side of SCP: each record is a line, which the receiver accepts with a zero byte."""

    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._process = process

    async def accepted(self) -> None:
        answer = await self._process.stdout.read(1)
        if answer == b"\0":
            return
        if answer:
            complaint = answer.strip(b"\1\2") + await self._process.stdout.readline()
        else:
            complaint = await self._process.stderr.read() or b"scp ended early"
        raise OSError(complaint.decode(errors="replace").strip())

    async def file(self, name: str, content: BinaryIO, mode: int = 0o644) -> None:
        remaining = content.seek(0, os.SEEK_END)
        content.seek(0)
        await self._announce(f"C{mode:04o} {remaining}", name)
        while remaining:
            chunk = content.read(min(remaining, 1 << 18))
            if not chunk:
                raise OSError(f"{name} shrank while it was being sent")
            remaining -= len(chunk)
            self._process.stdin.write(chunk)
            await self._process.stdin.drain()
        await self._send(b"\0")

    async def path(self, path: str) -> None:
        """A file, or a directory with all that is in it. Links are followed."""
        name = os.path.basename(os.path.abspath(path))
        if os.path.isdir(path):
            await self._announce("D0755 0", name)
            await self.entries(path)
            await self._send(b"E\n")
        elif os.path.isfile(path):
            with open(path, "rb") as content:
                await self.file(name, content)
        else:
            raise OSError(f"{path} is neither a file nor a directory")

    async def entries(self, directory: str) -> None:
        for name in sorted(os.listdir(directory)):
            await self.path(os.path.join(directory, name))

    async def _announce(self, header: str, name: str) -> None:
        if "\n" in name:
            raise OSError(f"the name {name!r} holds a line break, which SCP cannot carry")
        await self._send(os.fsencode(f"{header} {name}\n"))

    async def _send(self, record: bytes) -> None:
        self._process.stdin.write(record)
        await self.accepted()
