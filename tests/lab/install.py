"""Installs the lab's programs from conda-forge, one group at a time, so a test run pays only for what it uses.

Several processes may ask for a group at once: one installs it under a file lock and the others wait.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler

PROVIDERS = (
    *("aws", "azurerm", "google", "kubernetes"),
    *("archive", "cloudinit", "external", "http", "local", "null", "random", "time", "tls"),
)
GROUPS = {
    "opentofu": ["opentofu ==1.11.5"],
    "terraform": ["terraform ==1.15.5"],
    "terragrunt": ["terragrunt"],
    "providers": [f"terraform-provider-{name}" for name in PROVIDERS],
    "postgresql": ["postgresql"],
    "kubernetes": ["kubernetes-server 1.34.*", "etcd"],
    "kubernetes-tools": ["kubernetes-helm 4.2.*", "kustomize 5.8.*", "kubernetes-client 1.34.*"],
    "nodejs": ["nodejs 22.*"],
    "python-oldest": ["python 3.11.*"],
    "python-newest": ["python >=3.15"],
    "bicep": ["bicep 0.29.*"],
    "openssh": ["openssh", "nss_wrapper"],
    "helm-and-postgresql-providers": ["terraform-provider-helm", "terraform-provider-postgresql"],
}
REGISTRY_HOSTS = ("registry.terraform.io", "registry.opentofu.org")


def lab_home():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BERM_LAB") or cache / "berm-lab").absolute()


def install(group, home):
    """Return the folder that holds `group`, installing it first if need be."""
    # The folder is named for its packages, so that checkouts which want different versions can share one lab.
    digest = hashlib.sha256(repr(GROUPS[group]).encode()).hexdigest()[:8]
    prefix = home / f"{group}-{digest}"
    finished = prefix / ".installed"
    if finished.exists():
        return prefix
    home.mkdir(parents=True, exist_ok=True)
    with (home / f"{group}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            _run(_solve_and_link(GROUPS[group], prefix, home))
            if group == "providers":
                _build_mirror(prefix)
            finished.touch()
    return prefix


def relocate(prefix, target):
    """Install the same packages again at `target`, offline. A plain copy would not do: programs embed their path."""
    records = [rattler.PrefixRecord.from_path(path) for path in (prefix / "conda-meta").glob("*.json")]
    _run(_link(records, target, prefix.parent))
    return target


def _run(coroutine):
    """On a thread of its own, because the first test to ask for a group may be inside an event loop."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, coroutine).result()


async def _solve_and_link(specs, prefix, home):
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=home / "downloads/index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await _link(records, prefix, home)


async def _link(records, prefix, home):
    await rattler.install(records, prefix, cache_dir=home / "downloads/packages", show_progress=False)


def _build_mirror(prefix):
    """Offer every provider under both peers' default registry hosts."""
    for host in REGISTRY_HOSTS:
        shutil.copytree(prefix / "plugins" / REGISTRY_HOSTS[0], prefix / "mirror" / host, copy_function=os.link)
