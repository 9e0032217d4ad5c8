"""Starting and ending provider processes.

Only light modules are imported here, so that providers can boot while the rest of Berm is still being imported.

Each provider runs in a process group led by a guard, a shell that waits on a pipe from Berm. However Berm ends, the
pipe closes, and the guard removes the socket and kills the group. Ctrl-C at the terminal does not reach that group.
"""

from __future__ import annotations

import os
import select
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from time import monotonic

from berm.providers.plugin.output import Output, log_settings

START_SECONDS = 60.0

_GUARD = 'trap "" HUP INT TERM TSTP TTIN TTOU; read -r _; rm -rf -- "$1"; kill -s KILL 0'
_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "6,5",
}
_OTHER_HOSTS_SETTINGS = ("PLUGIN_CLIENT_CERT", "PLUGIN_MULTIPLEX_GRPC", "PLUGIN_UNIX_SOCKET_GROUP")
"""Inherited when Berm itself was started by a plugin."""
_MAX_TEMPORARY_PATH = 60
"""A socket's whole path is limited to about 100 bytes."""
_MAX_GREETING = 4096
UTILITY_PROVIDERS = ("archive", "local", "null", "random", "time", "tls")
"""Their heaps are small, so they can collect garbage far less often than Go would, which makes calls quicker."""
_IDLE_PROVIDERS = ("null", "time")
"""They compute nothing, so more threads would only spin on the core that Berm needs."""


class Process:
    """One provider process. Starting never raises: a failure is kept in `problem`, for whoever needs the provider."""

    def __init__(self, executable: str, directory: str, environment: Mapping[str, str]) -> None:
        self.executable = executable
        self.name = os.path.basename(executable).removeprefix("terraform-provider-").partition("_")[0]
        self.output = Output(self.name, environment)
        self.greeting = ""
        """The first line that the process printed."""
        self.problem = ""
        """Why there is no greeting."""
        self.ended = threading.Event()
        self.closed = False
        self._greeted = False
        self._on_greeting: Callable[[], object] | None = None
        self._lock = threading.Lock()
        self._sockets = ""
        self._guard: Popen[bytes] | None = None
        self._child: Popen[bytes] | None = None
        try:
            self._spawn(directory, environment)
        except OSError as cause:
            self._greet(problem=f"could not be started: {cause}")
            self.close()
        threading.Thread(target=self._watch, name=f"provider {self.name}", daemon=True).start()

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def exit_status(self) -> int | None:
        """Negative for a signal."""
        return self._child.returncode if self._child else None

    def owns(self, socket: str) -> bool:
        return os.path.dirname(socket) == self._sockets

    def _spawn(self, directory: str, environment: Mapping[str, str]) -> None:
        self._sockets = _private_directory(environment)
        self._guard = Popen(
            ["/bin/sh", "-c", _GUARD, "berm-provider-guard", self._sockets],
            env={"PATH": os.pathsep.join([os.defpath, environment.get("PATH", os.defpath)])},
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            process_group=0,
        )
        inherited = {name: value for name, value in environment.items() if name not in _OTHER_HOSTS_SETTINGS}
        defaults = {"GOGC": "400" if self.name in UTILITY_PROVIDERS else "200", **log_settings(self.name, environment)}
        if self.name in _IDLE_PROVIDERS:
            defaults["GOMAXPROCS"] = "1"
        self._child = Popen(
            [self.executable],
            cwd=directory,
            env=defaults | inherited | _HANDSHAKE | {"PLUGIN_UNIX_SOCKET_DIR": self._sockets},
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            process_group=self._guard.pid,
        )

    def on_greeting(self, callback: Callable[[], object] | None) -> None:
        """Call back, from any thread, once `greeting` or `problem` is set. None withdraws the callback."""
        with self._lock:
            self._on_greeting = callback
            if callback and self._greeted:
                callback()

    def _greet(self, greeting: str = "", problem: str = "") -> None:
        with self._lock:
            if not self._greeted:
                self.greeting, self.problem, self._greeted = greeting, problem, True
                if self._on_greeting:
                    self._on_greeting()

    def _watch(self) -> None:
        if self._child:
            with self._child as child:
                assert child.stdout and child.stderr
                self._drain(child.stdout.fileno(), child.stderr.fileno())
        self.ended.set()
        self._greet(problem="ended before it was ready")
        self.close()
        if self._guard:
            self._guard.wait()  # Only now may the group's id be used again.

    def _drain(self, stdout: int, stderr: int) -> None:
        """A provider blocks when either pipe is full, so both are read for as long as it lives."""
        pipes = select.poll()
        remaining = {stdout, stderr}
        for pipe in remaining:
            pipes.register(pipe, select.POLLIN)
        deadline = monotonic() + START_SECONDS
        printed = b""
        while remaining:
            for pipe, _ in pipes.poll(None if self._greeted else max(0.0, deadline - monotonic()) * 1000):
                chunk = os.read(pipe, 1 << 16)
                if not chunk:
                    pipes.unregister(pipe)
                    remaining.remove(pipe)
                elif pipe == stderr:
                    self.output.feed(chunk, starting=not self._greeted)
                elif not self._greeted:
                    printed += chunk
                    if b"\n" in printed or len(printed) > _MAX_GREETING:
                        self._greet(printed.partition(b"\n")[0].decode(errors="replace").strip())
            if not self._greeted and monotonic() > deadline:
                self._greet(problem=f"was not ready after {START_SECONDS:g} seconds")
        self.output.feed(b"\n", starting=not self._greeted)

    def close(self) -> None:
        """Kill the provider and all that it started. Does not wait for them to go."""
        with self._lock:
            if self.closed:
                return
            self.closed = True
            if self._guard and self._guard.stdin:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._guard.stdin.close()
            if self._sockets:
                _remove_directory(self._sockets)


def _private_directory(environment: Mapping[str, str]) -> str:
    parent = environment.get("TMPDIR", "")
    if not os.path.isabs(parent) or len(os.fsencode(parent)) > _MAX_TEMPORARY_PATH or not os.access(parent, os.W_OK):
        parent = "/tmp"
    path = os.path.join(parent, f"berm-{os.urandom(6).hex()}")
    os.mkdir(path, 0o700)
    return path


def _remove_directory(path: str) -> None:
    for _ in range(3):  # A provider that is just starting can still make its socket as it dies.
        with suppress(OSError):
            for name in os.listdir(path):
                os.unlink(os.path.join(path, name))
            os.rmdir(path)
            return


class Launcher:
    """Starts providers with `directory` as their working directory, and ends every one of them on `close`."""

    def __init__(self, directory: str | os.PathLike[str], environment: Mapping[str, str]) -> None:
        self._directory = os.path.abspath(directory)
        self._environment = environment
        self._waiting: dict[str, Process] = {}
        self._started: list[Process] = []

    def prelaunch(self, executable: str | os.PathLike[str]) -> None:
        """Start a process now, for a later `take`."""
        path = os.path.realpath(executable)
        if path not in self._waiting:
            self._waiting[path] = self._start(executable)

    def take(self, executable: str | os.PathLike[str]) -> Process:
        return self._waiting.pop(os.path.realpath(executable), None) or self._start(executable)

    def _start(self, executable: str | os.PathLike[str]) -> Process:
        process = Process(os.path.abspath(executable), self._directory, self._environment)
        self._started = [*(other for other in self._started if not other.closed), process]
        return process

    def close(self) -> None:
        for process in self._started:
            process.close()
        self._started.clear()
        self._waiting.clear()
