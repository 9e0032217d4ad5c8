"""The few calls that the operator and its runs make, on the state backend's credentials and connections."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from berm.diagnostics import BermError, Diagnostic, error
from berm.store.backends.kubernetes.access import Access
from berm.store.backends.kubernetes.settings import KubernetesSettings

Document = dict[str, Any]
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
_WATCH_SECONDS = 240


class Refused(BermError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(Diagnostic("Kubernetes refused a request", f"HTTP {status}. {message}"))
        self.status = status


def path_of(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    parts = [*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ())]
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/" + "/".join(quote(p, safe="") for p in parts)


class Api:
    def __init__(self, environment: Mapping[str, str]) -> None:
        named = [os.path.abspath(path) for path in environment.get("KUBECONFIG", "").split(os.pathsep) if path]
        is_in_pod = "KUBERNETES_SERVICE_HOST" in environment and not named
        self.connection: Document = (
            {"in_cluster_config": True} if is_in_pod else {"config_paths": named or ["~/.kube/config"]}
        )
        """As settings of the kubernetes backend."""
        self._access = Access(KubernetesSettings("", **self.connection), Path.cwd(), environment)

    def call(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Document:
        """Raises `Refused` for a reply that is not a success, and `BermError` for none."""
        data = None if body is None else msgspec.json.encode(body)
        for renew in (False, True):
            web, authorization = self._access.session(renew)
            headers = {"Accept": "application/json", "Content-Type": content_type, **authorization}
            reply = web.request(method, self._access.server + path, "the Kubernetes API", headers, data)
            if reply.status != 401:
                break
        if reply.status < 300:
            return reply.decode(dict)
        message = ""
        with suppress(BermError):
            message = reply.decode(dict).get("message", "")
        raise Refused(reply.status, message)

    def call_unless(self, statuses: tuple[int, ...], method: str, path: str, body: Any = None) -> Document | None:
        """None if the reply has one of these statuses."""
        try:
            return self.call(method, path, body)
        except Refused as refusal:
            if refusal.status in statuses:
                return None
            raise

    def find(self, path: str) -> Document | None:
        return self.call_unless((404,), "GET", path)

    def listing(self, path: str, query: Mapping[str, str]) -> tuple[list[Document], str]:
        """With the version to watch from."""
        items: list[Document] = []
        page = {"limit": "500", **query}
        while True:
            reply = self.call("GET", f"{path}?{urlencode(page)}")
            items += reply.get("items") or ()
            if not reply["metadata"].get("continue"):
                return items, reply["metadata"]["resourceVersion"]
            page["continue"] = reply["metadata"]["continue"]

    def watch(self, path: str, query: Mapping[str, str], version: str) -> Iterator[tuple[str, Document]]:
        """Each event's type and object. It ends after some minutes, or when the server can no longer continue it."""
        options = {"watch": "1", "resourceVersion": version, "timeoutSeconds": str(_WATCH_SECONDS), **query}
        url = f"{self._access.server}{path}?{urlencode(options)}"
        web, authorization = self._access.session()
        timeout = urllib3.Timeout(connect=30, read=_WATCH_SECONDS + 30)
        try:
            stream = web.pool(url).request(
                "GET", url, headers=authorization, preload_content=False, retries=False, timeout=timeout
            )
            with closing(stream):
                if stream.status != 200:
                    raise Refused(stream.status, f"{path} cannot be watched.")
                for line in stream:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        return
                    yield event["type"], event["object"]
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError):
            raise error("Lost a watch", f"The connection for {path} broke.") from None
