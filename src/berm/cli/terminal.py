"""The process's standard streams: text out, answers in. A reader that has gone away is not an error."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO


class Terminal:
    def __init__(self, environment: Mapping[str, str], no_color: bool) -> None:
        is_dumb = environment.get("TERM") == "dumb"
        self._allows_color = not (no_color or is_dumb or environment.get("NO_COLOR"))
        self.is_live = sys.stdout.isatty() and not is_dumb
        self.color = self._allows_color and self.is_live

    @property
    def error_color(self) -> bool:
        return self._allows_color and sys.stderr.isatty()

    def write(self, text: str | bytes) -> None:
        _write(sys.stdout, text)

    def line(self, text: str = "") -> None:
        self.write(f"{text}\n")

    def success(self, text: str) -> None:
        self.line(f"\x1b[1;32m{text}\x1b[0m" if self.color else text)

    def write_error(self, text: str) -> None:
        _write(sys.stderr, text)

    def ask(self, question: str, explanation: str, secret: bool = False) -> str:
        """Raises `EOFError` if the input has ended."""
        bold, reset = ("\x1b[1m", "\x1b[0m") if self.color else ("", "")
        indented = "".join(f"  {line}\n" for line in explanation.splitlines())
        self.write(f"{bold}{question}{reset}\n{indented}{chr(10) if indented else ''}  {bold}Enter a value:{reset} ")
        if secret and sys.stdin.isatty():
            from getpass import getpass

            answer = getpass("") + "\n"
        else:
            answer = sys.stdin.readline()
        self.line()
        if not answer:
            raise EOFError
        return answer.rstrip("\r\n")


def _write(stream: TextIO, text: str | bytes) -> None:
    try:
        stream.flush()
        stream.buffer.write(text if isinstance(text, bytes) else text.encode(errors="backslashreplace"))
        stream.buffer.flush()
    except OSError as cause:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(cause, BrokenPipeError):
            from berm.diagnostics import error

            raise error("Failed to write the output", f"{cause.strerror}.") from cause
