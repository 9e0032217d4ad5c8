"""gRPC calls to one provider process, and what to tell the user when the process lets them down."""

from __future__ import annotations

import asyncio
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from berm.diagnostics import BermError, Diagnostic, error
from berm.model.providers import ProviderLost
from berm.providers.plugin.launch import Process
from berm.providers.plugin.protocol import VERSIONS, describe_call, messages
from berm.providers.plugin.wire import Fields, Message

# gRPC reads these as it loads. Without them it logs to stderr, and runs handlers around every fork.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc

_MAX_MESSAGE = 256 << 20
_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.max_send_message_length", _MAX_MESSAGE),
    ("grpc.max_receive_message_length", _MAX_MESSAGE),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # A change must never be sent twice.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
    ("grpc.enable_channelz", 0),
    ("grpc.census", 0),
    ("grpc.minimal_stack", 1),
)
_SHUTDOWN_SECONDS = 0.1
_LAST_WORDS_SECONDS = 2.0
"""How long a dying provider gets to finish its crash report."""


class Unimplemented(BermError):
    """The provider does not have this call, so nothing was done."""


class Connection:
    """Belongs to the event loop of its first asynchronous call."""

    def __init__(self, process: Process) -> None:
        """The process must have greeted, or failed to."""
        self.process = process
        self.asked_for_schema = False
        self._closing = False
        self._stray_socket = ""
        self.version, self._target = self._read_greeting()
        self._channel: Any = None
        self._blocking_channel: Any = None
        self._printing: asyncio.Task[None] | None = None
        self._calls: dict[str, tuple[Any, Message, Message]] = {}

    @classmethod
    async def open(cls, process: Process) -> Connection:
        loop = asyncio.get_running_loop()
        greeted = asyncio.Event()
        process.on_greeting(lambda: loop.call_soon_threadsafe(greeted.set))
        try:
            await greeted.wait()
        finally:
            process.on_greeting(None)
        return cls(process)

    @classmethod
    def open_blocking(cls, process: Process) -> Connection:
        greeted = threading.Event()
        process.on_greeting(greeted.set)
        greeted.wait()
        return cls(process)

    def _read_greeting(self) -> tuple[int, str]:
        match self.process.greeting.split("|"):
            case ["1", version, _, _, *_] if version not in map(str, VERSIONS):
                problem = f"speaks plugin protocol {version}, and Berm speaks 5 and 6"
            case ["1", version, "unix", path, "grpc", *_]:
                self._protect(path)
                return int(version), f"unix:{path.replace('%', '%25').replace('?', '%3F').replace('#', '%23')}"
            case ["1", version, "tcp", address, "grpc", *_]:
                host, _, port = address.rpartition(":")
                if host in ("127.0.0.1", "localhost", "[::1]") and port.isdecimal():
                    return int(version), f"ipv6:{address}" if host == "[::1]" else f"ipv4:127.0.0.1:{port}"
                problem = f"listens on {address}, which is not a loopback address"
            case _:
                printed = f"printed {self.process.greeting[:200]!r} in place of a plugin handshake"
                problem = self.process.problem or printed
        self.process.close()
        raise error(
            "Failed to start provider",
            f"{self.process.executable} {problem}{self._ending()}. Check that it is a provider built for this system; "
            f'"berm init" installs it again if you remove it.{self._last_words()}',
        )

    def _protect(self, path: str) -> None:
        """Older providers ignore the private directory that they are given for their socket."""
        with suppress(OSError):
            if not self.process.owns(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
                os.chmod(path, 0o600)
                self._stray_socket = path

    @property
    def alive(self) -> bool:
        return not (self._closing or self.process.closed)

    def _connected(self) -> Any:
        if self._channel is None:
            self._channel = grpc.aio.insecure_channel(self._target, _OPTIONS)
            self._printing = asyncio.create_task(self._drain_printing())
        return self._channel

    async def _drain_printing(self) -> None:
        """Once serving, a provider sends what it prints over this stream, and hangs if nobody takes it."""
        printed = messages(self.version)["Printed"]
        with suppress(grpc.RpcError, grpc.aio.UsageError, ValueError):
            async for data in self._channel.unary_stream("/plugin.GRPCStdio/StreamStdio")(b""):
                self.process.output.forward(printed.decode(data).get("text", b""))

    async def call(self, name: str, fields: Fields) -> Fields:
        """Raises `ProviderLost` or `Unimplemented`."""
        try:
            if name not in self._calls:
                method, request, reply = describe_call(self.version, name)
                self._calls[name] = (self._connected().unary_unary(method), request, reply)
            send, request, reply = self._calls[name]
            return self._decode(name, reply, await send(request.encode(fields)))
        except (grpc.RpcError, grpc.aio.UsageError, asyncio.CancelledError) as cause:
            raise await self._awaited_failure(name, cause) from None

    async def stream(self, name: str, fields: Fields, receive: Callable[[Fields], None]) -> None:
        method, request, reply = describe_call(self.version, name)
        try:
            async for data in self._connected().unary_stream(method)(request.encode(fields)):
                receive(self._decode(name, reply, data))
        except (grpc.RpcError, grpc.aio.UsageError, asyncio.CancelledError) as cause:
            raise await self._awaited_failure(name, cause) from None

    def call_blocking(self, name: str, fields: Fields) -> Fields:
        method, request, reply = describe_call(self.version, name)
        if self._blocking_channel is None:
            self._blocking_channel = grpc.insecure_channel(self._target, _OPTIONS)
        try:
            return self._decode(name, reply, self._blocking_channel.unary_unary(method)(request.encode(fields)))
        except grpc.RpcError as cause:
            if _is_disconnection(cause):
                self.process.ended.wait(_LAST_WORDS_SECONDS)
            raise self._failure(name, cause) from None

    def _decode(self, name: str, reply: Message, data: bytes) -> Fields:
        try:
            return reply.decode(data)
        except ValueError as cause:
            raise self._lost("Provider sent an invalid reply", f"answered {name}, but {cause}") from None

    async def _awaited_failure(self, name: str, cause: BaseException) -> BaseException:
        # Closing a channel cancels its calls, which must not look as if their tasks had been cancelled.
        task = asyncio.current_task()
        if isinstance(cause, asyncio.CancelledError) and (self.alive or (task and task.cancelling())):
            return cause
        if _is_disconnection(cause) and not self.process.ended.is_set():
            await asyncio.to_thread(self.process.ended.wait, _LAST_WORDS_SECONDS)
        return self._failure(name, cause)

    def _failure(self, name: str, cause: Any) -> BermError:
        code = cause.code() if isinstance(cause, grpc.RpcError) else None
        if code is grpc.StatusCode.UNIMPLEMENTED:
            detail = f'The provider "{self.process.name}" does not have the call {name}. A newer version may have it.'
            return Unimplemented(Diagnostic("Provider does not support this operation", detail))
        if code is None or not self.alive or self.process.ended.is_set():
            return self._lost("Plugin did not respond", f"ended{self._ending()} before it answered {name}")
        return self._lost("Plugin error", f"failed in {name}: {cause.details()}")

    def _lost(self, summary: str, what_happened: str) -> ProviderLost:
        detail = f'The provider "{self.process.name}" {what_happened}. Run with TF_LOG=debug to see its log.'
        return ProviderLost(Diagnostic(summary, detail + self._last_words()))

    def _ending(self) -> str:
        status = self.process.exit_status
        return "" if status is None else f" (signal {-status})" if status < 0 else f" (exit code {status})"

    def _last_words(self) -> str:
        report = self.process.output.report()
        return f"\n\nIt said:\n{report}" if report else ""

    async def close(self) -> None:
        """Calls that are still running raise `ProviderLost`."""
        printing, self._printing = self._printing, None
        self._closing = True
        try:
            if printing and not self.process.closed:
                # Killing alone would do, but a large process takes a while to let go of its socket.
                with suppress(grpc.RpcError):
                    await self._channel.unary_unary("/plugin.GRPCController/Shutdown")(b"", timeout=_SHUTDOWN_SECONDS)
        finally:
            self.process.close()
            if self._stray_socket:
                with suppress(OSError):
                    os.unlink(self._stray_socket)
                self._stray_socket = ""
            if self._blocking_channel is not None:
                self._blocking_channel.close()
        if printing:
            # If the stream were cancelled, gRPC would report its end later, to an event loop that may be gone.
            await asyncio.wait([printing], timeout=_LAST_WORDS_SECONDS)
            await self._channel.close()


def _is_disconnection(cause: Any) -> bool:
    return isinstance(cause, grpc.RpcError) and cause.code() is grpc.StatusCode.UNAVAILABLE
