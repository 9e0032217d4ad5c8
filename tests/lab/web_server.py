"""A loopback HTTP server inside the test process, whose replies come from one method, and which can misbehave."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.lab.servers import LOOPBACK

LOSE_REPLY = object()
"""From `interfere`: carry the request out, and hang up instead of answering."""


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


class WebServer:
    """`answer(request)` returns `(status, body)` or `(status, body, headers)`, and runs for one request at a time."""

    def __init__(self, tls=None):
        self.requests = []
        self.interfere = lambda request: None
        """May return a reply to give instead, or `LOSE_REPLY`."""
        self.turn = threading.Lock()
        self._server = _Server((LOOPBACK, 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"{LOOPBACK}:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *failure):
        self._server.shutdown()
        self._server.server_close()

    def once(self, matches, reply):
        """Interfere with the next request that `matches`."""
        replies = [reply]
        self.interfere = lambda request: replies.pop() if replies and matches(request) else None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._handle
        raise AttributeError(name)

    def log_message(self, *arguments):
        pass

    def _handle(self):
        owner = self.server.owner
        address = urlsplit(self.path)
        request = Request(self.command, address.path, dict(parse_qsl(address.query)), self.headers, self._body())
        with owner.turn:
            owner.requests.append(request)
            interference = owner.interfere(request)
            status, body, *headers = interference if isinstance(interference, tuple) else owner.answer(request)
        if interference is LOSE_REPLY:
            self.close_connection = True
            return
        headers = headers[0] if headers else {}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                return body
