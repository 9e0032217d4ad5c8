"""Copies a file out of a Pipe task's pod, by the exec call of the Kubernetes API."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec

from berm.diagnostics import BermError, error, needing_extra
from berm.kubernetes.access import Access
from berm.kubernetes.kubeconfig import find_access
from berm.model.host import Host
from berm.runbook.commands import MAX_RESULT_BYTES
from berm.sources.runbooks.pods import WAITER

_OUTPUT, _STATUS = 1, 3
_PAUSES = (0.2, 0.5, 1, 2, 4)
"""Between attempts. The node may not take the call in the moment that the pod is reported ready."""
_REPLY_SECONDS = 60


def cluster_access(host: Host) -> Access:
    return find_access(host.root, host.environment, context=host.selections.get("context", ""))


def read_pod_file(host: Host, pod: Mapping[str, Any], path: str) -> bytes:
    with needing_extra("Pipe tasks", "plans"):
        from websockets.exceptions import InvalidStatus, WebSocketException
    access, pauses = cluster_access(host), iter(_PAUSES)
    while True:
        try:
            return _read(access, pod["metadata"], path)
        except (WebSocketException, OSError) as cause:
            is_denied = isinstance(cause, InvalidStatus) and cause.response.status_code in (401, 403)
            if is_denied or not (pause := next(pauses, 0)):
                raise _failure(path, "the account may not use pods/exec" if is_denied else str(cause)) from None
            time.sleep(pause)


def _read(access: Access, metadata: Mapping[str, str], path: str) -> bytes:
    from websockets.sync.client import connect
    from websockets.typing import Subprotocol

    query = urlencode({"container": WAITER, "command": ["cat", path], "stdout": "true", "stderr": "true"}, doseq=True)
    resource = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/exec"
    credentials, content, status = access.credentials(), bytearray(), b""
    with connect(
        f"ws{access.server.removeprefix('http')}{resource}?{query}",
        ssl=credentials.tls if access.server.startswith("https") else None,
        server_hostname=access.cluster.get("tls-server-name"),
        additional_headers=credentials.headers,
        subprotocols=[Subprotocol("v4.channel.k8s.io")],
        proxy=access.cluster.get("proxy-url") or True,
        compression=None,
        max_size=2 * MAX_RESULT_BYTES,
    ) as channels:
        while not status:
            message = channels.recv(_REPLY_SECONDS, decode=False)
            content += message[1:] if message[:1] == bytes([_OUTPUT]) else b""
            status = message[1:] if message[:1] == bytes([_STATUS]) else b""
            if len(content) > MAX_RESULT_BYTES:
                raise _failure(path, "it is over 1 MB, which is all that a Secret or a ConfigMap holds")
    try:
        if msgspec.json.decode(status, type=dict).get("status") == "Success":
            return bytes(content)
    except msgspec.DecodeError:
        pass
    raise _failure(path, "the init container did not leave it there, or it may not be read")


def _failure(path: str, reason: str) -> BermError:
    return error("Failed to read a piped file", f"{path} could not be copied from the pod: {reason}.")
