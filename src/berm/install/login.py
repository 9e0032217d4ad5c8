"""`login` and `logout`: obtains a host's API token by OAuth (`login.v1`) with PKCE, and keeps it."""

from __future__ import annotations

import hashlib
import re
import secrets
import time
import webbrowser
from base64 import urlsafe_b64encode
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode

import msgspec

from berm.diagnostics import error
from berm.install.cli_config import CliConfig
from berm.install.credentials import Credentials
from berm.install.hosts import normalize_host
from berm.install.session import Progress, Session, silent
from berm.install.web import invalid_response, resolve

WAIT_SECONDS = 600
_POLL_SECONDS = 1
_ANY_PORT = (1024, 65535)


class _Client(msgspec.Struct):
    client: str
    authz: str
    token: str
    grant_types: list[str] = msgspec.field(default_factory=lambda: ["authz_code"])
    ports: tuple[int, int] = _ANY_PORT
    scopes: list[str] = []


class _Grant(msgspec.Struct):
    access_token: str


def login(
    hostname: str,
    cli_config: CliConfig,
    *,
    ask_token: Callable[[str], str] | None = None,
    open_browser: Callable[[str], object] = webbrowser.open,
    progress: Progress = silent,
) -> str:
    """Returns where the token was stored. `ask_token` prompts, without echo, where tokens are made by hand."""
    host = _valid_host(hostname)
    with Session(cli_config, progress) as session:
        session.credentials.file_for(host)
        if ask_token and not session.discovery.offers(host, "login.v1") and session.discovery.offers(host, "tfe.v2"):
            page = f"https://{host}/app/settings/tokens"
            progress(f"Make a token at {page}")
            open_browser(page)
            token = ask_token(f"Token for {host}: ").strip()
        else:
            token = _authorize(session, host, open_browser)
        if not token:
            raise error("Login failed", "No token was given, and nothing was stored.")
        return session.credentials.store(host, token)


def logout(hostname: str, cli_config: CliConfig) -> bool:
    """False if no token was stored. The host is not told, so the token itself stays valid."""
    return Credentials(cli_config).forget(_valid_host(hostname))


def _valid_host(hostname: str) -> str:
    host = normalize_host(hostname)
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*(:\d{1,5})?", host):
        raise error("Invalid hostname", "Give only the host's name, such as registry.example.com.")
    return host


def _authorize(session: Session, host: str, open_browser: Callable[[str], object]) -> str:
    base, service = session.discovery.service(host, "login.v1")
    try:
        client = msgspec.convert(service, _Client)
    except msgspec.ValidationError as cause:
        raise invalid_response(base, f"in login.v1: {cause}") from None
    authorization_url, token_url = resolve(base, client.authz), resolve(base, client.token)
    if "authz_code" not in client.grant_types:
        raise invalid_response(base, "login.v1 does not allow the authz_code grant")
    if not (authorization_url.startswith("https://") and token_url.startswith("https://")):
        raise invalid_response(base, "login.v1 must use HTTPS")
    verifier = secrets.token_urlsafe(64)
    with _listen(client.ports) as server:
        shared = {"client_id": client.client, "redirect_uri": f"http://localhost:{server.server_port}/login"}
        query = shared | {
            "response_type": "code",
            "state": server.state,
            "code_challenge": urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        if client.scopes:
            query["scope"] = " ".join(client.scopes)
        url = f"{authorization_url}{'&' if '?' in authorization_url else '?'}{urlencode(query)}"
        session.progress(f"If no browser opens, visit this address to log in to {host}:\n  {url}")
        open_browser(url)
        code = server.wait_for_code()
    form = shared | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    return session.web.post(token_url, form).decode(_Grant).access_token


def _listen(ports: tuple[int, int]) -> _RedirectServer:
    for port in [0] if ports == _ANY_PORT else range(max(ports[0], _ANY_PORT[0]), min(ports[1], _ANY_PORT[1]) + 1):
        try:
            return _RedirectServer(port)
        except OSError:
            continue
    raise error("Login failed", f"The host needs one of the local ports {ports[0]} to {ports[1]}, and none is free.")


class _RedirectServer(HTTPServer):
    """Receives the browser when the host sends it back."""

    timeout = _POLL_SECONDS

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _RedirectHandler)
        self.state = secrets.token_urlsafe(32)
        self.answer: dict[str, str] = {}

    def wait_for_code(self) -> str:
        deadline = time.monotonic() + WAIT_SECONDS
        while not self.answer:
            if time.monotonic() > deadline:
                raise error(
                    "Login failed", f"The browser did not come back in {WAIT_SECONDS // 60} minutes. Try again."
                )
            self.handle_request()
        if not self.answer.get("code"):
            reason = self.answer.get("error_description") or self.answer.get("error", "no reason")
            raise error("Login failed", f"The host refused, giving {reason!r}.")
        return self.answer["code"]


class _RedirectHandler(BaseHTTPRequestHandler):
    server: _RedirectServer
    # Browsers open spare connections and send nothing on them.
    timeout = _POLL_SECONDS

    def do_GET(self) -> None:
        query = dict(parse_qsl(self.path.partition("?")[2]))
        if not secrets.compare_digest(query.get("state", "").encode(), self.server.state.encode()):
            self.send_error(400, "This request does not belong to the login in progress")
            return
        self.server.answer = query
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(b"You can close this page and return to the terminal.\n")

    def log_message(self, format: str, *arguments: Any) -> None:
        """The request line holds the authorization code."""
