"""Which cluster to call and as whom: kubeconfig files or the pod's own account, overridden by the settings."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from berm.kubernetes.access import Access
from berm.kubernetes.kubeconfig import Kubeconfig
from berm.store.backends.faults import misconfigured
from berm.store.backends.kubernetes.settings import KubernetesSettings
from berm.store.backends.options import nested, read_named_file, read_options, resolve


class _Exec(Struct):
    api_version: str
    command: str
    args: list[str] = []
    env: dict[str, str] = {}


def access_for(settings: KubernetesSettings, directory: Path, environment: Mapping[str, str]) -> Access:
    config = _load(settings, directory, environment)
    context = config.entry("context", settings.config_context or config.current_context)
    cluster = config.entry("cluster", settings.config_context_cluster or context.get("cluster"))
    user = config.entry("user", settings.config_context_auth_info or context.get("user"))
    for block in nested(settings.exec):
        given = read_options(_Exec, block, '"exec"', environment)
        variables = [{"name": name, "value": value} for name, value in given.env.items()]
        plugin = {"apiVersion": given.api_version, "command": given.command, "args": given.args, "env": variables}
        user = {"exec": plugin | {"interactiveMode": "Never"}}
    if settings.token:
        user = {name: item for name, item in user.items() if name not in ("tokenFile", "auth-provider")}
    cluster = cluster | _given(
        server=settings.host,
        insecure_skip_tls_verify=settings.insecure,
        certificate_authority_data=b64encode(settings.cluster_ca_certificate.encode()),
    )
    user = user | _given(
        token=settings.token,
        username=settings.username,
        password=settings.password,
        client_certificate_data=b64encode(settings.client_certificate.encode()),
        client_key_data=b64encode(settings.client_key.encode()),
    )
    if not cluster.get("server"):
        raise misconfigured('No cluster is named. Set "config_path", "host" or "in_cluster_config".')
    return Access(cluster, user, environment, directory=directory)


def _given(**settings: Any) -> dict[str, Any]:
    return {name.replace("_", "-"): value for name, value in settings.items() if value}


def _load(settings: KubernetesSettings, directory: Path, environment: Mapping[str, str]) -> Kubeconfig:
    is_in_pod = "KUBERNETES_SERVICE_HOST" in environment
    if settings.in_cluster_config and not is_in_pod:
        raise misconfigured('"in_cluster_config" works only in a pod that has a service account.')
    if settings.in_cluster_config or (is_in_pod and not settings.config_paths and not settings.host):
        return Kubeconfig.of_pod(environment)
    paths = [resolve(directory, path, environment) for path in settings.config_paths]
    for path in paths:
        read_named_file("config_path", path)  # Its error does not show the setting, which may be a pasted kubeconfig.
    return Kubeconfig.read(paths)
