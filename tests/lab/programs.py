"""Where the lab's programs are, and an environment in which nothing of the developer's own can reach them."""

import json
import os
import sys
from pathlib import Path

from tests.lab.install import REGISTRY_HOSTS, install, lab_home

PROGRAM_GROUPS = {
    "tofu": "opentofu",
    "terraform": "terraform",
    "terragrunt": "terragrunt",
    **dict.fromkeys(("initdb", "postgres", "psql"), "postgresql"),
    **dict.fromkeys(("etcd", "kube-apiserver", "kube-controller-manager"), "kubernetes"),
    **dict.fromkeys(("helm", "kustomize", "kubectl"), "kubernetes-tools"),
    **dict.fromkeys(("ssh", "sshd", "ssh-agent", "ssh-add", "ssh-keygen"), "openssh"),
}


class Lab:
    """Installs programs when they are first asked for. Whatever a run writes for itself goes under `scratch`."""

    def __init__(self, scratch):
        self.scratch = Path(scratch)
        self._home = lab_home()

    def prefix(self, group):
        return install(group, self._home)

    def program(self, name):
        if name == "berm":
            return Path(sys.executable).with_name("berm")
        return self.prefix(PROGRAM_GROUPS[name]) / "bin" / name

    @property
    def mirror(self):
        """A filesystem mirror, in the unpacked layout, with every provider under both registry hosts."""
        return self.prefix("providers") / "mirror"

    def provider(self, name):
        """The binary of the provider `hashicorp/NAME`."""
        (binary,) = (self.mirror / REGISTRY_HOSTS[0] / "hashicorp" / name).glob("*/*/terraform-provider-*")
        return binary

    def cli_config(self, modules_url=None):
        """A CLI configuration that takes providers from the mirror and, given a URL, registry modules from there."""
        path = self.scratch / ("registry.tfrc" if modules_url else "mirror.tfrc")
        text = (
            f"provider_installation {{\n  filesystem_mirror {{\n    path = {json.dumps(str(self.mirror))}\n  }}\n}}\n"
        )
        if modules_url:
            for host in REGISTRY_HOSTS:
                text += f'host "{host}" {{\n  services = {{ "modules.v1" = "{modules_url}" }}\n}}\n'
        path.write_text(text)
        return path

    def bare_environment(self):
        """No credentials, proxies, TF_* variables or home folder of the developer's."""
        home = self.scratch / "home"
        home.mkdir(parents=True, exist_ok=True)
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "CHECKPOINT_DISABLE": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def environment(self):
        """The bare environment, with the provider mirror and a cache of Berm's own."""
        return self.bare_environment() | {
            "TF_CLI_CONFIG_FILE": str(self.cli_config()),
            "BERM_CACHE_DIR": str(self.scratch / "berm-cache"),
        }
