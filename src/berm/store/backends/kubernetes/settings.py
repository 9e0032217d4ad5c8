"""The settings of the kubernetes backend."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from berm.store.backends.faults import misconfigured
from berm.store.backends.options import read_options


class KubernetesSettings(Struct):
    secret_suffix: str
    namespace: str = "default"
    labels: dict[str, str] = {}
    in_cluster_config: bool = False
    load_config_file: bool = True
    host: str = ""
    username: str = ""
    password: str = ""
    token: str = ""
    insecure: bool = False
    client_certificate: str = ""
    client_key: str = ""
    cluster_ca_certificate: str = ""
    config_path: str = ""
    config_paths: list[str] = []
    config_context: str = ""
    config_context_auth_info: str = ""
    config_context_cluster: str = ""
    exec: dict[str, Any] | list[dict[str, Any]] | None = None


def read_kubernetes_settings(given: Mapping[str, Any], environment: Mapping[str, str]) -> KubernetesSettings:
    settings = read_options(
        KubernetesSettings,
        given,
        'the "kubernetes" backend',
        environment,
        namespace="KUBE_NAMESPACE",
        in_cluster_config="KUBE_IN_CLUSTER_CONFIG",
        load_config_file="KUBE_LOAD_CONFIG_FILE",
        host="KUBE_HOST",
        username="KUBE_USER",
        password="KUBE_PASSWORD",
        token="KUBE_TOKEN",
        insecure="KUBE_INSECURE",
        client_certificate="KUBE_CLIENT_CERT_DATA",
        client_key="KUBE_CLIENT_KEY_DATA",
        cluster_ca_certificate="KUBE_CLUSTER_CA_CERT_DATA",
        config_path="KUBE_CONFIG_PATH",
        config_context="KUBE_CTX",
        config_context_auth_info="KUBE_CTX_AUTH_INFO",
        config_context_cluster="KUBE_CTX_CLUSTER",
    )
    if settings.config_path:
        settings.config_paths = [settings.config_path]
    elif not settings.config_paths:
        settings.config_paths = [path for path in environment.get("KUBE_CONFIG_PATHS", "").split(os.pathsep) if path]
    if settings.config_paths and not settings.load_config_file:
        raise misconfigured('"load_config_file" is false, but a kubeconfig is named. Remove one of the two.')
    if re.search(r"(^|-)part-\d+$", settings.secret_suffix):
        raise misconfigured('"secret_suffix" cannot end in "part-" and a number, which names a piece of a large state.')
    return settings
