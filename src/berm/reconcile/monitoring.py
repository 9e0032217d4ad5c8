"""Serves health and Prometheus metrics over HTTP. It is read-only, and tells no address, URL or error text."""

from __future__ import annotations

import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from threading import Thread
from typing import Any, get_args

from berm.diagnostics import error
from berm.reconcile.rounds import Outcome, Result


def metric(name: str, kind: str, description: str, values: float | Mapping[str, float], label: str = "") -> str:
    """One family in the text format. With `label`, `values` has a number for each of its values."""
    if isinstance(values, Mapping):
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
        samples = [f'{name}{{{label}="{text.translate(escapes)}"}} {value}' for text, value in values.items()]
    else:
        samples = [f"{name} {values}"]
    return "\n".join([f"# HELP {name} {description}", f"# TYPE {name} {kind}", *samples, ""])


class Statistics:
    def __init__(self) -> None:
        self._rounds = Counter(dict.fromkeys(get_args(Result), 0))
        self._last: Outcome | None = None
        self._seconds = 0.0
        self._last_success = 0.0

    def add(self, outcome: Outcome, seconds: float) -> None:
        self._rounds[outcome.result] += 1
        self._last, self._seconds = outcome, seconds
        if outcome.result in ("in sync", "applied"):
            self._last_success = time.time()

    def is_ready(self) -> bool:
        return self._last is not None and not self._last.failed

    def text(self) -> str:
        last = self._last or Outcome()
        gauges = {
            "round_seconds": ("How long the last round took.", round(self._seconds, 3)),
            "last_success_timestamp_seconds": ("When everything was last in sync.", round(self._last_success)),
            "drifted_objects": ("Objects that the last round found drifted.", len(last.drifted)),
            "unchecked_objects": ("Objects that it could not check.", len(last.unchecked)),
            "waiting": ("1 while a plan waits for approval.", int(last.result == "waiting")),
            "suspended": ("1 while suspended.", int(last.result == "suspended")),
        }
        revisions = {last.revision: 1} if last.revision else {}
        return "".join(
            [
                metric("berm_reconcile_rounds_total", "counter", "Rounds, by result.", dict(self._rounds), "result"),
                metric("berm_reconcile_revision_info", "gauge", "The last round's revision.", revisions, "revision"),
                *(metric(f"berm_reconcile_{name}", "gauge", *gauge) for name, gauge in gauges.items()),
            ]
        )


@contextmanager
def serving(address: str, is_ready: Callable[[], bool], metrics: Callable[[], str]) -> Iterator[str]:
    """Gives the URL, or with the address "off", nothing. An address with no host is on loopback."""
    if address == "off":
        yield ""
        return
    host, _, port = address.rpartition(":")
    host = host or "127.0.0.1"

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            pages: dict[str, Callable[[], tuple[int, str]]] = {
                "/healthz": lambda: (200, "ok\n"),
                "/readyz": lambda: (200, "ok\n") if is_ready() else (503, "not ready\n"),
                "/metrics": lambda: (200, metrics()),
            }
            status, text = pages.get(self.path.partition("?")[0], lambda: (404, "not found\n"))()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_bind = TCPServer.server_bind  # Without HTTPServer's reverse lookup, which can take seconds.

    try:
        server = Server((host.strip("[]"), int(port)), Handler)
    except (OSError, ValueError, OverflowError) as cause:
        reason = cause.strerror if isinstance(cause, OSError) else "it is not [HOST:]PORT"
        raise error("Cannot serve metrics", f'Cannot listen on "{address}": {reason}. Change -listen.') from None
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}"
        finally:
            server.shutdown()
