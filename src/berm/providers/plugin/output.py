"""What a provider writes to its standard error.

Its log lines can hold secrets, so they are dropped unless the user asked for them with `TF_LOG`. Only a crash report,
and messages of a few known shapes, are kept.
"""

from __future__ import annotations

from collections.abc import Mapping

from berm.providers.plugin.activity import Activity

_SDK_LOGS = ("TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_FRAMEWORK", "TF_LOG_SDK_HELPER_SCHEMA", "TF_LOG_SDK_MUX")
_REPORTING = ("aws",)
"""Providers whose log `Activity` can read. Next to a call to a cloud, writing it costs little."""
_CRASH_OPENINGS = (b"panic: ", b"fatal error: ")
_MAX_REPORT_LINES = 40
_MAX_REPORT_WIDTH = 300
_MAX_LINE = 1 << 20


def _logs_wanted(environment: Mapping[str, str]) -> bool:
    return (environment.get("TF_LOG_PROVIDER") or environment.get("TF_LOG") or "off").lower() != "off"


def log_settings(name: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Variables that stop a provider from writing logs that nobody reads, which is half its work on a quick call."""
    if _logs_wanted(environment):
        return {}
    own = {f"TF_LOG_PROVIDER_{name.upper().replace('-', '_')}": "debug" if name in _REPORTING else "off"}
    return dict.fromkeys(_SDK_LOGS, "off") | own


class Output:
    def __init__(self, name: str, environment: Mapping[str, str]) -> None:
        self.activity = Activity()
        self._name = name
        self._forwarding = _logs_wanted(environment)
        self._unfinished = b""
        self._start_up: list[bytes] = []
        self._crash: list[bytes] = []

    def feed(self, chunk: bytes, starting: bool) -> None:
        """While `starting`, the provider has been told nothing, so whatever it says may be shown."""
        *lines, rest = (self._unfinished + chunk).split(b"\n")
        self._unfinished = rest[:_MAX_LINE]
        for line in filter(None, lines):
            self.forward(line)
            if line.startswith(b"{"):
                self.activity.note(line)
            elif starting:
                self._start_up = [*self._start_up[1 - _MAX_REPORT_LINES :], line]
            elif line.startswith(_CRASH_OPENINGS):
                self._crash = [line]
            elif 0 < len(self._crash) < _MAX_REPORT_LINES and _is_stack_line(line):
                self._crash.append(line)

    def forward(self, line: bytes) -> None:
        if self._forwarding:
            import logging

            logging.getLogger("berm.provider").debug("%s: %s", self._name, line.decode(errors="replace").rstrip())

    def report(self) -> str:
        """What the provider said as it failed, if that is safe to show."""
        lines = self._crash or self._start_up
        return "\n".join(line[:_MAX_REPORT_WIDTH].decode(errors="replace") for line in lines)


def _is_stack_line(line: bytes) -> bool:
    """Other threads go on logging while a panic is printed."""
    is_call = line.endswith(b")") and b" " not in line.partition(b"(")[0]
    is_place = line.startswith(b"\t") and b".go:" in line
    return is_call or is_place or line.startswith((b"goroutine ", b"[signal ", b"created by "))
