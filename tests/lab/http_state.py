"""A server for the http backend, written from that backend's documentation. Like GitLab, it checks lock ids."""

import base64
import hashlib
import json

from tests.lab.web_server import WebServer


class StateServer(WebServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.state = None
        self.lock = None
        self.settings = {"address": f"{self.url}/state"} | dict.fromkeys(
            ("lock_address", "unlock_address"), f"{self.url}/lock"
        )

    def answer(self, request):
        if (
            request.body
            and request.headers["Content-MD5"] != base64.b64encode(hashlib.md5(request.body).digest()).decode()
        ):
            return 400, b""
        held = self.lock["ID"] if self.lock else None
        match request.path, request.method:
            case "/state", "GET":
                return (200, self.state) if self.state else (404, b"")
            case "/state", "POST" | "PUT":
                if request.query.get("ID") != held:
                    return 409, self.lock or {}
                self.state = request.body
            case "/lock", "LOCK" | "POST":
                if self.lock:
                    return 423, self.lock
                self.lock = json.loads(request.body)
            case "/lock", "UNLOCK" | "DELETE":
                if self.lock and request.body and json.loads(request.body)["ID"] != held:
                    return 409, self.lock
                self.lock = None
            case _:
                return 405, b""
        return 200, b""
