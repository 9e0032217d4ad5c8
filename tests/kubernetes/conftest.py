"""Each test gets a namespace of its own in a cluster with controllers, and runners whose kubeconfig selects it."""

import json
import os
import secrets

import pytest

from tests.lab.commands import Command


class Namespace:
    def __init__(self, kube, name, kubectl):
        self.name = name
        self.kubectl = kubectl
        self._kube = kube

    def get(self, plural, name=""):
        """None if there is no such object."""
        group = {"deployments": "apis/apps/v1", "jobs": "apis/batch/v1"}.get(plural, "api/v1")
        status, found = self._kube.request("GET", f"/{group}/namespaces/{self.name}/{plural}/{name}")
        return found if status == 200 else None

    def names(self, plural):
        return [name for each in self.get(plural)["items"] if (name := each["metadata"]["name"]) != "kube-root-ca.crt"]


@pytest.fixture
def namespace_name(kube, kube_controllers):
    name = f"test-{secrets.token_hex(4)}"
    kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    return name


@pytest.fixture
def command_env(lab, kube, namespace_name):
    config = json.loads(kube.kubeconfig.read_text())
    for entry in config["contexts"]:
        entry["context"]["namespace"] = namespace_name
    path = lab.scratch / f"{namespace_name}.kubeconfig"
    path.write_text(json.dumps(config))
    search = f"{lab.program('helm').parent}{os.pathsep}{os.environ['PATH']}"
    return lab.environment() | {"KUBECONFIG": str(path), "PATH": search, "BERM_SECRETS": "plaintext"}


@pytest.fixture
def ns(lab, kube, namespace_name, tmp_path, command_env):
    return Namespace(kube, namespace_name, Command(lab.program("kubectl"), tmp_path, command_env))


@pytest.fixture
def helm(lab, tmp_path, command_env):
    return Command(lab.program("helm"), tmp_path, command_env)
