"""Service discovery: where a host's registries and its login are."""

from __future__ import annotations

import threading
from typing import Any

from berm.diagnostics import error
from berm.install.cli_config import CliConfig
from berm.install.credentials import Credentials
from berm.install.session import Unreachable
from berm.install.web import Refused, Reply, Web, bearer, invalid_response, resolve


class Discovery:
    def __init__(self, web: Web, config: CliConfig, credentials: Credentials) -> None:
        self.web = web
        self._credentials = credentials
        self._documents = {host: (_well_known(host), services) for host, services in config.hosts.items()}
        self._unreachable: dict[str, Unreachable] = {}
        self._lookup = threading.Lock()

    def offers(self, host: str, name: str) -> bool:
        return name in self._document(host)[1]

    def service(self, host: str, name: str) -> tuple[str, Any]:
        """The URL that relative references start from, and the service's entry."""
        base, services = self._document(host)
        if name not in services:
            raise error("Service not offered", f'The host {host} does not offer "{name}". Check the host name.')
        return base, services[name]

    def ask(self, host: str, service: str, path: str) -> Reply | None:
        """Request a path under one of the host's services, with the host's token. None if there is no such thing."""
        base, reference = self.service(host, service)
        if not isinstance(reference, str):
            raise invalid_response(base, f'"{service}" is not a URL')
        url = f"{resolve(base, reference).rstrip('/')}/{path}"
        try:
            return self.web.find(url, bearer(self._credentials.token(host)))
        except Refused as refusal:
            if refusal.status not in (401, 403):
                raise
            variable = "TF_TOKEN_" + host.replace("-", "__").replace(".", "_")
            detail = f'{host} answered {refusal.status} for {path}. Run "berm login {host}", or set {variable}.'
            raise error("Registry refused access", detail) from None

    def _document(self, host: str) -> tuple[str, dict[str, Any]]:
        """A host that cannot be reached is waited for once, however many modules and providers come from it."""
        with self._lookup:
            if host in self._unreachable:
                raise Unreachable(*self._unreachable[host].diagnostics)
            if host not in self._documents:
                try:
                    reply = self.web.find(_well_known(host), bearer(self._credentials.token(host)))
                except Unreachable as failure:
                    self._unreachable[host] = failure
                    raise
                self._documents[host] = (reply.url, reply.decode(dict[str, Any])) if reply else ("", {})
            return self._documents[host]


def _well_known(host: str) -> str:
    return f"https://{host}/.well-known/terraform.json"
