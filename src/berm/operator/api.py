"""How the operator and its runs reach the cluster: in the same way as the backend that holds their states."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from berm.kubernetes.blocking import BlockingClient
from berm.store.backends.kubernetes.access import access_for
from berm.store.backends.kubernetes.settings import KubernetesSettings

Document = dict[str, Any]


class Api(BlockingClient):
    def __init__(self, environment: Mapping[str, str]) -> None:
        named = [os.path.abspath(path) for path in environment.get("KUBECONFIG", "").split(os.pathsep) if path]
        is_in_pod = "KUBERNETES_SERVICE_HOST" in environment and not named
        self.connection: Document = (
            {"in_cluster_config": True} if is_in_pod else {"config_paths": named or ["~/.kube/config"]}
        )
        """As settings of the kubernetes backend."""
        super().__init__(access_for(KubernetesSettings("", **self.connection), Path.cwd(), environment))
