"""One run of one command: its arguments, its terminal, and the workspace that its flags describe."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

from berm.cli.flags import Arguments, usage_error
from berm.cli.terminal import Terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from berm.cli.views import View
    from berm.providers.plugin.launch import Launcher
    from berm.workspace.options import Options
    from berm.workspace.workspace import Workspace


class Call:
    def __init__(self, environment: Mapping[str, str], terminal: Terminal) -> None:
        self.environment = environment
        self.terminal = terminal
        self.started_in = ""
        """Where the user was, if `-chdir` has led elsewhere."""
        self.flags = Arguments((), (), "")
        self.launcher: Launcher | None = None
        self.on_interrupt: Callable[[], bool] | None = None
        """Stands in for `interrupt`, in a command that makes its own workspaces."""
        self._workspace: Workspace | None = None

    @property
    def operands(self) -> list[str]:
        return self.flags.operands

    @cached_property
    def view(self) -> View:
        from berm.cli.views import TextView

        switches = (self.flags.get(name, False) for name in ("concise", "compact-warnings", "show-sensitive"))
        return TextView(self.terminal, *switches)

    def stream_json(self) -> None:
        """If `-json` was given, make everything from here on, errors included, a stream of JSON messages."""
        if self.flags["json"]:
            from berm.cli.views import JsonView

            self.view = JsonView()

    @property
    def may_ask(self) -> bool:
        allowed = self.environment.get("TF_INPUT", "").lower() not in ("0", "f", "false")
        return allowed and self.flags.get("input", True) and not self.flags.get("json")

    def confirm(self, question: str, explanation: str, instead: str) -> bool:
        """`instead` is the flag that answers for a script."""
        try:
            if self.may_ask:
                explanation += "\nOnly 'yes' will be accepted to approve."
                return self.terminal.ask(question, explanation).strip() == "yes"
        except EOFError:
            pass
        raise usage_error("No approval", f"This needs approval, and there is no input. Pass {instead} to give it.")

    def options(self, **chosen: Any) -> Options:
        from berm.cli.shared_flags import SELECTIONS
        from berm.workspace.options import Options

        flags = self.flags
        given = dict(flags.given)
        names = {
            "parallelism": "parallelism",
            "lock": "lock",
            "lock-timeout": "lock_timeout",
            "state": "state_path",
            "state-out": "state_out_path",
            "backup": "backup_path",
            "test-directory": "test_directory",
        }
        options: dict[str, Any] = {field: given[flag] for flag, field in names.items() if flag in given} | {
            "variable_arguments": [pair for pair in flags.given if pair[0] in ("var", "var-file")],
            "settings": {
                name.replace("-", "_"): given[name] for name in ("rollback", "allow-data-loss") if name in given
            },
            "selections": {flag.name: given[flag.name] for flag in SELECTIONS if flag.name in given},
            "working_directory": self.started_in,
        }
        return Options(**options | chosen)

    def workspace(self, *, quiet: bool = False, **chosen: Any) -> Workspace:
        """`chosen` are `Options` that win over the flags, and `quiet` shows no progress. `close` closes it."""
        from berm.workspace.options import Interface
        from berm.workspace.workspace import Workspace

        view = self.view
        ask = self.terminal.ask if self.may_ask else None
        interface = Interface(
            listener=view.progress, running=view.progress, say=view.say, ask=ask, is_attended=os.isatty(0)
        )
        if quiet:
            interface = Interface(ask=ask)
        self._workspace = Workspace(
            os.getcwd(), self.options(**chosen), interface, environment=self.environment, launcher=self.launcher
        )
        return self._workspace

    def interrupt(self) -> bool:
        """False if nothing is running that would have to be wound down."""
        if self.on_interrupt:
            return self.on_interrupt()
        return self._workspace is not None and self._workspace.interrupt()

    def notify(self, message: str, *, is_last: bool) -> None:
        """May be called from a signal handler."""
        above_progress = getattr(self.__dict__.get("view"), "notify", None)
        if not (above_progress and above_progress(message, is_last=is_last)):
            with suppress(OSError):
                # Not through a buffer, which the interrupted code may be in the middle of using.
                os.write(2, f"\n{message}\n".encode())

    def close(self) -> None:
        try:
            if self._workspace:
                self._workspace.close()
        finally:
            if self.launcher:
                self.launcher.close()
